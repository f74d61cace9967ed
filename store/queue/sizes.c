#include "store/queue/sizes.h"

#include "common/memory.h"
#include "store/log/fetch.h"
#include "store/queue/run.h"

/* The worker looks this often whether the store is closing. */
#define ENTRIES_A_STEP 65536

static bool is_fresh(const struct queue *queue)
{
    uint64_t min = queue_local_min(queue);
    return queue->tally.from == min && (min == queue->extent.next || queue->tally.oldest_ms);
}

struct topic_size queues_topic_size(const struct queues *queues, struct bytes topic)
{
    const struct stored_topic *found = table_get(&queues->topics, topic);
    const struct queue *queue;
    struct topic_size size = {.is_known = true, .is_fresh = true};
    if (!found)
        return size;
    SLIST_FOREACH (queue, &found->queues, topic_link) {
        const struct queue_tally *tally = &queue->tally;
        if (queue_local_min(queue) == queue->extent.next)
            continue;
        size.local_bytes += tally->bytes;
        size.is_known &= tally->from <= queue_local_min(queue);
        size.is_fresh &= is_fresh(queue);
        if (tally->oldest_ms && (!size.oldest_ms || tally->oldest_ms < size.oldest_ms))
            size.oldest_ms = tally->oldest_ms;
    }
    return size;
}

bool queues_topic_has_expired(const struct queues *queues, struct bytes topic, uint64_t log_first)
{
    const struct stored_topic *found = table_get(&queues->topics, topic);
    const struct queue *queue;
    if (found)
        SLIST_FOREACH (queue, &found->queues, topic_link)
            if (queue_local_min(queue) < queue->extent.next && queue->extent.log_first < log_first)
                return false;
    return true;
}

void queues_run_measuring(struct queues *queues, callback work, callback done, void *job)
{
    if (!queues->measurer)
        queues->measurer = workers_new(queues->loop, "topic-sizes", 1);
    workers_run(queues->measurer, work, done, job);
}

bool queues_may_measure(const struct queues *queues, struct error *err)
{
    return !queues->measuring_stopped || error_set(err, "the node is stopping");
}

void queues_stop_measuring(struct queues *queues)
{
    queues->measuring_stopped = true;
    workers_free(queues->measurer);
    queues->measurer = NULL;
}

/* Moves one queue's tally from where it began to the queue's minimum, up or down. */
struct recount {
    uint32_t generation;
    uint64_t from;
    uint64_t min;
    struct entry_run between;
    struct entry_run first; /* The entry at min, if any. */
    uint64_t bytes;
    int64_t oldest_ms;
    bool ok;
};

struct measure_job {
    struct queues *queues;
    struct commitlog *log;
    char *topic;
    char *folder;
    uint64_t forget_round;
    struct recount *recounts;
    size_t count;
    bool ok;
    struct error err;
    void (*done)(void *arg, const struct error *err);
    void *arg;
};

static bool sum_between(struct measure_job *job, struct recount *recount)
{
    struct entry_run *run = &recount->between;
    while (run->next < run->end)
        if (!queues_may_measure(job->queues, &job->err) ||
            !entry_run_sum(run, MIN_OF(run->end, run->next + ENTRIES_A_STEP), &recount->bytes,
                           &job->err))
            return false;
    return true;
}

static bool find_oldest_time(struct measure_job *job, struct recount *recount)
{
    struct queue_entry entry;
    struct record record;
    struct slice slice;
    if (recount->first.next == recount->first.end)
        return true;
    if (!queues_may_measure(job->queues, &job->err) ||
        !entry_run_peek(&recount->first, &entry, &job->err))
        return false;
    enum read_status status = fetch_intact(job->log, entry.offset, &record, &slice, &job->err);
    if (status == READ_OK) {
        recount->oldest_ms = record.store_ms;
        slice_release(&slice);
    }
    return status != READ_DAMAGED;
}

static void measure(void *arg)
{
    struct measure_job *job = arg;
    for (size_t i = 0; i < job->count; i++) {
        struct recount *recount = &job->recounts[i];
        recount->ok = sum_between(job, recount);
        job->ok &= recount->ok && find_oldest_time(job, recount);
        entry_run_free(&recount->between);
        entry_run_free(&recount->first);
    }
}

static void take_recount(struct queue *queue, const struct recount *recount)
{
    struct queue_tally *tally = &queue->tally;
    if (queue->generation != recount->generation || tally->from != recount->from)
        return;
    bool has_risen = recount->min > recount->from;
    /* Where entries went uncounted, the next measurement starts from the end. */
    if (!recount->ok || (has_risen && recount->bytes > tally->bytes))
        *tally = (struct queue_tally){queue->extent.next};
    else
        *tally = (struct queue_tally){
            recount->min, has_risen ? tally->bytes - recount->bytes : tally->bytes + recount->bytes,
            recount->oldest_ms};
}

static void finish_measuring(void *arg)
{
    struct measure_job *job = arg;
    for (size_t i = 0; i < job->count && job->forget_round == job->queues->forget_round; i++) {
        const struct recount *recount = &job->recounts[i];
        take_recount(queues_find(job->queues, bytes_of(job->topic), recount->first.files.queue_id),
                     recount);
    }
    job->done(job->arg, job->ok ? NULL : &job->err);
    free(job->recounts);
    free(job->folder);
    free(job->topic);
    free(job);
}

static void plan_recounts(struct measure_job *job, const struct stored_topic *topic)
{
    const struct queue *queue;
    size_t stale = 0;
    SLIST_FOREACH (queue, &topic->queues, topic_link)
        stale += !is_fresh(queue);
    job->folder = text_duplicate(topic->folder);
    job->recounts = allocate_zeroed(stale + 1, sizeof *job->recounts);
    SLIST_FOREACH (queue, &topic->queues, topic_link) {
        uint64_t from = queue->tally.from, min = queue_local_min(queue);
        if (!is_fresh(queue))
            job->recounts[job->count++] = (struct recount){
                queue->generation, from, min,
                entry_run_of(job->queues, queue, job->folder, MIN_OF(from, min), MAX_OF(from, min)),
                entry_run_of(job->queues, queue, job->folder, min,
                             MIN_OF(min + 1, queue->extent.next))};
    }
}

void queues_measure(struct queues *queues, struct commitlog *log, struct bytes topic,
                    void (*done)(void *arg, const struct error *err), void *arg)
{
    struct measure_job *job = NEW(struct measure_job);
    *job = (struct measure_job){
        queues, log, bytes_duplicate(topic), NULL, queues->forget_round, .done = done, .arg = arg};
    job->ok = queues_may_measure(queues, &job->err);
    const struct stored_topic *found = table_get(&queues->topics, topic);
    if (found)
        plan_recounts(job, found);
    queues_run_measuring(queues, measure, finish_measuring, job);
}
