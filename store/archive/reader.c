#include "store/archive/reader.h"

#include <errno.h>
#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/archive/chunk_cache.h"
#include "store/archive/state.h"

#define READER_THREADS 4
#define BLOCK_CACHE_BYTES ((size_t)24 << 20)
/* A reader that goes on in order is given more with each read, and the next is read ahead. */
#define FIRST_WINDOW_BYTES ((size_t)512 << 10)
#define MAX_WINDOW_BYTES ((size_t)8 << 20)
#define MAX_JOBS 4096
/* A failure stands for this long, so that clients which retry at once cost no requests. */
#define FAILURE_MS 500
#define OUTCOMES 16
#define CLIENT_HINT "the archive cannot be read just now"

/* A read of a queue from an offset on, or with no queue, of the record at a log offset. */
struct load {
    struct archive_lookup lookup;
    struct archive_reader *reader;
    uint32_t generation;
    struct row_key key; /* The queue's name, then the offset. */
    struct queue_place place;
    uint64_t offset;
    size_t window;
    struct buffer chunks;
    struct buffer waiters;
};

struct load_waiter {
    callback ready;
    void *arg;
};

/* Of a load that brought nothing, for the read that is tried again. */
struct load_outcome {
    struct row_key key;
    int64_t until_ms;
    enum read_status status;
    struct error why;
};

struct archive_reader {
    struct archive *archive;
    struct workers *workers; /* Started by the first job. */
    bool is_stopped;
    size_t jobs;
    struct block_cache *blocks;
    struct chunk_cache chunks;
    struct table loads;
    struct load_outcome outcomes[OUTCOMES];
    size_t next_outcome;
    /* Until then on the steady clock, jobs fail without asking a backend that has just failed. */
    _Atomic int64_t unreachable_until_ms;
};

struct archive_reader *archive_reader_new(struct archive *archive)
{
    struct archive_reader *reader = NEW(struct archive_reader);
    reader->archive = archive;
    reader->blocks = block_cache_new(BLOCK_CACHE_BYTES);
    chunk_cache_init(&reader->chunks);
    return reader;
}

void archive_reader_stop(struct archive_reader *reader)
{
    reader->is_stopped = true;
    reader->unreachable_until_ms = INT64_MAX;
    workers_free(reader->workers);
    reader->workers = NULL;
}

void archive_reader_free(struct archive_reader *reader)
{
    chunk_cache_clear(&reader->chunks);
    block_cache_free(reader->blocks);
    table_clear(&reader->loads, NULL);
    free(reader);
}

void archive_reader_forget_blocks(struct archive_reader *reader)
{
    block_cache_clear(reader->blocks);
}

void archive_reader_forget(struct archive_reader *reader)
{
    chunk_cache_clear(&reader->chunks);
    memset(reader->outcomes, 0, sizeof reader->outcomes);
}

bool archive_reader_is_idle(const struct store *store)
{
    return workers_are_idle(store->archive->reader->workers);
}

struct reader_job {
    struct archive_reader *reader;
    struct archive_lookup *lookup;
    bool (*work)(struct archive_lookup *lookup);
    void (*done)(struct archive_lookup *lookup);
    bool was_tried;
};

static void work_on(void *arg)
{
    struct reader_job *job = arg;
    struct archive_lookup *lookup = job->lookup;
    struct archive_reader *reader = job->reader;
    job->was_tried = steady_ms() >= reader->unreachable_until_ms;
    lookup->ok = job->was_tried && job->work(lookup);
    if (job->was_tried && !lookup->ok && !is_object_fault(&lookup->err) && lookup->view->shared &&
        !lookup->is_own_failure)
        reader->unreachable_until_ms = steady_ms() + FAILURE_MS;
}

static void finish_job(void *arg)
{
    struct reader_job *job = arg;
    struct archive_lookup *lookup = job->lookup;
    struct archive *archive = job->reader->archive;
    struct archive_status *status = &archive->status;
    job->reader->jobs--;
    if (lookup->has_fault)
        archive_note_unreadable(archive->store, &lookup->faulty, &lookup->fault);
    if (!job->was_tried) {
        error_set(&lookup->err, "%s",
                  status->read_failure.text[0] ? status->read_failure.text : CLIENT_HINT);
    } else if (lookup->ok) {
        status->read_failure = (struct error){0};
    } else if (!lookup->is_own_failure) {
        if (!status->read_failure.text[0] && !lookup->has_fault && !archive->is_cancelled)
            log_error("cannot read the archive: %s", lookup->err.text);
        status->read_failure = lookup->err;
        status->read_failures++;
        archive->read_failed_ms = steady_ms();
    }
    catalog_view_release(lookup->view);
    job->done(lookup);
    free(job);
}

void archive_reader_run(struct archive_reader *reader, struct archive_lookup *lookup,
                        bool (*work)(struct archive_lookup *lookup),
                        void (*done)(struct archive_lookup *lookup))
{
    struct reader_job *job = NEW(struct reader_job);
    *job = (struct reader_job){reader, lookup, work, done};
    *lookup = (struct archive_lookup){catalog_view_take(reader->archive), reader->blocks};
    if (!reader->workers)
        reader->workers =
            workers_new(reader->archive->store->loop, "archive-reader", READER_THREADS);
    reader->jobs++;
    workers_run(reader->workers, work_on, finish_job, job);
}

/* A queue learns of the log's new start a moment after the segment has gone. */
bool queue_is_archived(const struct store *store, const struct queue *queue, uint64_t offset)
{
    if (!queue || !history_has_messages(queue->history) || offset < queue->history->min)
        return false;
    return offset < queue->extent.min ||
           (offset < queue->history->end && queue->extent.log_first < store->ends.first);
}

bool queue_archived_time(const struct queue *queue, uint64_t offset, int64_t *store_ms)
{
    bool is_last = offset + 1 == queue->history->end;
    *store_ms = is_last ? queue->history->newest_ms : queue->history->oldest_ms;
    return is_last;
}

static struct bytes load_key(struct row_key *key, const struct queue *queue, uint64_t offset)
{
    key->size = 0;
    if (queue)
        queue_name(key, queue->topic->name, queue->id);
    store_be64(key->data + key->size, offset);
    key->size += 8;
    return row_key_bytes(key);
}

static bool read_chunks(struct archive_lookup *lookup)
{
    struct load *load = CONTAINER_OF(lookup, struct load, lookup);
    if (load->place.queue.size == 0)
        return lookup_log_offset(lookup, load->offset, &load->chunks);
    return lookup_queue_offset(lookup, load->place, load->offset, load->window, &load->chunks);
}

static void note_outcome(struct load *load)
{
    struct archive_reader *reader = load->reader;
    const struct archive_lookup *lookup = &load->lookup;
    struct load_outcome *outcome = &reader->outcomes[reader->next_outcome++ % OUTCOMES];
    *outcome = (struct load_outcome){load->key, steady_ms() + FAILURE_MS, READ_GONE, lookup->err};
    if (!lookup->ok)
        outcome->status =
            lookup->err.system_code == CAUSE_DAMAGED ? READ_DAMAGED : READ_UNAVAILABLE;
    else
        error_set(&outcome->why, "there is no message at commitlog offset %" PRIu64, load->offset);
}

static void keep_chunks(struct load *load)
{
    struct archive_reader *reader = load->reader;
    struct chunk **chunks = (struct chunk **)load->chunks.data;
    size_t count = load->chunks.size / sizeof(struct chunk *);
    if (count > 0 && load->window > 0)
        chunks[count / 2]->read_ahead_from = chunks[count - 1]->first + chunks[count - 1]->count;
    /* The first is the one that is waited for, so it goes in last. */
    for (size_t i = count; i-- > 0;) {
        chunks[i]->window = load->window;
        if (load->generation == reader->archive->generation) {
            chunk_cache_add(&reader->chunks, chunks[i], load->place.queue.size > 0);
            reader->chunks.last = chunks[i];
        } else {
            chunk_release(chunks[i]);
        }
    }
}

static void finish_load(struct archive_lookup *lookup)
{
    struct load *load = CONTAINER_OF(lookup, struct load, lookup);
    table_remove(&load->reader->loads, row_key_bytes(&load->key));
    keep_chunks(load);
    if (load->chunks.size == 0 && load->generation == load->reader->archive->generation)
        note_outcome(load);
    const struct load_waiter *waiters = (const struct load_waiter *)load->waiters.data;
    for (size_t i = 0; i < load->waiters.size / sizeof *waiters; i++)
        waiters[i].ready(waiters[i].arg);
    buffer_free(&load->chunks);
    buffer_free(&load->waiters);
    free(load);
}

static struct load *start_load(struct archive_reader *reader, const struct queue *queue,
                               uint64_t offset, size_t window)
{
    struct row_key key;
    struct load *load = table_get(&reader->loads, load_key(&key, queue, offset));
    if (load)
        return load;
    load = NEW(struct load);
    load->reader = reader;
    load->generation = reader->archive->generation;
    load->key = key;
    load->place = (struct queue_place){{load->key.data, key.size - 8},
                                       queue && queue->history ? queue->history->log_from : 0};
    load->offset = offset;
    load->window = window;
    table_put(&reader->loads, row_key_bytes(&load->key), load);
    archive_reader_run(reader, &load->lookup, read_chunks, finish_load);
    return load;
}

/* A bucket is much faster with few large requests. But the readers share the cache, and each holds
 * up to one and a half windows and two blocks of it, as it reads ahead from a window's middle. */
static size_t next_window(const struct archive_reader *reader, const struct chunk *before)
{
    size_t share = CHUNK_CACHE_BYTES / (reader->chunks.reading_ahead + reader->jobs + 1);
    size_t window = MIN_OF(MAX_OF(2 * before->window, FIRST_WINDOW_BYTES), MAX_WINDOW_BYTES);
    return share <= 2 * BLOCK_BYTES ? 0 : MIN_OF(window, share / 2 - BLOCK_BYTES);
}

void archive_load_missed(struct store *store, struct read_want want, callback ready, void *arg)
{
    struct archive_reader *reader = store->archive->reader;
    const struct queue *queue = want.kind == WANT_ARCHIVED_ENTRIES ? want.queue : NULL;
    size_t window = 0;
    if (queue && queue->history && want.from > 0) {
        struct row_key key;
        struct queue_place place = {queue_name(&key, queue->topic->name, queue->id),
                                    queue->history->log_from};
        const struct chunk *before = chunk_cache_at(&reader->chunks, place, want.from - 1);
        window = before ? next_window(reader, before) : 0;
    }
    struct load_waiter waiter = {ready, arg};
    buffer_add(&start_load(reader, queue, want.from, window)->waiters,
               (struct bytes){(const uint8_t *)&waiter, sizeof waiter});
}

static enum read_status miss_cache(struct archive_reader *reader, struct read_want want,
                                   struct read_miss *miss)
{
    struct row_key key;
    struct bytes wanted = load_key(&key, want.queue, want.from);
    int64_t now_ms = steady_ms();
    for (size_t i = 0; i < OUTCOMES; i++) {
        const struct load_outcome *outcome = &reader->outcomes[i];
        if (now_ms < outcome->until_ms && bytes_equal(row_key_bytes(&outcome->key), wanted)) {
            miss->why = outcome->why;
            return outcome->status;
        }
    }
    /* Readers of many queues would otherwise go round them for ever, each loading in its turn. */
    const struct error *failure = &reader->archive->status.read_failure;
    if (reader->is_stopped || reader->jobs >= MAX_JOBS || now_ms < reader->unreachable_until_ms) {
        error_set(&miss->why, "%s", failure->text[0] ? failure->text : CLIENT_HINT);
        return READ_UNAVAILABLE;
    }
    miss->want = want;
    return READ_COLD;
}

static void read_ahead(struct store *store, struct queue *queue, struct queue_place place,
                       struct chunk *chunk)
{
    struct archive_reader *reader = store->archive->reader;
    uint64_t from = chunk->read_ahead_from;
    chunk->read_ahead_from = 0;
    reader->chunks.reading_ahead--;
    size_t window = next_window(reader, chunk);
    if (window > 0 && !reader->is_stopped && queue_is_archived(store, queue, from) &&
        from < queue->history->end && !chunk_cache_at(&reader->chunks, place, from))
        (void)start_load(reader, queue, from, window);
}

/* Of an offset between a queue's history and its part of the log. */
static void explain_gap(const struct store *store, const struct queue *queue, uint64_t offset,
                        struct error *why)
{
    if (store->archive->end < store->ends.first || store->ends.applied < store->parts_end) {
        error_set(why,
                  "this node has deleted queue offset %" PRIu64
                  " for room, and does not know its place in the archive yet",
                  offset);
        return;
    }
    error_set(why, "the queue offsets from %" PRIu64 " to %" PRIu64 " left the log unarchived",
              queue->history->end, queue->extent.min - 1);
    error_hint(why, "to go on without them, reset the consumer group past them");
}

enum read_status archive_read_entries(struct store *store, struct queue *queue, uint64_t from,
                                      struct queue_entry *entries, size_t max, size_t *count,
                                      struct read_miss *miss)
{
    struct archive_reader *reader = store->archive->reader;
    if (from >= queue->history->end) {
        explain_gap(store, queue, from, &miss->why);
        return READ_UNAVAILABLE;
    }
    struct row_key key;
    struct queue_place place = {queue_name(&key, queue->topic->name, queue->id),
                                queue->history->log_from};
    struct chunk *chunk = chunk_cache_at(&reader->chunks, place, from);
    if (!chunk)
        return miss_cache(reader, (struct read_want){WANT_ARCHIVED_ENTRIES, queue, from}, miss);
    chunk_cache_use(&reader->chunks, chunk);
    *count = MIN_OF(max, MIN_OF(chunk->first + chunk->count, queue_max_offset(queue)) - from);
    memcpy(entries, chunk->entries + (from - chunk->first), *count * sizeof *entries);
    if (chunk->read_ahead_from)
        read_ahead(store, queue, place, chunk);
    return READ_OK;
}

static bool is_readable(struct store *store, const struct record *record)
{
    const struct queue *queue = queues_find(store->queues, record->topic, record->queue_id);
    return queue && queue->history && record_is_queued(record) &&
           record->offset >= queue->history->log_from &&
           record->queue_offset >= queue_min_offset(queue) &&
           record->queue_offset < MIN_OF(queue->history->end, queue_max_offset(queue));
}

enum read_status archive_read_record(struct store *store, uint64_t offset, uint32_t size,
                                     struct record *record, struct slice *slice,
                                     struct read_miss *miss)
{
    struct archive_reader *reader = store->archive->reader;
    uint32_t index;
    struct chunk *chunk = chunk_cache_with_record(&reader->chunks, offset, &index);
    if (!chunk)
        return miss_cache(reader, (struct read_want){WANT_ARCHIVED_RECORD, NULL, offset}, miss);
    struct bytes stored = {chunk->data + chunk->places[index], chunk->entries[index].size};
    INVARIANT(record_decode(stored, record, &miss->why));
    /* A caller with a size has it from the queue, which has vouched for the record. */
    if (size == 0 && !is_readable(store, record)) {
        error_set(&miss->why, "there is no message at commitlog offset %" PRIu64, offset);
        return READ_GONE;
    }
    if (size > 0 && chunk->window > 0 && index + 1 == chunk->count)
        chunk_cache_demote(&reader->chunks, chunk);
    chunk->references++;
    *slice = (struct slice){stored, chunk_release, chunk};
    return READ_OK;
}
