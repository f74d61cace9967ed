/* The backend that needs no set-up: a file for each object. */
#include "store/archive/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "store/archive/archive.h"
#include "store/log/disk.h"

#define UNFINISHED_SUFFIX ".part"
/* One sync of a whole object would keep the disk from the log's syncs for seconds. */
#define SYNC_BYTES ((uint64_t)8 << 20)

struct archive_folder {
    struct archive_backend backend;
    char *path;
    char *suffix;
};

struct folder_upload {
    struct archive_upload upload;
    char *path;
    char *unfinished_path;
    int fd;
    uint64_t size;
    uint64_t synced;
};

static struct archive_folder *folder_of(struct archive_backend *backend)
{
    return CONTAINER_OF(backend, struct archive_folder, backend);
}

static char *path_of(struct archive_backend *backend, const char *name)
{
    return text_format("%s/%s%s", backend->location, name, folder_of(backend)->suffix);
}

static void end_upload(struct folder_upload *upload)
{
    if (upload->fd >= 0)
        close(upload->fd);
    free(upload->path);
    free(upload->unfinished_path);
    free(upload);
}

static struct archive_upload *begin(struct archive_backend *backend, const char *name,
                                    struct error *err)
{
    if (!folder_create(backend->location, err))
        return NULL;
    struct folder_upload *upload = NEW(struct folder_upload);
    upload->upload.backend = backend;
    upload->path = path_of(backend, name);
    upload->unfinished_path = text_format("%s" UNFINISHED_SUFFIX, upload->path);
    upload->fd = open(upload->unfinished_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (upload->fd >= 0)
        return &upload->upload;
    error_from_errno(err, errno, "cannot create %s", upload->unfinished_path);
    end_upload(upload);
    return NULL;
}

/* The pages go too: they would push the log's out, and the check must read the disk. */
static bool sync_upload(struct folder_upload *upload, struct error *err)
{
    if (fdatasync(upload->fd) != 0)
        return error_from_errno(err, errno, "cannot sync %s", upload->unfinished_path);
    (void)posix_fadvise(upload->fd, 0, 0, POSIX_FADV_DONTNEED);
    upload->synced = upload->size;
    return true;
}

static bool write_bytes(struct archive_upload *base, struct bytes bytes, struct error *err)
{
    struct folder_upload *upload = CONTAINER_OF(base, struct folder_upload, upload);
    /* Checkpoints must still fit, or no segment could go. */
    struct disk_space disk = disk_measure(base->backend->location);
    if (disk.total_bytes > 0 && disk.free_bytes < bytes.size + disk_margin_bytes(disk) / 8)
        return error_from_errno(err, ENOSPC, "cannot write %s", upload->unfinished_path);
    if (!file_write_at(upload->fd, upload->unfinished_path, bytes, upload->size, err))
        return false;
    upload->size += bytes.size;
    return upload->size - upload->synced < SYNC_BYTES || sync_upload(upload, err);
}

static void abort_upload(struct archive_upload *base)
{
    struct folder_upload *upload = CONTAINER_OF(base, struct folder_upload, upload);
    (void)unlink(upload->unfinished_path);
    end_upload(upload);
}

static bool commit(struct archive_upload *base, struct error *err)
{
    struct folder_upload *upload = CONTAINER_OF(base, struct folder_upload, upload);
    if (!sync_upload(upload, err) ||
        (rename(upload->unfinished_path, upload->path) != 0 &&
         !error_from_errno(err, errno, "cannot rename %s", upload->unfinished_path))) {
        abort_upload(base);
        return false;
    }
    bool ok = folder_sync(base->backend->location, err);
    if (!ok)
        (void)unlink(upload->path);
    end_upload(upload);
    return ok;
}

static bool read_range(int fd, const char *path, uint64_t offset, size_t size, struct buffer *out,
                       struct error *err)
{
    while (size > 0) {
        ssize_t got = pread(fd, buffer_reserve(out, size), size, (off_t)offset);
        if (got == 0)
            break;
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0) {
            int code = errno;
            error_from_errno(err, code, "cannot read %s", path);
            err->system_code = code == EIO ? CAUSE_DAMAGED : code;
            return false;
        }
        out->size += (size_t)got;
        offset += (size_t)got;
        size -= (size_t)got;
    }
    return true;
}

/* With object_size it reads the end, whatever the offset. */
static bool read_file(struct archive_backend *backend, const char *name, uint64_t offset,
                      size_t size, struct buffer *out, uint64_t *object_size, struct error *err)
{
    char *path = path_of(backend, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    bool ok = fd >= 0 && fstat(fd, &status) == 0;
    if (ok) {
        uint64_t file_size = (uint64_t)status.st_size;
        if (object_size) {
            *object_size = file_size;
            offset = file_size - MIN_OF(file_size, size);
        }
        size = MIN_OF(size, file_size - MIN_OF(file_size, offset));
        ok = read_range(fd, path, offset, size, out, err);
    } else {
        error_from_errno(err, errno, "cannot open the archive's object %s", path);
    }
    if (fd >= 0)
        close(fd);
    free(path);
    return ok;
}

static bool get(struct archive_backend *backend, const char *name, uint64_t offset, size_t size,
                struct buffer *out, struct error *err)
{
    return read_file(backend, name, offset, size, out, NULL, err);
}

static bool get_tail(struct archive_backend *backend, const char *name, size_t size,
                     struct buffer *out, uint64_t *object_size, struct error *err)
{
    return read_file(backend, name, 0, size, out, object_size, err);
}

static bool remove_file(struct archive_backend *backend, const char *name, struct error *err)
{
    char *path = path_of(backend, name);
    bool ok = unlink(path) == 0 || errno == ENOENT ||
              error_from_errno(err, errno, "cannot remove %s", path);
    free(path);
    return ok;
}

bool archive_folder_remove_ending(struct archive_backend *backend, const char *suffix,
                                  struct error *err)
{
    struct name_list names = {0};
    bool ok = folder_list(backend->location, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *ending = strrchr(names.names[i], '.');
        if (ending && strcmp(ending, suffix) == 0)
            ok = remove_file(backend, names.names[i], err);
    }
    name_list_free(&names);
    return ok;
}

static bool clean(struct archive_backend *backend, struct error *err)
{
    return archive_folder_remove_ending(backend, UNFINISHED_SUFFIX, err);
}

static void free_folder(struct archive_backend *backend)
{
    struct archive_folder *folder = folder_of(backend);
    free(folder->path);
    free(folder->suffix);
    free(folder);
}

struct archive_backend *archive_folder_with_suffix(const char *path, const char *suffix)
{
    static const struct archive_backend_calls calls = {.begin = begin,
                                                       .write = write_bytes,
                                                       .commit = commit,
                                                       .abort = abort_upload,
                                                       .get = get,
                                                       .get_tail = get_tail,
                                                       .remove = remove_file,
                                                       .clean = clean,
                                                       .free = free_folder};
    struct archive_folder *folder = NEW(struct archive_folder);
    folder->path = text_duplicate(path);
    folder->suffix = text_duplicate(suffix);
    folder->backend = (struct archive_backend){&calls, folder->path};
    return &folder->backend;
}

struct archive_backend *archive_folder_new(const char *path)
{
    return archive_folder_with_suffix(path, "");
}

struct archive_backend *archive_folder_of_store(const char *root)
{
    char *path = text_format("%s/" ARCHIVE_FOLDER, root);
    struct archive_backend *folder = archive_folder_new(path);
    free(path);
    return folder;
}
