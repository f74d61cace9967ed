/* Finds a topic's oldest messages across its queues, by merging their entries in log order. */
#include "common/memory.h"
#include "store/queue/run.h"
#include "store/queue/sizes.h"

/* Entries that all the queues' windows may hold together. */
#define WINDOWS_ENTRIES ((size_t)1 << 19)

struct run_head {
    struct entry_run *run;
    struct queue_entry entry;
};

struct oldest_job {
    struct queues *queues;
    char *folder;
    uint64_t bytes;
    struct entry_run *runs;
    size_t count;
    bool ok;
    struct error err;
    floors_callback found;
    void *arg;
};

/* The heads are a binary heap, with the lowest log offset on top. */
static void sift_down(struct run_head *heads, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heads[child + 1].entry.offset < heads[child].entry.offset;
        if (heads[at].entry.offset <= heads[child].entry.offset)
            return;
        struct run_head swapped = heads[at];
        heads[at] = heads[child];
        heads[child] = swapped;
    }
}

static bool read_head(struct oldest_job *job, struct run_head *head)
{
    return queues_may_measure(job->queues, &job->err) &&
           entry_run_peek(head->run, &head->entry, &job->err);
}

static bool merge(struct oldest_job *job, struct run_head *heads)
{
    size_t count = 0;
    for (size_t i = 0; i < job->count; i++)
        if (job->runs[i].next < job->runs[i].end)
            heads[count++].run = &job->runs[i];
    for (size_t i = count; i-- > 0;) {
        heads[i].run->window_entries =
            MIN_OF(heads[i].run->window_entries, WINDOWS_ENTRIES / count + 1);
        if (!read_head(job, &heads[i]))
            return false;
        sift_down(heads, count, i);
    }
    for (uint64_t passed = 0; count > 0 && passed < job->bytes;) {
        passed += heads->entry.size;
        if (++heads->run->next == heads->run->end)
            *heads = heads[--count];
        else if (!read_head(job, heads))
            return false;
        sift_down(heads, count, 0);
    }
    return true;
}

static void find_oldest(void *arg)
{
    struct oldest_job *job = arg;
    struct run_head *heads = allocate_zeroed(job->count + 1, sizeof *heads);
    job->ok = queues_may_measure(job->queues, &job->err) && merge(job, heads);
    free(heads);
}

static void finish_finding(void *arg)
{
    struct oldest_job *job = arg;
    struct queue_floor *floors = allocate_zeroed(job->count + 1, sizeof *floors);
    for (size_t i = 0; i < job->count; i++) {
        floors[i] = (struct queue_floor){job->runs[i].files.queue_id, job->runs[i].next};
        entry_run_free(&job->runs[i]);
    }
    job->found(job->arg, floors, job->count, job->ok ? NULL : &job->err);
    free(floors);
    free(job->runs);
    free(job->folder);
    free(job);
}

static void plan_runs(struct oldest_job *job, const struct stored_topic *topic)
{
    const struct queue *queue;
    size_t count = 0;
    SLIST_FOREACH (queue, &topic->queues, topic_link)
        count++;
    job->folder = text_duplicate(topic->folder);
    job->runs = allocate_zeroed(count + 1, sizeof *job->runs);
    SLIST_FOREACH (queue, &topic->queues, topic_link)
        job->runs[job->count++] = entry_run_of(job->queues, queue, job->folder,
                                               queue_local_min(queue), queue->extent.next);
}

void queues_find_oldest(struct queues *queues, struct bytes topic, uint64_t bytes,
                        floors_callback found, void *arg)
{
    struct oldest_job *job = NEW(struct oldest_job);
    *job = (struct oldest_job){.queues = queues, .bytes = bytes, .found = found, .arg = arg};
    const struct stored_topic *stored = table_get(&queues->topics, topic);
    if (stored)
        plan_runs(job, stored);
    queues_run_measuring(queues, find_oldest, finish_finding, job);
}
