#include "node/broker/consume/fetch.h"

#define ENTRIES_A_READ 128
#define PREFETCH_AHEAD 3
/* These keep a filter that matches little from holding the loop. */
#define SCAN_MAX_ENTRIES 4096
#define SCAN_MAX_BYTES (4 << 20)

static bool has_room(const struct fetch *fetch, uint32_t size)
{
    return fetch->count == 0 ||
           (fetch->count < fetch->max_messages && fetch->bytes + size <= fetch->max_bytes);
}

static enum read_status take_entry(struct store *store, struct fetch *fetch,
                                   const struct queue_entry *entry, struct read_miss *miss)
{
    struct record record;
    struct slice slice;
    enum read_status status =
        store_read_record(store, entry->offset, entry->size, &record, &slice, miss);
    if (status != READ_OK)
        return status;
    if (!filter_matches(fetch->filter, &record) ||
        (fetch->deletions && deletions_cover(fetch->deletions, &record))) {
        slice_release(&slice);
        return READ_OK;
    }
    if (fetch->queue_offsets)
        fetch->queue_offsets[fetch->count] = fetch->next;
    fetch->slices[fetch->count++] = slice;
    fetch->bytes += entry->size;
    return READ_OK;
}

/* Without a filter, the entry that was just read is the last one taken. */
static void prefetch_after(const struct fetch *fetch, const struct queue_entry *entries,
                           size_t read, size_t count)
{
    if (fetch->filter || fetch->deletions)
        return;
    size_t end = MIN_OF(count, read + PREFETCH_AHEAD + 1);
    for (size_t i = read == 0 ? 1 : read + PREFETCH_AHEAD; i < end; i++)
        store_prefetch(&fetch->slices[fetch->count - 1], entries[read], entries[i]);
}

static enum read_status scan(struct store *store, struct fetch *fetch, struct read_miss *miss)
{
    const uint64_t end = MIN_OF(queue_max_offset(fetch->queue), fetch->next + SCAN_MAX_ENTRIES);
    size_t bytes_read = 0;
    while (fetch->next < end && has_room(fetch, 0)) {
        struct queue_entry entries[ENTRIES_A_READ];
        size_t wanted = fetch->filter ? ENTRIES_A_READ
                                      : MIN_OF(ENTRIES_A_READ, fetch->max_messages - fetch->count);
        size_t count = 0;
        enum read_status status =
            store_read_entries(store, fetch->queue, fetch->next, entries, wanted, &count, miss);
        if (status != READ_OK || count == 0)
            return status;
        for (size_t i = 0; i < count; i++, fetch->next++) {
            if (!has_room(fetch, 0) ||
                ((fetch->filter || fetch->deletions) && bytes_read >= SCAN_MAX_BYTES))
                return READ_OK;
            if (entry_is_filler(entries[i]) ||
                !filter_may_match(fetch->filter, entries[i].tags_code))
                continue;
            if (!has_room(fetch, entries[i].size))
                return READ_OK;
            status = take_entry(store, fetch, &entries[i], miss);
            if (status == READ_COLD)
                read_miss_set_place(miss, fetch->queue, fetch->next);
            if (status != READ_OK)
                return status;
            bytes_read += entries[i].size;
            prefetch_after(fetch, entries, i, count);
        }
    }
    return READ_OK;
}

enum read_status fetch_messages(struct store *store, struct fetch *fetch, struct read_miss *miss)
{
    enum read_status status = scan(store, fetch, miss);
    return fetch->count ? READ_OK : status;
}

enum read_status store_time_at(struct store *store, struct queue *queue, uint64_t queue_offset,
                               int64_t *store_ms, struct read_miss *miss)
{
    if (queue_offset < queue_min_offset(queue) || queue_offset >= queue_max_offset(queue))
        return READ_GONE;
    int64_t known_ms;
    if (queue_is_archived(store, queue, queue_offset) &&
        queue_archived_time(queue, queue_offset, &known_ms)) {
        *store_ms = known_ms;
        return READ_OK;
    }
    struct record record;
    struct slice slice;
    enum read_status status = store_read_at(store, queue, queue_offset, &record, &slice, miss);
    if (status == READ_OK) {
        *store_ms = record.store_ms;
        slice_release(&slice);
    }
    return status;
}
