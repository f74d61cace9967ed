#include "store/log/append_io.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "store/log/segment_file.h"

#define SMALL_WRITE_BYTES (UINT64_C(8) << 10)
#define WRITES_AVERAGED 16
#define ZERO_AHEAD_BYTES SEGMENT_ZEROS_MAX_BYTES

/* One system call, which stops at the segment's end. Moves *pieces past what it wrote. */
static bool write_some(const struct segment *segment, uint64_t *offset, struct iovec **pieces,
                       const struct iovec *end, struct error *err)
{
    struct iovec within[WRITE_MAX_PIECES];
    int count = 0;
    uint64_t room = segment->base + segment->size - *offset;
    for (const struct iovec *piece = *pieces; piece < end && room > 0; piece++) {
        within[count] = (struct iovec){piece->iov_base, MIN_OF(piece->iov_len, room)};
        room -= within[count++].iov_len;
    }
    ssize_t result = pwritev(segment->fd, within, count, (off_t)(*offset - segment->base));
    if (result < 0 && errno == EINTR)
        return true;
    if (result <= 0)
        return error_from_errno(err, result ? errno : EIO, "cannot write %s", segment->path);
    *offset += (uint64_t)result;
    for (size_t left = (size_t)result; left > 0 && *pieces < end;) {
        struct iovec *piece = *pieces;
        size_t used = MIN_OF(piece->iov_len, left);
        *piece = (struct iovec){(uint8_t *)piece->iov_base + used, piece->iov_len - used};
        left -= used;
        if (piece->iov_len == 0)
            (*pieces)++;
    }
    return true;
}

bool log_write_pieces(struct commitlog *log, uint64_t offset, struct iovec *pieces, size_t count,
                      struct error *err)
{
    bool ok = true;
    for (const struct iovec *end = pieces + count; ok && pieces < end;) {
        struct segment *segment = commitlog_pin(log, offset);
        INVARIANT(segment);
        ok = write_some(segment, &offset, &pieces, end, err);
        segment_unpin(segment);
    }
    return ok;
}

/* The first write to an allocated block changes the file's extents, so its sync must write metadata
 * too. While writes are small, zeros put just ahead of them pay that once for many syncs. They
 * double what the disk takes, so one small write among large ones gets none. */
bool log_zero_ahead(struct commitlog *log, struct zeroing *zeroing, uint64_t start, uint64_t end,
                    struct error *err)
{
    zeroing->usual_write_bytes =
        (zeroing->usual_write_bytes * (WRITES_AVERAGED - 1) + (end - start)) / WRITES_AVERAGED;
    if (zeroing->usual_write_bytes > SMALL_WRITE_BYTES ||
        end + 2 * SMALL_WRITE_BYTES < zeroing->end)
        return true;
    struct segment *segment = commitlog_pin(log, end - 1);
    INVARIANT(segment);
    uint64_t from = MAX_OF(end, zeroing->end) - segment->base;
    uint64_t to = MIN_OF(from - from % ZERO_AHEAD_BYTES + ZERO_AHEAD_BYTES, segment->size);
    bool ok = segment_write_zeros(segment, from, to - from, err);
    zeroing->end = segment->base + to;
    segment_unpin(segment);
    return ok;
}

bool log_open_slots(struct commitlog *log, uint64_t base, struct error *err)
{
    struct segment *segment = commitlog_pin(log, base);
    INVARIANT(segment);
    bool ok = true;
    while (ok && segment->slot_count < SYNC_SLOTS - 1) {
        int fd = open(segment->path, O_WRONLY | O_CLOEXEC);
        ok = fd >= 0 || error_from_errno(err, errno, "cannot open %s", segment->path);
        if (ok)
            segment->slot_fds[segment->slot_count++] = fd;
    }
    segment_unpin(segment);
    return ok;
}

bool log_sync_in_slot(struct commitlog *log, int slot, uint64_t from, uint64_t end,
                      struct error *err)
{
    bool ok = true;
    while (ok && from < end) {
        struct segment *segment = commitlog_pin(log, from);
        INVARIANT(segment && slot <= segment->slot_count);
        ok = fdatasync(slot == 0 ? segment->fd : segment->slot_fds[slot - 1]) == 0 ||
             error_from_errno(err, errno, "cannot sync %s", segment->path);
        from = segment->base + segment->size;
        segment_unpin(segment);
    }
    return ok;
}

void log_close_slots(struct commitlog *log, uint64_t from, uint64_t end)
{
    for (; commitlog_segment_end(log, from) <= end; from = commitlog_segment_end(log, from)) {
        struct segment *segment = commitlog_pin(log, from);
        INVARIANT(segment);
        segment_close_slots(segment);
        segment_unpin(segment);
    }
}
