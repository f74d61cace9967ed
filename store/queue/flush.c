/* The writer's jobs: writing entries out, syncing them, and expiry. One runs at a time, on copies,
 * so the loop goes on adding meanwhile. */
#include <errno.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/queue/run.h"

#define RETRY_AFTER_MS 1000
/* Written entries that stay in memory for consumers a little behind: in all, and in one queue. */
#define KEPT_ENTRIES ((size_t)1 << 19)
#define KEPT_ENTRIES_EACH 8192

static void run_on_writer(struct queues *queues, callback work, callback done, void *job)
{
    if (!queues->writer)
        queues->writer = workers_new(queues->loop, "queue-writer", 1);
    workers_run(queues->writer, work, done, job);
}

void queues_settle(struct queues *queues)
{
    /* Jobs that start from a finishing one still find this pool. */
    workers_free(queues->writer);
    queues->writer = NULL;
}

struct write_item {
    struct queue *queue;
    uint32_t generation;
    bool restart;
    bool trim;
    uint64_t from;
    size_t count;
};

struct write_job {
    struct queues *queues;
    struct buffer items;
    struct buffer entries;
    struct buffer pending;
    size_t finished_items;
    bool sync;
    struct sync_waiters waiters;
    bool ok;
    struct error err;
};

static struct write_item *items_of(const struct write_job *job, size_t *count)
{
    *count = job->items.size / sizeof(struct write_item);
    return (struct write_item *)job->items.data;
}

static void take_unwritten(struct write_job *job, struct queue *queue)
{
    struct write_item item = {queue,
                              queue->generation,
                              queue->files_are_stale,
                              queue->needs_trim,
                              queue->written,
                              queue->extent.next - queue->written};
    if (item.count == 0 && !item.restart && !item.trim)
        return;
    buffer_add(&job->items, (struct bytes){(const uint8_t *)&item, sizeof item});
    buffer_add(&job->entries, queue_unwritten(queue));
}

static void take_oldest_dirty(struct write_job *job, size_t most)
{
    struct stored_queue_list *dirty = &job->queues->dirty;
    size_t count = MIN_OF(most, dirty->count);
    for (size_t i = 0; i < count; i++) {
        dirty->items[i]->is_dirty = false;
        take_unwritten(job, dirty->items[i]);
    }
    dirty->count -= count;
    if (dirty->count > 0)
        memmove(dirty->items, dirty->items + count, dirty->count * sizeof(struct queue *));
}

/* Writes the ripe queues and so many others. A sync saves the entries of the rest in one file. */
static struct write_job *new_write_job(struct queues *queues, size_t others, bool sync)
{
    struct write_job *job = NEW(struct write_job);
    job->queues = queues;
    job->sync = sync;
    STAILQ_INIT(&job->waiters);
    take_oldest_dirty(job, others);
    for (size_t i = 0; sync && i < queues->dirty.count; i++)
        if (!queues->dirty.items[i]->is_ripe)
            pending_add(&job->pending, queues->dirty.items[i]);
    for (size_t i = 0; i < queues->ripe.count; i++) {
        queues->ripe.items[i]->is_ripe = false;
        if (queues->ripe.items[i]->is_dirty)
            take_unwritten(job, queues->ripe.items[i]);
    }
    queues->ripe.count = 0;
    queues->writing = true;
    return job;
}

static bool sync_files(struct queues *queues, struct error *err)
{
    /* The kernel may have dropped the pages, so that a retry would falsely succeed. */
    if (queues->sync_failed)
        return error_set(err, "an earlier sync of %s failed; restart to rebuild the queues",
                         queues->folder);
    if (unsynced_sync(&queues->unsynced, queues->folder, err))
        return true;
    queues->sync_failed = err->system_code != EMFILE && err->system_code != ENFILE;
    return false;
}

static void write_out(void *arg)
{
    struct write_job *job = arg;
    struct unsynced *unsynced = &job->queues->unsynced;
    struct bytes rest = buffer_bytes(&job->entries);
    size_t count;
    const struct write_item *items = items_of(job, &count);
    for (; job->finished_items < count; job->finished_items++) {
        const struct write_item *item = &items[job->finished_items];
        struct queue_files files = queue_files_of(job->queues, item->queue);
        struct bytes entries = {rest.data, item->count * ENTRY_BYTES};
        uint64_t next = item->from + item->count;
        if ((item->restart && !queue_files_restart(&files, item->from, unsynced, &job->err)) ||
            !queue_files_write(&files, item->from, entries, unsynced, &job->err) ||
            (item->trim && !item->restart && !queue_files_trim(&files, next, unsynced, &job->err)))
            return;
        rest = bytes_after(rest, entries.size);
    }
    job->ok = !job->sync || (sync_files(job->queues, &job->err) &&
                             pending_save(job->queues, &job->pending, &job->err));
}

static void shorten_tail(const struct queues *queues, struct queue *queue)
{
    size_t kept = MIN_OF(KEPT_ENTRIES_EACH, KEPT_ENTRIES / queues->all.count);
    kept = MIN_OF(kept, queue->written - MIN_OF(queue->extent.min, queue->written));
    if (queue->written - queue->tail_first <= kept)
        return;
    size_t dropped = queue->written - kept - queue->tail_first;
    queue->tail_first += dropped;
    size_t count = queue->extent.next - queue->tail_first;
    memmove(queue->tail, queue->tail + dropped * ENTRY_BYTES, count * ENTRY_BYTES);
    if (queue->tail_capacity > 2 * count + 4) {
        queue->tail_capacity = count + count / 2 + 1;
        queue->tail = reallocate(queue->tail, queue->tail_capacity, ENTRY_BYTES);
    }
}

static void take_in_result(struct write_job *job)
{
    struct queues *queues = job->queues;
    size_t count;
    const struct write_item *items = items_of(job, &count);
    for (size_t i = 0; i < count; i++) {
        struct queue *queue = items[i].queue;
        if (i >= job->finished_items) {
            queue_mark_dirty(queues, queue);
        } else if (queue->generation == items[i].generation) {
            queue->files_are_stale = queue->needs_trim = false;
            queue->written += items[i].count;
            queues->unwritten -= items[i].count;
            shorten_tail(queues, queue);
        }
    }
    /* Each queue's share shrinks as more queues appear. */
    for (size_t i = 0; job->sync && i < queues->all.count; i++)
        shorten_tail(queues, queues->all.items[i]);
    queues->retry_ms = job->ok ? 0 : steady_ms() + RETRY_AFTER_MS;
    queues->writing = false;
    buffer_free(&job->items);
    buffer_free(&job->entries);
    buffer_free(&job->pending);
}

static void finish_write(void *arg)
{
    struct write_job *job = arg;
    if (!job->ok && !job->sync && job->queues->retry_ms == 0)
        log_warn("consume queue entries wait in memory: %s", job->err.text);
    take_in_result(job);
    struct sync_waiter *waiter;
    while ((waiter = STAILQ_FIRST(&job->waiters))) {
        STAILQ_REMOVE_HEAD(&job->waiters, link);
        waiter->done(waiter->arg, job->ok ? NULL : &job->err);
        free(waiter);
    }
    queues_schedule(job->queues);
    free(job);
}

static bool write_and_wait(struct queues *queues, bool sync, struct error *err)
{
    queues_settle(queues);
    struct write_job *job = new_write_job(queues, SIZE_MAX, sync);
    write_out(job);
    take_in_result(job);
    bool ok = job->ok;
    if (!ok)
        *err = job->err;
    free(job);
    return ok;
}

bool queues_write_now(struct queues *queues, struct error *err)
{
    return write_and_wait(queues, false, err);
}

bool queues_sync_now(struct queues *queues, struct error *err)
{
    return write_and_wait(queues, true, err);
}

void queues_sync(struct queues *queues, void (*done)(void *arg, const struct error *err), void *arg)
{
    struct sync_waiter *waiter = NEW(struct sync_waiter);
    waiter->done = done;
    waiter->arg = arg;
    STAILQ_INSERT_TAIL(&queues->sync_waiters, waiter, link);
    queues_schedule(queues);
}

bool queues_sync_is_hopeless(const struct queues *queues)
{
    return queues->sync_failed;
}

struct expire_item {
    struct queue *queue;
    uint32_t generation;
    uint64_t min;
    uint64_t written;
    bool min_is_known;
    uint64_t tally_from;
    struct queue_tally expired; /* What is to leave the tally, and from where it then counts. */
};

struct expire_job {
    struct queues *queues;
    uint64_t log_first;
    size_t count;
    struct expire_item items[];
};

/* Settles it from memory if the first live entry is there, or there is none. */
static bool find_min_in_tail(const struct queue *queue, uint64_t log_first, uint64_t *min)
{
    uint64_t low = MAX_OF(queue->tail_first, queue->extent.min), high = queue->extent.next;
    uint64_t first = low;
    if (queue->extent.log_end <= log_first)
        low = high;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (entry_load(queue->tail + (middle - queue->tail_first) * ENTRY_BYTES).offset < log_first)
            low = middle + 1;
        else
            high = middle;
    }
    *min = low;
    return low > first || low == queue->extent.min || queue->extent.log_end <= log_first;
}

/* Once a file is gone, the whole queue would have to be measured again. */
static void count_expired(struct expire_item *item, const struct queue_files *files)
{
    uint64_t end = MIN_OF(item->min, item->written);
    struct entry_run run = entry_run_of_files(*files, item->tally_from, end);
    struct error measured_again;
    if (item->tally_from / files->entries_per_file < end / files->entries_per_file &&
        entry_run_sum(&run, end, &item->expired.bytes, &measured_again))
        item->expired.from = end;
    entry_run_free(&run);
}

static void uncount_expired(const struct expire_item *item)
{
    struct queue_tally *tally = &item->queue->tally;
    if (item->expired.from && item->queue->generation == item->generation &&
        tally->from == item->tally_from && tally->bytes >= item->expired.bytes)
        *tally = (struct queue_tally){item->expired.from, tally->bytes - item->expired.bytes};
}

static void expire_files(void *arg)
{
    struct expire_job *job = arg;
    for (size_t i = 0; i < job->count; i++) {
        struct expire_item *item = &job->items[i];
        struct queue_files files = queue_files_of(job->queues, item->queue);
        struct error err;
        if (!item->min_is_known)
            item->min_is_known = queue_files_search(&files, item->min, item->written,
                                                    job->log_first, &item->min, &err);
        if (item->min_is_known)
            count_expired(item, &files);
        if (!item->min_is_known ||
            !queue_files_expire(&files, MIN_OF(item->min, item->written), &err))
            log_warn("cannot expire a consume queue: %s", err.text);
    }
}

static void raise_min(struct queue *queue, uint64_t min, uint64_t log_first)
{
    queue->extent.min = MAX_OF(queue->extent.min, min);
    queue->extent.log_first = MAX_OF(queue->extent.log_first, log_first);
}

static void finish_expiry(void *arg)
{
    struct expire_job *job = arg;
    for (size_t i = 0; i < job->count; i++) {
        const struct expire_item *item = &job->items[i];
        if (item->min_is_known && item->queue->generation == item->generation)
            raise_min(item->queue, item->min, job->log_first);
        uncount_expired(item);
        queue_forget_expired_blocks(job->queues, item->queue);
    }
    job->queues->writing = false;
    queues_schedule(job->queues);
    free(job);
}

static bool has_expired_entries(const struct queue *queue, uint64_t log_first)
{
    return queue->extent.min < queue->extent.next && queue->extent.log_first < log_first;
}

static void start_expiry(struct queues *queues)
{
    struct expire_job *job = allocate(sizeof *job + queues->all.count * sizeof job->items[0]);
    *job = (struct expire_job){.queues = queues, .log_first = queues->expire_below};
    for (size_t i = 0; i < queues->all.count; i++) {
        struct queue *queue = queues->all.items[i];
        if (!has_expired_entries(queue, job->log_first))
            continue;
        uint64_t min;
        bool is_known = find_min_in_tail(queue, job->log_first, &min);
        if (is_known)
            raise_min(queue, min, job->log_first);
        if (!queue->files_are_stale)
            job->items[job->count++] =
                (struct expire_item){queue,          queue->generation, queue->extent.min,
                                     queue->written, is_known,          queue->tally.from};
    }
    queues->expiry_is_due = false;
    queues->writing = true;
    run_on_writer(queues, expire_files, finish_expiry, job);
}

void queues_expire(struct queues *queues, uint64_t log_first)
{
    if (log_first == queues->expire_below)
        return;
    queues->expire_below = log_first;
    queues->expiry_is_due = true;
    queues_schedule(queues);
}

void queues_schedule(struct queues *queues)
{
    if (queues->writing)
        return;
    if (queues->expiry_is_due) {
        start_expiry(queues);
        return;
    }
    bool sync = !STAILQ_EMPTY(&queues->sync_waiters);
    bool more = sync || queues->unwritten >= UNWRITTEN_WRITE_MORE;
    if (!more && queues->ripe.count == 0)
        return;
    if (!sync && queues->retry_ms != 0 && steady_ms() < queues->retry_ms)
        return;
    struct write_job *job = new_write_job(queues, more ? QUEUES_A_WRITE : 0, sync);
    STAILQ_CONCAT(&job->waiters, &queues->sync_waiters);
    run_on_writer(queues, write_out, finish_write, job);
}

struct rewrite_job {
    struct queues *queues;
    struct queue_files files;
    uint64_t from;
    size_t size;
    uint8_t entries[];
};

static void rewrite_files(void *arg)
{
    struct rewrite_job *job = arg;
    struct error err;
    if (!queue_files_write(&job->files, job->from, (struct bytes){job->entries, job->size},
                           &job->queues->unsynced, &err))
        log_warn("cannot save repaired consume queue entries: %s", err.text);
}

void queues_rewrite_entries(struct queues *queues, struct queue *queue, uint64_t from,
                            struct bytes entries)
{
    struct rewrite_job *job = allocate(sizeof *job + entries.size);
    *job = (struct rewrite_job){queues, queue_files_of(queues, queue), from, entries.size};
    memcpy(job->entries, entries.data, entries.size);
    run_on_writer(queues, rewrite_files, free, job);
}
