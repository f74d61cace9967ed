/* Searches by time and by key that reach past the log's start. */
#include "store/archive/reader.h"

#include "common/clock.h"
#include "common/memory.h"
#include "store/archive/state.h"
#include "store/index/key_index.h"
#include "store/index/record_keys.h"

/* Each object costs requests, and clients do not wait much longer. */
#define KEY_SEARCH_MS 10000

struct archive_time_search {
    struct archive_lookup lookup;
    struct row_key name;
    uint64_t log_from;
    int64_t time_ms;
    bool upper;
    uint64_t min;
    uint64_t end;
    uint64_t result;
    void (*found)(void *arg, uint64_t queue_offset, const struct error *err);
    void *arg;
};

static bool search_time(struct archive_lookup *lookup)
{
    struct archive_time_search *search = CONTAINER_OF(lookup, struct archive_time_search, lookup);
    return lookup_time(lookup, (struct queue_place){row_key_bytes(&search->name), search->log_from},
                       search->time_ms, &search->result);
}

static void finish_time_search(struct archive_lookup *lookup)
{
    struct archive_time_search *search = CONTAINER_OF(lookup, struct archive_time_search, lookup);
    uint64_t offset = MAX_OF(MIN_OF(search->result, search->end), search->min);
    search->found(search->arg, offset - (search->upper && offset > search->min),
                  lookup->ok ? NULL : &lookup->err);
    free(search);
}

static bool has_older_messages(const struct store *store, const struct queue *queue)
{
    return history_has_messages(queue->history) && queue_min_offset(queue) < queue->history->end &&
           queue_is_archived(store, queue, queue_min_offset(queue));
}

bool archive_find_time(struct store *store, struct queue *queue, int64_t time_ms, bool upper,
                       void (*found)(void *arg, uint64_t queue_offset, const struct error *err),
                       void *arg)
{
    const struct archive *archive = store->archive;
    size_t in_log = archive_seek(store, store->ends.first);
    if (upper && time_ms < INT64_MAX)
        time_ms++;
    if (!has_older_messages(store, queue) || in_log == 0 || time_ms > queue->history->newest_ms ||
        time_ms > archive->catalog->objects[in_log - 1].summary.newest_ms)
        return false;
    struct archive_time_search *search = NEW(struct archive_time_search);
    *search = (struct archive_time_search){.log_from = queue->history->log_from,
                                           .time_ms = time_ms,
                                           .upper = upper,
                                           .min = queue_min_offset(queue),
                                           .end = queue->history->end,
                                           .result = queue->history->end,
                                           .found = found,
                                           .arg = arg};
    queue_name(&search->name, queue->topic->name, queue->id);
    archive_reader_run(archive->reader, &search->lookup, search_time, finish_time_search);
    return true;
}

struct readable_queue {
    int32_t id;
    uint64_t min;
    uint64_t end;
    uint64_t log_from;
};

struct archive_key_search {
    struct archive_lookup lookup;
    struct store *store;
    struct key_query query;
    struct buffer texts;
    void (*found)(void *arg, struct key_matches *matches, const struct error *err);
    void *arg;

    struct buffer queues;
    uint64_t log_from;
    struct key_matches in_log;
    struct buffer older; /* Slices, newest first. */
    size_t count;
    size_t bytes;
    bool is_full;
    int64_t deadline_ms;
};

struct candidate {
    uint32_t distance;
    uint32_t block;
};

static enum row_verdict add_candidate(void *candidates, struct bytes key, struct bytes value,
                                      struct error *err)
{
    (void)err;
    if (key.size != 9 || value.size != 4)
        return ROW_GO_ON;
    struct candidate candidate = {load_be32(key.data + 5), load_be32(value.data)};
    buffer_add(candidates, (struct bytes){(const uint8_t *)&candidate, sizeof candidate});
    return ROW_GO_ON;
}

static bool is_readable(const struct archive_key_search *search, const struct record *record)
{
    const struct readable_queue *queues = (const struct readable_queue *)search->queues.data;
    for (size_t i = 0; i < search->queues.size / sizeof *queues; i++)
        if (queues[i].id == record->queue_id)
            return record_is_queued(record) && record->offset >= queues[i].log_from &&
                   record->queue_offset >= queues[i].min && record->queue_offset < queues[i].end;
    return false;
}

static void keep_match(struct archive_key_search *search, const struct record *record,
                       struct bytes stored)
{
    search->bytes += stored.size;
    search->is_full = search->count > 0 && search->bytes > search->query.max_bytes;
    if (search->is_full)
        return;
    struct chunk *chunk = chunk_of_record(record, stored);
    struct slice slice = {{chunk->data, stored.size}, chunk_release, chunk};
    buffer_add(&search->older, (struct bytes){(const uint8_t *)&slice, sizeof slice});
    search->is_full = ++search->count >= search->query.max_records;
}

static bool is_in_time(struct archive_key_search *search)
{
    search->lookup.is_own_failure =
        steady_ms() >= search->deadline_ms || search->store->archive->is_cancelled;
    return !search->lookup.is_own_failure ||
           error_set(
               &search->lookup.err,
               "the archive is too long to search for this key; give a shorter range of time");
}

static bool search_object(struct archive_key_search *search, struct object *object)
{
    struct error *err = &search->lookup.err;
    struct row_key prefix;
    row_key_start(&prefix, ROW_KEY);
    row_key_add_number(&prefix, object_key_hash(search->query.topic, search->query.key));
    struct buffer found = {0};
    bool ok = object_each_row(object, row_key_bytes(&prefix), add_candidate, &found, err);
    const struct candidate *candidates = (const struct candidate *)found.data;
    for (size_t i = found.size / sizeof *candidates; ok && !search->is_full && i-- > 0;) {
        uint64_t offset = object_summary(object)->id.log_first + candidates[i].distance;
        struct archive_block *block = NULL;
        struct record record;
        struct bytes stored;
        if (offset >= search->query.before_offset || offset < search->log_from)
            continue;
        ok = is_in_time(search) &&
             object_read_blocks(object, candidates[i].block, 1, &block, err) &&
             block_find_record(object, block, offset, &record, &stored, err);
        if (ok && key_query_matches(&search->query, &record) && is_readable(search, &record))
            keep_match(search, &record, stored);
        block_release(block);
    }
    buffer_free(&found);
    return ok;
}

static bool search_key(struct archive_lookup *lookup)
{
    struct archive_key_search *search = CONTAINER_OF(lookup, struct archive_key_search, lookup);
    const struct catalog_view *view = lookup->view;
    size_t low = catalog_view_seek(view, search->log_from);
    for (size_t i = view->count; !search->is_full && i-- > low;) {
        const struct object_summary *listed = &view->objects[i].summary;
        if (listed->id.log_first >= search->query.before_offset ||
            listed->newest_ms < search->query.begin_ms || listed->oldest_ms > search->query.end_ms)
            continue;
        if (!is_in_time(search))
            return false;
        struct object *object = lookup_open(lookup, i);
        if (!lookup_close(lookup, i, object, object && search_object(search, object)))
            return false;
    }
    return true;
}

static void answer(struct archive_key_search *search, struct key_matches *matches,
                   const struct error *err)
{
    search->found(search->arg, matches, err);
    free(search->in_log.records);
    buffer_free(&search->older);
    buffer_free(&search->queues);
    buffer_free(&search->texts);
    free(search);
}

/* The newer matches are worth having without the rest, and the answer says that there may be more.
 */
static void finish_key_search(struct archive_lookup *lookup)
{
    struct archive_key_search *search = CONTAINER_OF(lookup, struct archive_key_search, lookup);
    struct key_matches matches = search->in_log;
    const struct slice *older = (const struct slice *)search->older.data;
    matches.records = allocate_zeroed(search->count + 1, sizeof *matches.records);
    matches.count = 0;
    for (size_t i = search->older.size / sizeof *older; i-- > 0;)
        matches.records[matches.count++] = older[i];
    for (size_t i = 0; i < search->in_log.count; i++)
        matches.records[matches.count++] = search->in_log.records[i];
    matches.may_have_older = search->is_full || !lookup->ok;
    answer(search, &matches, lookup->ok || matches.count > 0 ? NULL : &lookup->err);
    free(matches.records);
}

static void list_readable(struct archive_key_search *search)
{
    const struct stored_topic *topic =
        table_get(&search->store->queues->topics, search->query.topic);
    const struct queue *queue;
    search->log_from = UINT64_MAX;
    if (!topic)
        return;
    SLIST_FOREACH (queue, &topic->queues, topic_link) {
        if (!has_older_messages(search->store, queue))
            continue;
        struct readable_queue readable = {queue->id, queue_min_offset(queue), queue->history->end,
                                          queue->history->log_from};
        buffer_add(&search->queues, (struct bytes){(const uint8_t *)&readable, sizeof readable});
        search->log_from = MIN_OF(search->log_from, readable.log_from);
    }
}

static void log_searched(void *arg, struct key_matches *matches, const struct error *err)
{
    struct archive_key_search *search = arg;
    struct store *store = search->store;
    if (!err && !matches->may_have_older && store->phase == STORE_SERVING)
        list_readable(search);
    if (search->queues.size == 0) {
        answer(search, matches, err);
        return;
    }
    uint64_t before = search->query.before_offset ? search->query.before_offset : UINT64_MAX;
    if (matches->count > 0)
        before = load_be64(matches->records[0].bytes.data + RECORD_OFFSET_AT);
    search->query.before_offset = MIN_OF(before, store->ends.first);
    search->in_log = *matches;
    search->in_log.records = allocate_zeroed(matches->count + 1, sizeof *matches->records);
    for (; search->count < matches->count; search->count++) {
        search->in_log.records[search->count] = matches->records[search->count];
        search->bytes += matches->records[search->count].bytes.size;
    }
    search->deadline_ms = steady_ms() + KEY_SEARCH_MS;
    archive_reader_run(store->archive->reader, &search->lookup, search_key, finish_key_search);
}

void archive_find_key(struct store *store, const struct key_query *query,
                      void (*found)(void *arg, struct key_matches *matches,
                                    const struct error *err),
                      void *arg)
{
    struct archive_key_search *search = NEW(struct archive_key_search);
    *search =
        (struct archive_key_search){.store = store, .query = *query, .found = found, .arg = arg};
    uint8_t *texts = buffer_reserve(&search->texts, query->topic.size + query->key.size);
    buffer_add(&search->texts, query->topic);
    buffer_add(&search->texts, query->key);
    search->query.topic.data = texts;
    search->query.key.data = texts + query->topic.size;
    key_index_find(store->index, query, log_searched, search);
}
