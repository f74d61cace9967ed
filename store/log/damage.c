#include "store/log/damage.h"

/* Longer than any record. A body may hold what looks like a record, so a search that starts this
 * far back meets the true one around it first. */
#define LOOK_BACK_BYTES (UINT64_C(17) << 20)

struct log_anchor log_anchor_at(struct commitlog *log, uint64_t offset)
{
    struct log_anchor anchor = {0};
    struct slice slice;
    struct record record;
    struct error ignored;
    if (!commitlog_slice(log, offset, SIZE_MAX, &slice))
        return anchor;
    if (log_verify(log, slice.bytes, offset, &record, &ignored))
        anchor = (struct log_anchor){offset, offset + record.size, record.store_ms,
                                     record_fingerprint(&record)};
    slice_release(&slice);
    return anchor;
}

uint64_t log_good_end(struct commitlog *log, struct bytes input, uint64_t offset, uint64_t stop)
{
    uint64_t segment_end = commitlog_segment_end(log, offset);
    while (offset < stop) {
        struct record record;
        struct error ignored;
        if (record_is_blank(input))
            return offset + load_be32(input.data) == segment_end ? segment_end : offset;
        if (!log_verify(log, input, offset, &record, &ignored) ||
            offset + record.size + SEGMENT_END_BYTES > segment_end)
            break;
        offset += record.size;
        input = bytes_after(input, record.size);
    }
    return offset;
}

static struct log_anchor first_anchor_from(struct commitlog *log, uint64_t offset)
{
    struct log_anchor anchor = {0};
    for (; anchor.end == 0 && offset < commitlog_written_end(log);
         offset = commitlog_segment_end(log, offset))
        anchor = log_anchor_at(log, offset);
    return anchor;
}

bool log_pass_damage(struct commitlog *log, uint64_t *offset, uint64_t stop, uint64_t limit,
                     struct log_damage *damage)
{
    limit = MIN_OF(MIN_OF(limit, commitlog_segment_end(log, *offset)), commitlog_written_end(log));
    stop = MIN_OF(stop, limit);
    struct slice slice;
    if (*offset >= stop || !commitlog_slice(log, *offset, SIZE_MAX, &slice)) {
        *offset = MAX_OF(*offset, stop);
        return false;
    }
    *offset = log_good_end(log, slice.bytes, *offset, stop);
    slice_release(&slice);
    if (*offset >= stop)
        return false;
    damage->offset = *offset;
    damage->end = *offset = log_next_good_record(log, *offset, limit);
    damage->next = first_anchor_from(log, damage->end);
    return true;
}

/* The start of the segment, or of a good record well before offset. */
static uint64_t boundary_before(struct commitlog *log, uint64_t offset)
{
    uint64_t position = offset % commitlog_segment_bytes(log);
    for (uint64_t back = LOOK_BACK_BYTES; back < position; back *= 4) {
        uint64_t found = log_next_good_record(log, offset - back, offset + 1);
        if (found <= offset)
            return found;
    }
    return offset - position;
}

bool log_damage_at(struct commitlog *log, uint64_t offset, uint64_t limit,
                   struct log_damage *damage)
{
    if (offset < commitlog_first(log) || offset >= limit)
        return false;
    uint64_t at = boundary_before(log, offset);
    while (at <= offset && log_pass_damage(log, &at, offset + 1, limit, damage))
        if (damage->end > offset)
            return true;
    return false;
}

bool log_damage_error(const struct commitlog *log, uint64_t offset, struct error *err)
{
    error_set(err, "the log is damaged");
    err->system_code = CAUSE_DAMAGED;
    return commitlog_error_at(log, offset, err);
}
