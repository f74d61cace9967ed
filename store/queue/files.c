#include "store/queue/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"

#define MAX_SYNCED_ONE_BY_ONE 128
#define NAME_DIGITS 20
#define PAGE_BYTES 4096
#define PADDING_BATCH 2048

struct path {
    char text[PATH_MAX];
};

static void note_changed(struct unsynced *unsynced, const char *path)
{
    if (unsynced->paths.count >= MAX_SYNCED_ONE_BY_ONE)
        unsynced->too_many = true;
    if (!unsynced->too_many)
        table_put(&unsynced->paths, bytes_of(path), unsynced);
}

/* With the folders above it, up to the store's own. */
static void note_created(struct unsynced *unsynced, struct path *path)
{
    char *slash;
    for (int level = 0; level < 4 && (slash = strrchr(path->text, '/')); level++) {
        *slash = '\0';
        note_changed(unsynced, path->text);
    }
}

static bool sync_path(const char *path, int (*sync)(int fd), struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return true;
    if (fd < 0)
        return error_from_errno(err, errno, "cannot open %s", path);
    bool ok = sync(fd) == 0 || error_from_errno(err, errno, "cannot sync %s", path);
    close(fd);
    return ok;
}

bool unsynced_sync(struct unsynced *unsynced, const char *folder, struct error *err)
{
    if (unsynced->too_many) {
        if (!sync_path(folder, syncfs, err))
            return false;
    } else {
        TABLE_FOREACH (cursor, &unsynced->paths)
            if (!sync_path((const char *)cursor.key.data, fdatasync, err))
                return false;
    }
    table_clear(&unsynced->paths, NULL);
    unsynced->too_many = false;
    return true;
}

bool topic_is_own_folder_name(struct bytes topic)
{
    if (topic.size == 0 || topic.size > NAME_MAX || topic.data[0] == '.' || topic.data[0] == '~')
        return false;
    for (size_t i = 0; i < topic.size; i++)
        if (topic.data[i] < ' ' || topic.data[i] == '/')
            return false;
    return true;
}

char *topic_folder_path(const char *queues_folder, struct bytes topic)
{
    if (topic_is_own_folder_name(topic))
        return text_format("%s/%.*s", queues_folder, BYTES_ARG(topic));
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(topic.data, topic.size, digest);
    return text_format("%s/~%016" PRIx64 "%016" PRIx64, queues_folder, load_be64(digest),
                       load_be64(digest + 8));
}

static void folder_path(const struct queue_files *files, struct path *out)
{
    (void)snprintf(out->text, sizeof out->text, "%s/%" PRId32, files->topic_folder,
                   files->queue_id);
}

static void path_at_byte(const struct queue_files *files, uint64_t first_byte, struct path *out)
{
    (void)snprintf(out->text, sizeof out->text, "%s/%" PRId32 "/%020" PRIu64, files->topic_folder,
                   files->queue_id, first_byte);
}

static uint64_t file_start(const struct queue_files *files, uint64_t entry)
{
    return entry - entry % files->entries_per_file;
}

static void file_path(const struct queue_files *files, uint64_t entry, struct path *out)
{
    path_at_byte(files, file_start(files, entry) * ENTRY_BYTES, out);
}

static uint64_t position_in_file(const struct queue_files *files, uint64_t entry)
{
    return entry % files->entries_per_file * ENTRY_BYTES;
}

static size_t count_in_file(const struct queue_files *files, uint64_t from, size_t count)
{
    return MIN_OF(count, files->entries_per_file - from % files->entries_per_file);
}

static bool is_absent(int code)
{
    return code == ENOENT || code == ENOTDIR;
}

static bool read_or_zero(const char *path, uint64_t position, size_t size, uint8_t *out,
                         struct error *err)
{
    memset(out, 0, size);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return is_absent(errno) || error_from_errno(err, errno, "cannot open %s", path);
    bool ok = pread(fd, out, size, (off_t)position) >= 0 ||
              error_from_errno(err, errno, "cannot read %s", path);
    close(fd);
    return ok;
}

bool queue_files_read(const struct queue_files *files, uint64_t from, size_t count, uint8_t *out,
                      struct error *err)
{
    while (count > 0) {
        struct path path;
        size_t part = count_in_file(files, from, count);
        file_path(files, from, &path);
        if (!read_or_zero(path.text, position_in_file(files, from), part * ENTRY_BYTES, out, err))
            return false;
        from += part;
        count -= part;
        out += part * ENTRY_BYTES;
    }
    return true;
}

bool queue_files_read_one(const struct queue_files *files, uint64_t at, struct queue_entry *entry,
                          struct error *err)
{
    uint8_t raw[ENTRY_BYTES];
    bool ok = queue_files_read(files, at, 1, raw, err);
    *entry = entry_load(raw);
    return ok;
}

bool queue_files_search(const struct queue_files *files, uint64_t low, uint64_t high,
                        uint64_t log_offset, uint64_t *found, struct error *err)
{
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        struct queue_entry entry;
        if (!queue_files_read_one(files, middle, &entry, err))
            return false;
        if (entry_is_before(entry, log_offset))
            low = middle + 1;
        else
            high = middle;
    }
    *found = low;
    return true;
}

static uint64_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
}

uint64_t queue_files_whole_from(const struct queue_files *files, uint64_t min, uint64_t next)
{
    while (next > min) {
        struct path path;
        file_path(files, next - 1, &path);
        if (size_of(path.text) != files->entries_per_file * ENTRY_BYTES)
            break;
        next = MAX_OF(min, file_start(files, next - 1));
    }
    return next;
}

static bool first_byte_of(const char *name, uint64_t *first_byte)
{
    int64_t value = -1;
    bool ok = strlen(name) == NAME_DIGITS && bytes_to_int(bytes_of(name), &value) && value >= 0;
    *first_byte = (uint64_t)value;
    return ok;
}

static bool list_files(const struct queue_files *files, struct name_list *names, struct error *err)
{
    struct path folder;
    folder_path(files, &folder);
    *names = (struct name_list){0};
    return folder_list(folder.text, names, err) || is_absent(err->system_code);
}

static bool count_written(const char *path, uint64_t capacity, uint64_t *count, struct error *err)
{
    uint64_t low = 0, high = capacity;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        uint8_t raw[ENTRY_BYTES];
        if (!read_or_zero(path, middle * ENTRY_BYTES, ENTRY_BYTES, raw, err))
            return false;
        if (entry_load(raw).size > 0)
            low = middle + 1;
        else
            high = middle;
    }
    *count = low;
    return true;
}

bool queue_files_survey(const struct queue_files *files, uint64_t *next, uint64_t *file_bytes,
                        struct error *err)
{
    struct name_list names;
    bool ok = list_files(files, &names, err);
    uint64_t written = 0, first_byte;
    *next = *file_bytes = 0;
    for (size_t i = names.count; ok && written == 0 && i-- > 0;) {
        if (!first_byte_of(names.names[i], &first_byte))
            continue;
        struct path path;
        path_at_byte(files, first_byte, &path);
        uint64_t size = size_of(path.text);
        if (size % ENTRY_BYTES == 0 && size <= INT32_MAX)
            *file_bytes = MAX_OF(*file_bytes, size);
        ok = count_written(path.text, size / ENTRY_BYTES, &written, err);
        *next = first_byte / ENTRY_BYTES + written;
    }
    name_list_free(&names);
    return ok;
}

/* Creates the missing folders above path, without a sync. */
static void make_parents(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash || slash == path)
        return;
    *slash = '\0';
    if (mkdir(path, 0755) != 0 && errno == ENOENT) {
        make_parents(path);
        (void)mkdir(path, 0755); /* The open that follows reports a failure. */
    }
    *slash = '/';
}

static int create_file(const struct queue_files *files, struct path *path, struct error *err)
{
    make_parents(path->text);
    int fd = open(path->text, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd >= 0 && ftruncate(fd, (off_t)(files->entries_per_file * ENTRY_BYTES)) == 0)
        return fd;
    error_from_errno(err, errno, "cannot create %s", path->text);
    if (fd >= 0) {
        close(fd);
        (void)unlink(path->text);
    }
    return -1;
}

static bool write_in_file(const struct queue_files *files, uint64_t from, struct bytes entries,
                          struct unsynced *unsynced, struct error *err)
{
    struct path path;
    file_path(files, from, &path);
    int fd = open(path.text, O_WRONLY | O_CLOEXEC);
    bool created = fd < 0;
    if (created && (fd = create_file(files, &path, err)) < 0)
        return false;
    bool ok = file_write_at(fd, path.text, entries, position_in_file(files, from), err);
    close(fd);
    note_changed(unsynced, path.text);
    if (created)
        note_created(unsynced, &path);
    return ok;
}

bool queue_files_write(const struct queue_files *files, uint64_t from, struct bytes entries,
                       struct unsynced *unsynced, struct error *err)
{
    while (entries.size > 0) {
        size_t count = count_in_file(files, from, entries.size / ENTRY_BYTES);
        struct bytes part = {entries.data, count * ENTRY_BYTES};
        if (!write_in_file(files, from, part, unsynced, err))
            return false;
        from += count;
        entries = bytes_after(entries, part.size);
    }
    return true;
}

bool queue_files_restart(const struct queue_files *files, uint64_t start, struct unsynced *unsynced,
                         struct error *err)
{
    struct path folder;
    folder_path(files, &folder);
    if (file_exists(folder.text)) {
        if (!folder_remove(folder.text, err))
            return false;
        (void)rmdir(files->topic_folder); /* Succeeds for the topic's last queue. */
        note_created(unsynced, &folder);
    }
    if (start == 0)
        return true;

    uint8_t padding[PADDING_BATCH * ENTRY_BYTES];
    for (size_t i = 0; i < PADDING_BATCH; i++)
        entry_store(padding + i * ENTRY_BYTES, (struct queue_entry){.size = ENTRY_FILLER_SIZE});
    for (uint64_t at = file_start(files, start - 1); at < start; at += PADDING_BATCH) {
        struct bytes part = {padding, MIN_OF(PADDING_BATCH, start - at) * ENTRY_BYTES};
        if (!queue_files_write(files, at, part, unsynced, err))
            return false;
    }
    return true;
}

/* Keeps the files that start within [low, high], counted in entries. */
static bool remove_outside(const struct queue_files *files, uint64_t low, uint64_t high,
                           bool *removed, struct error *err)
{
    struct name_list names;
    bool ok = list_files(files, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        uint64_t first_byte;
        if (!first_byte_of(names.names[i], &first_byte) ||
            (first_byte / ENTRY_BYTES >= low && first_byte / ENTRY_BYTES <= high))
            continue;
        struct path path;
        path_at_byte(files, first_byte, &path);
        ok = folder_remove(path.text, err);
        *removed = true;
    }
    name_list_free(&names);
    return ok;
}

static bool is_zero_from(int fd, off_t position)
{
    static const uint8_t zeros[PAGE_BYTES];
    uint8_t page[PAGE_BYTES];
    size_t size = PAGE_BYTES - (size_t)position % PAGE_BYTES;
    ssize_t got = pread(fd, page, size, position);
    return got >= 0 && memcmp(page, zeros, (size_t)got) == 0 &&
           lseek(fd, position + (off_t)size, SEEK_DATA) < 0 && errno == ENXIO;
}

bool queue_files_trim(const struct queue_files *files, uint64_t next, struct unsynced *unsynced,
                      struct error *err)
{
    struct path path;
    bool removed = false;
    if (!remove_outside(files, 0, next - 1, &removed, err))
        return false;
    file_path(files, next - 1, &path);
    int fd = open(path.text, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return is_absent(errno) || error_from_errno(err, errno, "cannot open %s", path.text);
    off_t kept = (off_t)position_in_file(files, next - 1) + ENTRY_BYTES;
    bool ok = true;
    if (!is_zero_from(fd, kept)) {
        ok = (ftruncate(fd, kept) == 0 &&
              ftruncate(fd, (off_t)(files->entries_per_file * ENTRY_BYTES)) == 0) ||
             error_from_errno(err, errno, "cannot trim %s", path.text);
        note_changed(unsynced, path.text);
    }
    close(fd);
    if (removed)
        note_created(unsynced, &path);
    return ok;
}

bool queue_files_expire(const struct queue_files *files, uint64_t min, struct error *err)
{
    bool removed;
    return min <= files->entries_per_file ||
           remove_outside(files, file_start(files, min - 1), UINT64_MAX, &removed, err);
}
