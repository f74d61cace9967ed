#include "node/broker/consume/added_queues.h"

#include "common/memory.h"
#include "store/read.h"

#define KEYS_A_STEP 4096

struct added_queues {
    const struct journal *journal;
    const struct node_settings *settings;
    const struct metadata *metadata;
    /* A step that appends nothing waits for nothing, so only a timer lets the pass end. */
    struct timer *timer;
    STAILQ_HEAD(, start_job) ready;
    bool is_stopped;
};

/* It goes over the topics twice: to count the missing offsets, and to write them. */
struct start_job {
    struct added_queues *added;
    const struct topic *topics;
    size_t count;
    done_callback done;
    void *arg;

    bool is_writing;
    int64_t missing;
    size_t topics_done;
    struct position_walk walk;
    struct buffer group; /* The reader whose turn it is, or empty. */
    int32_t queue_id;
    STAILQ_ENTRY(start_job) link;
};

/* A new topic has no readers, so none of its queues counts as added. */
static int32_t first_added(const struct metadata *metadata, const struct topic *topic)
{
    const struct topic *old = topics_find(metadata->topics, topic->name);
    return old ? old->read_queues : topic->read_queues;
}

bool added_queues_are_among(const struct metadata *metadata, const struct topic *topics,
                            size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (first_added(metadata, &topics[i]) < topics[i].read_queues)
            return true;
    return false;
}

static void note_reader(void *arg, struct bytes key)
{
    struct start_job *job = arg;
    buffer_add(&job->group, position_of_key(key).group);
}

static void find_reader(struct start_job *job, const struct topic *topic)
{
    const struct sorted_view *offsets =
        replicated_map_view(offsets_replicated_map(job->added->metadata->offsets));
    size_t one_key = 1;
    job->walk.topic = topic->name;
    job->queue_id = first_added(job->added->metadata, topic);
    if (job->queue_id < topic->read_queues &&
        !position_walk_on(&job->walk, offsets, true, &one_key, note_reader, job))
        return;
    job->walk.next.size = 0;
    job->topics_done++;
}

/* A queue that the topic has had before may have offsets and messages still. */
static void visit_queue(struct start_job *job, const struct topic *topic)
{
    const struct metadata *metadata = job->added->metadata;
    struct position position = {topic->name, buffer_bytes(&job->group), job->queue_id++};
    struct refusal closed;
    bool is_reader = groups_find(metadata->groups, position.group) &&
                     topics_find(metadata->topics, position.topic) &&
                     deletions_check_open(metadata->deletions, position, &closed);
    bool is_missing = is_reader && offsets_get(metadata->offsets, position) == NO_OFFSET;
    job->missing += is_missing;
    if (is_missing && job->is_writing) {
        const struct queue *queue =
            store_find_queue(job->added->journal->store, position.topic, position.queue_id);
        offsets_commit(metadata->offsets, position, (int64_t)queue_min_offset(queue));
    }
    if (!is_reader || job->queue_id == topic->read_queues)
        job->group.size = 0;
}

static bool check_room(const struct start_job *job, struct refusal *refusal)
{
    int64_t used =
        (int64_t)replicated_map_count(offsets_replicated_map(job->added->metadata->offsets));
    int64_t limit = job->added->settings->max_offsets;
    return job->missing == 0 || used + job->missing <= limit ||
           refuse(
               refusal, REASON_LIMIT_REACHED,
               "the added queues need %lld consumer offsets, which would pass this group's limit "
               "of %lld; delete consumer groups or raise maxConsumerOffsets",
               (long long)job->missing, (long long)limit);
}

static bool is_over(const struct start_job *job)
{
    return job->is_writing && job->topics_done == job->count;
}

static bool take_step(struct start_job *job, struct refusal *refusal)
{
    if (!journal_admits(job->added->journal, refusal))
        return false;
    for (size_t keys = 0; keys < KEYS_A_STEP && !is_over(job); keys++) {
        if (job->topics_done == job->count) {
            if (!check_room(job, refusal))
                return false;
            job->is_writing = true;
            job->topics_done = 0;
        } else if (job->group.size) {
            visit_queue(job, &job->topics[job->topics_done]);
        } else {
            find_reader(job, &job->topics[job->topics_done]);
        }
    }
    return replicated_map_flush(offsets_replicated_map(job->added->metadata->offsets), refusal);
}

static void end_job(struct start_job *job, const struct refusal *refusal)
{
    job->done(job->arg, refusal);
    buffer_free(&job->walk.next);
    buffer_free(&job->group);
    free(job);
}

static void await_turn(void *arg, const struct refusal *failure)
{
    struct start_job *job = arg;
    struct added_queues *added = job->added;
    static const struct refusal stopping = {REASON_STOPPING, {.text = "this node is stopping"}};
    if (failure || added->is_stopped) {
        end_job(job, failure ? failure : &stopping);
        return;
    }
    STAILQ_INSERT_TAIL(&added->ready, job, link);
    timer_once(added->timer, 0);
}

static void go_on(void *arg)
{
    struct added_queues *added = arg;
    struct start_job *job = STAILQ_FIRST(&added->ready);
    STAILQ_REMOVE_HEAD(&added->ready, link);
    if (!STAILQ_EMPTY(&added->ready))
        timer_once(added->timer, 0);
    struct refusal refusal;
    bool ok = take_step(job, &refusal);
    if (ok && is_over(job))
        end_job(job, NULL);
    else
        journal_finish(added->journal, ok, &refusal, await_turn, job);
}

void added_queues_start(struct added_queues *added, const struct topic *topics, size_t count,
                        done_callback done, void *arg)
{
    struct start_job *job = NEW(struct start_job);
    *job = (struct start_job){added, topics, count, done, arg};
    /* The walk sees only what is applied, and a group's first commit may still be staged. */
    struct refusal refusal;
    bool ok = journal_admits(added->journal, &refusal) &&
              replicated_map_flush(offsets_replicated_map(added->metadata->offsets), &refusal);
    journal_finish(added->journal, ok, &refusal, await_turn, job);
}

struct added_queues *added_queues_new(const struct journal *journal,
                                      const struct node_settings *settings,
                                      const struct metadata *metadata)
{
    struct added_queues *added = NEW(struct added_queues);
    *added = (struct added_queues){journal, settings, metadata};
    added->timer = timer_new(journal->loop, go_on, added);
    STAILQ_INIT(&added->ready);
    return added;
}

void added_queues_stop(struct added_queues *added)
{
    added->is_stopped = true;
    timer_stop(added->timer);
    for (struct start_job *job; (job = STAILQ_FIRST(&added->ready));) {
        STAILQ_REMOVE_HEAD(&added->ready, link);
        await_turn(job, NULL);
    }
}

void added_queues_free(struct added_queues *added)
{
    timer_free(added->timer);
    free(added);
}
