#include "store/log/scan.h"

#include <inttypes.h>

#include "store/log/segments.h"

#define CHECK_STEP_BYTES (4U << 20)
#define RECORD_OFFSET_AT 28

static enum unit_status bad_size(const char *what, uint64_t size, uint64_t left, struct error *err)
{
    error_set(err, "%s claims %" PRIu64 " bytes where the segment has %" PRIu64 " left", what, size,
              left);
    return UNIT_BAD;
}

static bool verify(struct bytes input, uint64_t offset, uint64_t crc_from, struct record *record,
                   struct error *err)
{
    return record_verify(input, offset, record, err) &&
           (record->has_crc || offset < crc_from || error_set(err, "the record has lost its CRC"));
}

bool log_verify(const struct commitlog *log, struct bytes input, uint64_t offset,
                struct record *record, struct error *err)
{
    return verify(input, offset, commitlog_crc_from(log), record, err);
}

static enum unit_status check_batch_rest(struct bytes batch, const struct record *first,
                                         uint64_t crc_from, struct error *err)
{
    struct record record;
    for (size_t at = first->size; at < batch.size; at += record.size) {
        if (!verify(bytes_after(batch, at), first->offset + at, crc_from, &record, err)) {
            error_context(err, "%zu bytes into a batch", at);
            return UNIT_BAD;
        }
    }
    return UNIT_WHOLE;
}

static enum unit_status check_unit(struct bytes input, uint64_t offset, uint64_t segment_bytes,
                                   uint64_t crc_from, size_t *size, struct error *err)
{
    uint64_t left = segment_bytes - offset % segment_bytes;
    *size = SEGMENT_END_BYTES;
    if (input.size < *size)
        return UNIT_SHORT;
    *size = load_be32(input.data);
    if (record_is_blank(input)) {
        if (*size != left)
            return bad_size("an end marker", *size, left, err);
        return input.size < *size ? UNIT_SHORT : UNIT_WHOLE;
    }
    uint32_t magic = load_be32(input.data + 4);
    if (magic != RECORD_MAGIC_V1 && magic != RECORD_MAGIC_V2) {
        error_set(err, "no record starts here");
        return UNIT_BAD;
    }
    if (*size + SEGMENT_END_BYTES > left)
        return bad_size("a record", *size, left, err);
    if (input.size < *size)
        return UNIT_SHORT;

    struct record first;
    if (!verify(input, offset, crc_from, &first, err))
        return UNIT_BAD;
    *size = unit_end(&first) - offset;
    if (*size + SEGMENT_END_BYTES > left)
        return bad_size("a batch", *size, left, err);
    if (input.size < *size)
        return UNIT_SHORT;
    return check_batch_rest((struct bytes){input.data, *size}, &first, crc_from, err);
}

enum unit_status unit_check(struct bytes input, uint64_t offset, uint64_t segment_bytes,
                            size_t *size, struct error *err)
{
    return check_unit(input, offset, segment_bytes, UINT64_MAX, size, err);
}

static bool walk_slice(struct commitlog *log, struct bytes rest, uint64_t *offset, uint64_t stop,
                       record_visitor visit, void *arg, struct error *err)
{
    while (rest.size > 0 && *offset < stop) {
        if (record_is_blank(rest)) {
            uint64_t segment_bytes = commitlog_segment_bytes(log);
            *offset += segment_bytes - *offset % segment_bytes;
            break;
        }
        struct record record;
        if (!record_decode(rest, &record, err)) {
            commitlog_error_at(log, *offset, err);
            err->system_code = CAUSE_DAMAGED;
            return false;
        }
        record_prefetch_next(rest.data, record.size);
        if (!visit(arg, &record, err))
            return false;
        stop = MAX_OF(stop, unit_end(&record));
        *offset += record.size;
        rest = bytes_after(rest, record.size);
    }
    return true;
}

bool log_walk(struct commitlog *log, uint64_t *offset, uint64_t stop, record_visitor visit,
              void *arg, struct error *err)
{
    bool ok = true;
    while (ok && *offset < stop) {
        struct slice slice;
        if (!commitlog_slice(log, *offset, SIZE_MAX, &slice))
            return error_set(err, "offset %" PRIu64 " is not in the log", *offset);
        ok = walk_slice(log, slice.bytes, offset, stop, visit, arg, err);
        slice_release(&slice);
    }
    return ok;
}

static bool check_slice(struct commitlog *log, struct bytes rest, uint64_t *offset, uint64_t stop,
                        struct error *why)
{
    while (rest.size > 0 && *offset < stop) {
        size_t size;
        enum unit_status status = check_unit(rest, *offset, commitlog_segment_bytes(log),
                                             commitlog_crc_from(log), &size, why);
        if (status == UNIT_SHORT)
            error_set(why, "the log ends inside a record");
        if (status != UNIT_WHOLE)
            return false;
        *offset += size;
        rest = bytes_after(rest, size);
    }
    return true;
}

uint64_t log_check(struct commitlog *log, uint64_t offset, uint64_t stop, struct error *why)
{
    error_set(why, "no segment holds it");
    struct slice slice;
    for (bool good = true;
         good && offset < stop && commitlog_slice(log, offset, SIZE_MAX, &slice);) {
        good = check_slice(log, slice.bytes, &offset, MIN_OF(stop, offset + CHECK_STEP_BYTES), why);
        slice_release(&slice);
        commitlog_shed_pages(log);
    }
    return offset;
}

int64_t log_time_at(struct commitlog *log, uint64_t offset)
{
    struct slice slice;
    if (!commitlog_slice(log, offset, SIZE_MAX, &slice))
        return -1;
    struct record record;
    struct error ignored;
    bool good = log_verify(log, slice.bytes, offset, &record, &ignored);
    slice_release(&slice);
    return good ? record.store_ms : -1;
}

/* Every record holds its own offset, which bytes that are no record rarely do. */
uint64_t log_next_good_record(struct commitlog *log, uint64_t offset, uint64_t end)
{
    struct slice slice;
    for (offset++; offset < end && commitlog_slice(log, offset, SIZE_MAX, &slice);) {
        size_t at = 0;
        bool found = false;
        for (; !found && offset + at < end && at + RECORD_MIN_BYTES <= slice.bytes.size; at++)
            found = load_be64(slice.bytes.data + at + RECORD_OFFSET_AT) == offset + at &&
                    log_time_at(log, offset + at) >= 0;
        uint64_t next = found ? offset + at - 1 : offset + slice.bytes.size;
        slice_release(&slice);
        if (found)
            return next;
        offset = next;
    }
    return end;
}

uint64_t log_next_record_by(struct commitlog *log, uint64_t offset, uint64_t end, int64_t time_ms)
{
    uint64_t next = log_next_good_record(log, offset, end);
    return next < end && log_time_at(log, next) <= time_ms ? next : 0;
}
