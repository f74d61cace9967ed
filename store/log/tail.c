#include "store/log/tail.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/log/segment_file.h"

#define STEP_BYTES (128U << 10)
#define ZERO_RUN_BYTES (5U << 20)

static size_t size_without_final_zeros(const uint8_t *data, size_t size)
{
    if (data[0] == 0 && memcmp(data, data + 1, size - 1) == 0)
        return 0;
    while (data[size - 1] == 0)
        size--;
    return size;
}

static bool find_last_byte(const struct segment *segment, uint64_t position, uint8_t *scratch,
                           uint64_t *end, struct error *err)
{
    for (uint64_t zeros = 0; position < segment->size && zeros < ZERO_RUN_BYTES;) {
        off_t data = lseek(segment->fd, (off_t)position, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        position = MAX_OF((off_t)position, data);
        size_t size = MIN_OF(STEP_BYTES, segment->size - position);
        if (!segment_read(segment, position, scratch, size, err))
            return false;
        size_t used = size_without_final_zeros(scratch, size);
        if (used > 0)
            *end = segment->base + position + used;
        zeros = used > 0 ? 0 : zeros + size;
        position += size;
    }
    return true;
}

bool log_find_last_byte(struct commitlog *log, uint64_t offset, uint64_t *end, struct error *err)
{
    uint8_t *scratch = allocate(STEP_BYTES);
    bool ok = true;
    *end = offset;
    for (struct segment *segment; ok && (segment = commitlog_pin(log, offset));) {
        ok = find_last_byte(segment, offset - segment->base, scratch, end, err);
        offset = segment->base + segment->size;
        segment_unpin(segment);
    }
    free(scratch);
    return ok;
}

bool log_segment_is_empty(struct commitlog *log, uint64_t base)
{
    uint8_t *scratch = allocate(STEP_BYTES);
    struct segment *segment = commitlog_pin(log, base);
    uint64_t end = base;
    struct error ignored;
    bool ok = find_last_byte(segment, 0, scratch, &end, &ignored);
    segment_unpin(segment);
    free(scratch);
    return ok && end == base;
}

struct destination {
    int fd;
    const char *path;
    uint64_t position;
};

static bool copy_and_sync(const struct segment *segment, uint64_t from, uint64_t end,
                          struct destination to, struct error *err)
{
    uint8_t *scratch = allocate(STEP_BYTES);
    bool ok = true;
    for (uint64_t at = from; ok && at < end; at += STEP_BYTES) {
        struct bytes step = {scratch, MIN_OF(STEP_BYTES, end - at)};
        ok = segment_read(segment, at - segment->base, scratch, step.size, err) &&
             file_write_at(to.fd, to.path, step, to.position + at - from, err);
    }
    free(scratch);
    return ok && (fdatasync(to.fd) == 0 || error_from_errno(err, errno, "cannot sync %s", to.path));
}

bool log_copy_segment(const struct segment *segment, int fd, const char *path, struct error *err)
{
    return copy_and_sync(segment, segment->base, segment->base + segment->size,
                         (struct destination){fd, path}, err);
}

bool log_rewrite(struct commitlog *log, uint64_t from, uint64_t end, struct error *err)
{
    bool ok = true;
    for (struct segment *segment; ok && from < end && (segment = commitlog_pin(log, from));) {
        uint64_t stop = MIN_OF(end, segment->base + segment->size);
        struct destination same = {segment->fd, segment->path, from - segment->base};
        ok = copy_and_sync(segment, from, stop, same, err);
        from = stop;
        segment_unpin(segment);
    }
    return ok;
}

static bool keep_piece(const struct segment *segment, const char *folder, uint64_t from,
                       uint64_t end, bool may_link, struct error *err)
{
    char *path = segment_path(folder, from);
    bool ok = may_link && from == segment->base && link(segment->path, path) == 0;
    if (!ok) {
        int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        ok = fd >= 0 ? copy_and_sync(segment, from, end, (struct destination){fd, path}, err)
                     : error_from_errno(err, errno, "cannot create %s", path);
        if (fd >= 0)
            close(fd);
    }
    free(path);
    return ok;
}

char *quarantine_path(const char *root, uint64_t from)
{
    for (int64_t time_ms = wall_ms();; time_ms++) {
        char *folder = text_format("%s/quarantine/%" PRId64 "-%" PRIu64, root, time_ms, from);
        if (!file_exists(folder))
            return folder;
        free(folder);
    }
}

bool log_quarantine(struct commitlog *log, const char *root, uint64_t from, uint64_t end,
                    uint64_t doomed_from, struct error *err)
{
    if (from >= end)
        return true;
    char *folder = quarantine_path(root, from);
    bool ok = folder_create(folder, err);
    uint64_t at = from;
    for (struct segment *segment; ok && at < end && (segment = commitlog_pin(log, at));) {
        uint64_t stop = MIN_OF(end, segment->base + segment->size);
        ok = keep_piece(segment, folder, at, stop, segment->base >= doomed_from, err);
        at = stop;
        segment_unpin(segment);
    }
    ok = ok && folder_sync(folder, err);
    if (ok) {
        log_warn("kept the log from offset %" PRIu64 " to %" PRIu64 " in %s", from, end, folder);
    } else {
        struct error ignored;
        (void)folder_remove(folder, &ignored);
        error_context(err, "cannot quarantine the log from offset %" PRIu64, from);
    }
    free(folder);
    return ok;
}
