/* Reads of queues and the log. One that would wait for the disk returns a miss for a worker. */
#include "store/reader.h"

#include <inttypes.h>

#include "common/memory.h"
#include "store/archive/reader.h"
#include "store/internal.h"
#include "store/log/damage.h"
#include "store/queue/view.h"
#include "store/repair/repairer.h"

/* Further into a record, the processor has seen the pattern for itself. */
#define PREFETCH_MAX_BYTES 1024
/* Decoding jumps over the body, to the topic and the properties. */
#define PREFETCH_TAIL_BYTES 256

uint64_t store_next_queue_offset(struct store *store, struct bytes topic, int32_t queue_id)
{
    return queues_next_offset(store->queues, queues_find(store->queues, topic, queue_id));
}

struct queue *store_find_queue(struct store *store, struct bytes topic, int32_t queue_id)
{
    return queues_find(store->queues, topic, queue_id);
}

struct queue *store_queue(struct store *store, struct bytes topic, int32_t queue_id)
{
    return queues_get(store->queues, topic, queue_id);
}

void store_prefetch_topic(const struct store *store, struct bytes topic)
{
    queues_prefetch(store->queues, topic);
}

static enum read_status gone(struct read_miss *miss, const char *kind, uint64_t offset)
{
    error_set(&miss->why, "there is no message at %s offset %" PRIu64, kind, offset);
    return READ_GONE;
}

enum read_status store_read_entries(struct store *store, struct queue *queue, uint64_t from,
                                    struct queue_entry *entries, size_t max, size_t *count,
                                    struct read_miss *miss)
{
    *count = 0;
    if (reader_is_closing(store) || from < queue_min_offset(queue) ||
        from > queue_max_offset(queue))
        return gone(miss, "queue", from);
    if (from == queue_max_offset(queue) || max == 0)
        return READ_OK;
    if (queue_is_archived(store, queue, from))
        return archive_read_entries(store, queue, from, entries, max, count, miss);
    struct read_want want = {WANT_ENTRIES, queue, from, max};
    *count = queue_peek(store->queues, queue, from, entries, max);
    return *count > 0 ? READ_OK : reader_miss(store->reader, want, miss);
}

/* The processor drops hints that come too many at once, so each record gets its own just in time. A
 * hint at an address past the segment does no harm. */
void store_prefetch(const struct slice *read, struct queue_entry entry, struct queue_entry later)
{
    uintptr_t start = (uintptr_t)read->bytes.data + (later.offset - entry.offset);
    if (entry_is_filler(later))
        return;
    size_t tail = later.size - MIN_OF(later.size, PREFETCH_TAIL_BYTES);
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    for (size_t at = tail; at < (size_t)later.size + CACHE_LINE_BYTES; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)(start + at));
    for (size_t at = 0; at < MIN_OF(tail, PREFETCH_MAX_BYTES); at += CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)(start + at));
    /* NOLINTEND(performance-no-int-to-ptr) */
}

enum read_status store_want_bytes(struct store *store, uint64_t offset, size_t size,
                                  struct read_miss *miss)
{
    if (reader_is_closing(store))
        return gone(miss, "commitlog", offset);
    if (!commitlog_is_cold(store->log, offset, size))
        return READ_OK;
    return reader_miss(store->reader, (struct read_want){WANT_BYTES, NULL, offset, size}, miss);
}

enum read_status store_met_damage(struct store *store, uint64_t offset, struct read_miss *miss)
{
    miss->why.system_code = CAUSE_DAMAGED;
    miss->want = (struct read_want){.kind = WANT_REPAIR, .from = offset};
    return repairer_suspect(store->repairer, offset) == SUSPICION_PENDING ? READ_COLD
                                                                          : READ_DAMAGED;
}

/* For an offset from outside, where anything but a record's start is the caller's mistake, or
 * else damage. */
static enum read_status find_size(struct store *store, uint64_t offset, struct bytes rest,
                                  uint32_t *size, struct read_miss *miss)
{
    if (rest.size < RECORD_MIN_BYTES)
        return gone(miss, "commitlog", offset);
    enum read_status status = store_want_bytes(store, offset, RECORD_MIN_BYTES, miss);
    if (status != READ_OK)
        return status;
    *size = load_be32(rest.data);
    if (record_starts_at(rest, offset))
        return READ_OK;
    if (repairer_suspect(store->repairer, offset) == SUSPICION_UNFOUNDED)
        return gone(miss, "commitlog", offset);
    log_damage_error(store->log, offset, &miss->why);
    return store_met_damage(store, offset, miss);
}

static enum read_status read_pinned(struct store *store, uint64_t offset, uint32_t size,
                                    struct record *record, struct bytes *bytes,
                                    struct read_miss *miss)
{
    enum read_status status = size ? READ_OK : find_size(store, offset, *bytes, &size, miss);
    if (status != READ_OK)
        return status;
    bytes->size = MIN_OF(bytes->size, size);
    status = store_want_bytes(store, offset, bytes->size, miss);
    if (status != READ_OK)
        return status;
    if (log_verify(store->log, *bytes, offset, record, &miss->why) &&
        (record->size == size || error_set(&miss->why, "the record is not of the expected size")))
        return READ_OK;
    commitlog_error_at(store->log, offset, &miss->why);
    return store_met_damage(store, offset, miss);
}

enum read_status store_read_record(struct store *store, uint64_t offset, uint32_t size,
                                   struct record *record, struct slice *slice,
                                   struct read_miss *miss)
{
    *slice = (struct slice){0};
    if (offset < store->ends.first && size != ENTRY_FILLER_SIZE && !reader_is_closing(store) &&
        archive_may_hold(store, offset))
        return archive_read_record(store, offset, size, record, slice, miss);
    if (size == ENTRY_FILLER_SIZE || offset >= store->ends.applied ||
        !commitlog_slice(store->log, offset, store->ends.applied - offset, slice))
        return gone(miss, "commitlog", offset);
    enum read_status status = read_pinned(store, offset, size, record, &slice->bytes, miss);
    if (status != READ_OK)
        slice_release(slice);
    return status;
}

enum read_status store_read_at(struct store *store, struct queue *queue, uint64_t queue_offset,
                               struct record *record, struct slice *slice, struct read_miss *miss)
{
    struct queue_entry entry;
    size_t count;
    *slice = (struct slice){0};
    enum read_status status =
        store_read_entries(store, queue, queue_offset, &entry, 1, &count, miss);
    if (status != READ_OK)
        return status;
    if (count == 0)
        return gone(miss, "queue", queue_offset);
    status = store_read_record(store, entry.offset, entry.size, record, slice, miss);
    if (status == READ_COLD)
        read_miss_set_place(miss, queue, queue_offset);
    return status;
}

void read_miss_set_place(struct read_miss *miss, struct queue *queue, uint64_t queue_offset)
{
    miss->want.queue = queue;
    miss->want.queue_offset = queue_offset;
}

void store_find_key(struct store *store, const struct key_query *query,
                    void (*found)(void *arg, struct key_matches *matches, const struct error *err),
                    void *arg)
{
    archive_find_key(store, query, found, arg);
}
