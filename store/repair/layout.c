#include "store/repair/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "common/memory.h"
#include "store/log/segment_file.h"
#include "store/log/tail.h"

#define NOTE_BYTES 20
#define NOTE_CRC_AT 16
/* More missing segments than this are a stray file name, not damage. */
#define MISSING_MAX 65536

struct layout {
    uint64_t first;
    uint64_t last; /* The last file's base. */
    uint64_t segment_bytes;
    size_t file_count;
};

static char *note_path(const char *root)
{
    return text_format("%s/commitlog.start", root);
}

static char *filled_path(const char *root)
{
    return text_format("%s/mending", root);
}

static bool read_note(const char *root, struct layout *noted)
{
    char *path = note_path(root);
    struct buffer note = {0};
    struct error ignored;
    bool ok = file_read(path, NOTE_BYTES, &note, &ignored) && note.size == NOTE_BYTES &&
              libdeflate_crc32(0, note.data, NOTE_CRC_AT) == load_be32(note.data + NOTE_CRC_AT);
    if (ok)
        *noted = (struct layout){.first = load_be64(note.data),
                                 .segment_bytes = load_be64(note.data + 8)};
    buffer_free(&note);
    free(path);
    return ok && noted->segment_bytes > 0;
}

static bool remove_durably(const char *root, char *path, struct error *err)
{
    bool ok = !file_exists(path) || (folder_remove(path, err) && folder_sync(root, err));
    free(path);
    return ok;
}

bool layout_forget(const char *root, struct error *err)
{
    return remove_durably(root, note_path(root), err);
}

bool layout_end_filling(const char *root, struct error *err)
{
    return remove_durably(root, filled_path(root), err);
}

bool layout_note(const char *root, uint64_t first, uint64_t segment_bytes, struct error *err)
{
    struct layout noted;
    if (read_note(root, &noted) && noted.first == first && noted.segment_bytes == segment_bytes)
        return true;
    uint8_t note[NOTE_BYTES];
    store_be64(note, first);
    store_be64(note + 8, segment_bytes);
    store_be32(note + NOTE_CRC_AT, libdeflate_crc32(0, note, NOTE_CRC_AT));
    char *path = note_path(root);
    bool ok = file_replace(path, (struct bytes){note, sizeof note}, err);
    free(path);
    return ok || layout_forget(root, err);
}

/* What the files and the note say together. A note that the files contradict is another log's. */
static bool survey(const struct store_folder *folder, struct layout *layout, struct error *err)
{
    struct layout noted = {0};
    struct name_list list;
    bool note_fits = !folder->apache_ran && read_note(folder->root, &noted);
    bool ok = folder_list(folder->commitlog, &list, err);
    *layout = (struct layout){0};
    for (size_t i = 0; i < list.count; i++) {
        uint64_t base;
        if (!segment_parse_name(list.names[i], &base))
            continue;
        if (layout->file_count++ == 0)
            layout->first = base;
        layout->last = base;
        layout->segment_bytes =
            MAX_OF(layout->segment_bytes, segment_file_size(folder->commitlog, base));
        note_fits = note_fits && base % noted.segment_bytes == 0;
    }
    name_list_free(&list);
    if (note_fits && layout->segment_bytes <= noted.segment_bytes) {
        layout->segment_bytes = noted.segment_bytes;
        layout->first = layout->file_count ? MIN_OF(layout->first, noted.first) : noted.first;
    }
    return ok;
}

bool layout_check(const struct store_folder *folder, struct commitlog *log, struct error *err)
{
    struct layout layout;
    if (!survey(folder, &layout, err))
        return false;
    char *filled = filled_path(folder->root);
    bool was_interrupted = file_exists(filled) && !folder->apache_ran;
    free(filled);
    if (was_interrupted)
        error_set(err, "a repair of %s was cut short", folder->commitlog);
    else if (layout.file_count > 0 && (layout.first != commitlog_first(log) ||
                                       layout.segment_bytes != commitlog_segment_bytes(log)))
        error_set(err, "the segment %s/%020" PRIu64 " is missing or short", folder->commitlog,
                  layout.first);
    else
        return true;
    err->system_code = CAUSE_DAMAGED;
    return false;
}

static bool set_size(const char *folder, uint64_t base, uint64_t size, struct error *err)
{
    char *path = segment_path(folder, base);
    int fd = folder_create(folder, err) ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644) : -1;
    bool ok = (fd >= 0 && ftruncate(fd, (off_t)size) == 0 && fsync(fd) == 0) ||
              error_from_errno(err, errno, "cannot make %s whole", path);
    if (fd >= 0)
        close(fd);
    free(path);
    return ok && folder_sync(folder, err);
}

bool layout_fill(const struct store_folder *folder, uint64_t segment_bytes, uint64_t synced,
                 struct error *err)
{
    struct layout layout;
    if (!survey(folder, &layout, err))
        return false;
    uint64_t size = layout.segment_bytes ? layout.segment_bytes : segment_bytes;
    uint64_t end = MAX_OF(synced, layout.file_count ? layout.last + size : layout.first);
    if (layout.first % size != 0 || layout.last % size != 0 ||
        (end - layout.first) / size > layout.file_count + MISSING_MAX)
        return error_set(err, "the files in %s are not the segments of one log", folder->commitlog);

    char *filled = filled_path(folder->root);
    bool ok = true;
    for (uint64_t base = layout.first; ok && base < end; base += size) {
        uint64_t old_size = segment_file_size(folder->commitlog, base);
        if (old_size == size)
            continue;
        log_warn("the segment %s/%020" PRIu64 " has %" PRIu64 " of its %" PRIu64 " bytes",
                 folder->commitlog, base, old_size, size);
        ok = set_size(filled, base, 0, err) && set_size(folder->commitlog, base, size, err);
    }
    free(filled);
    return ok;
}

bool layout_list_filled(const char *root, struct name_list *filled, struct error *err)
{
    char *path = filled_path(root);
    bool ok = folder_list(path, filled, err);
    free(path);
    return ok;
}

static bool is_deleted(struct commitlog *log, const struct segment *segment)
{
    struct stat held, named;
    if (fstat(segment->fd, &held) != 0)
        return false;
    if ((uint64_t)held.st_size < segment->size && ftruncate(segment->fd, (off_t)segment->size) == 0)
        commitlog_suspect(log, segment->base + (uint64_t)held.st_size);
    return stat(segment->path, &named) == 0 ? named.st_ino != held.st_ino : errno == ENOENT;
}

bool layout_find_deleted(struct commitlog *log, uint64_t first, uint64_t *base)
{
    struct segment *segment;
    for (*base = first; (segment = commitlog_pin(log, *base));
         *base += commitlog_segment_bytes(log)) {
        bool found = is_deleted(log, segment);
        segment_unpin(segment);
        if (found)
            return true;
    }
    return false;
}

static bool swap_in(struct segment *segment, int fd, const char *copy, struct error *err)
{
    if (rename(copy, segment->path) != 0 || dup3(fd, segment->fd, O_CLOEXEC) < 0)
        return error_from_errno(err, errno, "cannot put %s in place", copy);
    segment->has_covered_pages = true;
    return segment_uncover(segment, err);
}

bool layout_restore_file(struct commitlog *log, uint64_t base, struct error *err)
{
    struct segment *segment = commitlog_pin(log, base);
    if (!segment)
        return error_set(err, "offset %" PRIu64 " has left the log", base);
    const char *folder = commitlog_folder(log);
    char *copy = text_format("%s/restoring", folder);
    int fd =
        folder_create(folder, err) ? open(copy, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0644) : -1;
    bool ok = (fd >= 0 || error_from_errno(err, errno, "cannot create %s", copy)) &&
              log_copy_segment(segment, fd, copy, err) && swap_in(segment, fd, copy, err) &&
              folder_sync(folder, err);
    if (ok)
        log_warn("%s was deleted; repaired it from the open file", segment->path);
    else
        unlink(copy);
    if (fd >= 0)
        close(fd);
    free(copy);
    segment_unpin(segment);
    return ok;
}
