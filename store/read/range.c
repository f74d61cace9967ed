/* The log as raw bytes, for sending. */
#include <inttypes.h>

#include "store/internal.h"
#include "store/log/segments.h"
#include "store/reader.h"
#include "store/repair/repairer.h"
#include "store/replicate.h"

#define CHECK_BYTES (1U << 20)
/* A record that claims more is damaged, and is not read. */
#define RECORD_CHECKED_MAX_BYTES (64U << 20)

enum read_status store_read_range(struct store *store, uint64_t offset, size_t max_bytes,
                                  struct log_range *range, struct read_miss *miss)
{
    const struct store_ends *ends = &store->ends;
    if (!store->reader || offset < ends->first || offset >= ends->written ||
        !commitlog_slice(store->log, offset, MIN_OF(max_bytes, ends->written - offset),
                         &range->slice)) {
        error_set(&miss->why,
                  "offset %" PRIu64 " is not in the log, which holds %" PRIu64 " to %" PRIu64,
                  offset, ends->first, ends->written);
        return READ_GONE;
    }
    enum read_status status = store_want_bytes(store, offset, range->slice.bytes.size, miss);
    if (status != READ_OK) {
        slice_release(&range->slice);
        return status;
    }
    const struct segment *segment = slice_segment(&range->slice);
    range->fd = segment->fd;
    range->file_offset = offset - segment->base;
    return READ_OK;
}

static uint64_t next_record_start(struct bytes rest, uint64_t offset)
{
    size_t at = 1;
    while (at + RECORD_MIN_BYTES <= rest.size &&
           load_be64(rest.data + at + RECORD_OFFSET_AT) != offset + at)
        at++;
    return offset + (at + RECORD_MIN_BYTES <= rest.size ? at : rest.size);
}

static enum read_status read_whole_first(struct store *store, uint64_t offset,
                                         struct log_range *range, struct read_miss *miss)
{
    enum read_status status = store_read_range(store, offset, CHECK_BYTES, range, miss);
    if (status != READ_OK || range->slice.bytes.size < CHECK_BYTES)
        return status;
    uint32_t claimed = load_be32(range->slice.bytes.data);
    if (claimed <= CHECK_BYTES || claimed > RECORD_CHECKED_MAX_BYTES)
        return READ_OK;
    slice_release(&range->slice);
    return store_read_range(store, offset, claimed, range, miss);
}

enum read_status store_check_range(struct store *store, uint64_t offset, uint64_t *end,
                                   struct read_miss *miss)
{
    struct log_range range;
    enum read_status status = read_whole_first(store, offset, &range, miss);
    if (status != READ_OK)
        return status;
    *end = log_good_end(store->log, range.slice.bytes, offset, UINT64_MAX);
    if (*end == offset && repairer_suspect(store->repairer, offset) == SUSPICION_UNFOUNDED)
        *end = next_record_start(range.slice.bytes, offset);
    slice_release(&range.slice);
    if (*end > offset)
        return READ_OK;
    log_damage_error(store->log, offset, &miss->why);
    return store_met_damage(store, offset, miss);
}
