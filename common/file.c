#include "common/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/memory.h"

#define READ_STEP_BYTES 16384
#define WALK_MAX_OPEN_FOLDERS 16

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* Returns an errno value, or 0. */
static int read_to_end(int fd, size_t max_bytes, struct buffer *out)
{
    size_t start = out->size;
    for (;;) {
        ssize_t size = read(fd, buffer_reserve(out, READ_STEP_BYTES), READ_STEP_BYTES);
        if (size == 0)
            return 0;
        if (size < 0 && errno != EINTR)
            return errno;
        if (size > 0)
            out->size += (size_t)size;
        if (out->size - start > max_bytes)
            return EFBIG;
    }
}

bool file_read(const char *path, size_t max_bytes, struct buffer *out, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "cannot open %s", path);
    size_t start = out->size;
    int code = read_to_end(fd, max_bytes, out);
    close(fd);
    if (code == 0)
        return true;
    out->size = start;
    error_from_errno(err, code, "cannot read %s", path);
    if (code == EFBIG)
        error_hint(err, "the limit is %zu bytes", max_bytes);
    return false;
}

bool file_write_at(int fd, const char *path, struct bytes content, uint64_t offset,
                   struct error *err)
{
    while (content.size) {
        ssize_t size = pwrite(fd, content.data, content.size, (off_t)offset);
        if (size < 0 && errno == EINTR)
            continue;
        if (size <= 0)
            return error_from_errno(err, size ? errno : EIO, "cannot write %s", path);
        content = bytes_after(content, (size_t)size);
        offset += (uint64_t)size;
    }
    return true;
}

static char *parent_of(const char *path)
{
    char *copy = text_duplicate(path);
    char *parent = text_duplicate(dirname(copy));
    free(copy);
    return parent;
}

static bool sync_parent(const char *path, struct error *err)
{
    char *parent = parent_of(path);
    bool ok = folder_sync(parent, err);
    free(parent);
    return ok;
}

struct open_file {
    int fd;
    const char *path;
    uint64_t offset;
    struct error *err;
};

typedef bool (*file_filler)(struct open_file *file, const void *source);

static bool write_piece(void *arg, struct bytes piece)
{
    struct open_file *file = arg;
    file->offset += piece.size;
    return file_write_at(file->fd, file->path, piece, file->offset - piece.size, file->err);
}

static bool fill_with_bytes(struct open_file *file, const void *bytes)
{
    return write_piece(file, *(const struct bytes *)bytes);
}

static bool fill_with_content(struct open_file *file, const void *content)
{
    return content_drain(content, write_piece, file);
}

static bool fill_with_file(struct open_file *file, const void *source)
{
    const struct open_file *from = source;
    for (uint8_t piece[READ_STEP_BYTES];;) {
        ssize_t size = read(from->fd, piece, sizeof piece);
        if (size == 0)
            return true;
        if (size < 0 && errno != EINTR)
            return error_from_errno(file->err, errno, "cannot read %s", from->path);
        if (size > 0 && !write_piece(file, (struct bytes){piece, (size_t)size}))
            return false;
    }
}

static bool write_synced(const char *path, file_filler fill, const void *source, struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0)
        return error_from_errno(err, errno, "cannot create %s", path);
    bool ok = fill(&(struct open_file){fd, path, 0, err}, source);
    if (ok && fsync(fd) != 0)
        ok = error_from_errno(err, errno, "cannot sync %s", path);
    close(fd);
    return ok;
}

static bool replace(const char *path, file_filler fill, const void *source, struct error *err)
{
    char *draft = text_format("%s.tmp", path);
    bool ok = write_synced(draft, fill, source, err);
    if (ok && rename(draft, path) != 0)
        ok = error_from_errno(err, errno, "cannot rename %s to %s", draft, path);
    if (!ok)
        unlink(draft);
    free(draft);
    return ok && sync_parent(path, err);
}

bool file_replace(const char *path, struct bytes content, struct error *err)
{
    return replace(path, fill_with_bytes, &content, err);
}

bool file_replace_streamed(const char *path, const struct content *content, struct error *err)
{
    return replace(path, fill_with_content, content, err);
}

/* A copy, not a hard link: Apache's broker overwrites both files in place. */
bool file_back_up(const char *path, struct error *err)
{
    struct open_file from = {open(path, O_RDONLY | O_CLOEXEC), path};
    if (from.fd < 0)
        return errno == ENOENT || error_from_errno(err, errno, "cannot open %s", path);
    char *backup = text_format("%s.bak", path);
    bool ok = replace(backup, fill_with_file, &from, err);
    free(backup);
    close(from.fd);
    return ok;
}

bool file_replace_keeping_backup(const char *path, struct bytes content, struct error *err)
{
    return file_back_up(path, err) && file_replace(path, content, err);
}

static bool goes_on_with(void *arg, struct bytes piece)
{
    const int *fd = arg;
    for (uint8_t found[READ_STEP_BYTES]; piece.size;) {
        ssize_t size = read(*fd, found, MIN_OF(piece.size, sizeof found));
        if (size <= 0 || memcmp(found, piece.data, (size_t)size) != 0)
            return false;
        piece = bytes_after(piece, (size_t)size);
    }
    return true;
}

bool file_holds(const char *path, const struct content *content)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    uint8_t more;
    bool is_same = content_drain(content, goes_on_with, &fd) && read(fd, &more, 1) == 0;
    close(fd);
    return is_same;
}

int file_lock(const char *path, struct error *err)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0) {
        error_from_errno(err, errno, "cannot open %s", path);
        return -1;
    }
    /* This kind conflicts with Java's, and is not lost when another descriptor is closed. */
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
        return fd;
    int code = errno;
    close(fd);
    if (code == EAGAIN || code == EACCES) {
        error_set(err, "%s is locked by another process", path);
        err->system_code = EAGAIN;
    } else {
        error_from_errno(err, code, "cannot lock %s", path);
    }
    return -1;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool folder_create(const char *path, struct error *err)
{
    if (is_folder(path))
        return true;
    char *parent = parent_of(path);
    bool ok = strcmp(parent, path) == 0 || folder_create(parent, err);
    if (ok && mkdir(path, 0755) != 0) {
        int code = errno == EEXIST ? ENOTDIR : errno;
        ok = is_folder(path) || error_from_errno(err, code, "cannot create the folder %s", path);
    }
    ok = ok && folder_sync(parent, err);
    free(parent);
    return ok;
}

bool folder_sync(const char *path, struct error *err)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "cannot open the folder %s", path);
    bool ok = fsync(fd) == 0 || error_from_errno(err, errno, "cannot sync the folder %s", path);
    close(fd);
    return ok;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

bool folder_remove(const char *path, struct error *err)
{
    if (nftw(path, remove_entry, WALK_MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 ||
        errno == ENOENT)
        return true;
    return error_from_errno(err, errno, "cannot remove %s", path);
}

static int is_real_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

bool folder_list(const char *path, struct name_list *out, struct error *err)
{
    *out = (struct name_list){0};
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_real_entry, compare_entries);
    if (count < 0)
        return errno == ENOENT || error_from_errno(err, errno, "cannot list %s", path);
    out->names = allocate_zeroed((size_t)count, sizeof *out->names);
    for (int i = 0; i < count; i++) {
        out->names[out->count++] = text_duplicate(entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return true;
}

void name_list_free(struct name_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->names[i]);
    free(list->names);
    *list = (struct name_list){0};
}
