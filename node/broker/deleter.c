/* A small deletion is appended whole, at once. A large one goes on each time its last step has been
 * applied, and meanwhile its topic or group is closed to consumers. */
#include "node/broker/deleter.h"

#include "common/memory.h"

#define RETRY_MS 1000
#define KEYS_A_STEP 4096

struct deleter {
    const struct journal *journal;
    const struct metadata *metadata;
    struct progress *progress;
    struct timer *retry_timer;
    LIST_HEAD(, deletion_job) jobs;
};

struct deletion_job {
    struct deleter *deleter;
    enum deleted_kind kind;
    struct bytes name;
    struct bytes topic; /* What is left to delete first: the topic, or a group's retry topic. */
    struct progress_sweep sweep;
    bool is_overtaken; /* Another job has done that part, and the name may be in use again. */
    done_callback done;
    void *arg;
    LIST_ENTRY(deletion_job) link;
    uint8_t name_room[RETRY_TOPIC_MAX_BYTES];
    uint8_t topic_room[RETRY_TOPIC_MAX_BYTES];
};

static void close_names(struct deleter *deleter, const struct deletion_job *job, bool is_closed)
{
    uint8_t room[RETRY_TOPIC_MAX_BYTES];
    struct deletions *deletions = deleter->metadata->deletions;
    deletions_close(deletions, job->kind, job->name, is_closed);
    if (job->kind == DELETED_GROUP)
        deletions_close(deletions, DELETED_TOPIC, group_topic(RETRY_PREFIX, job->name, room),
                        is_closed);
}

static void end_job(struct deletion_job *job, const struct refusal *refusal)
{
    struct deleter *deleter = job->deleter;
    LIST_REMOVE(job, link);
    close_names(deleter, job, false);
    const struct deletion_job *other;
    LIST_FOREACH (other, &deleter->jobs, link) /* One may be for the same name. */
        close_names(deleter, other, true);
    if (job->done)
        shared_finish(deleter->metadata->shared, !refusal, refusal, job->done, job->arg);
    buffer_free(&job->sweep.walk.next);
    free(job);
}

static bool remove_topic(struct deletion_job *job, struct refusal *refusal)
{
    const struct metadata *metadata = job->deleter->metadata;
    return topics_remove(metadata->topics, job->topic, refusal) &&
           deletions_finish(metadata->deletions, DELETED_TOPIC, job->topic, refusal);
}

static bool remove_group(struct deletion_job *job, struct refusal *refusal)
{
    const struct metadata *metadata = job->deleter->metadata;
    return shared_groups_remove(metadata->shared_groups, job->name, refusal) &&
           deletions_finish(metadata->deletions, DELETED_GROUP, job->name, refusal);
}

static bool has_same_target(const struct deletion_job *a, const struct deletion_job *b)
{
    if (a->topic.data || b->topic.data)
        return bytes_equal(a->topic, b->topic);
    return bytes_equal(a->name, b->name);
}

static bool remove_target(struct deletion_job *job, struct refusal *refusal)
{
    if (!(job->topic.data ? remove_topic(job, refusal) : remove_group(job, refusal)))
        return false;
    struct deletion_job *other;
    LIST_FOREACH (other, &job->deleter->jobs, link)
        other->is_overtaken |= has_same_target(job, other);
    return true;
}

/* False if it was refused. */
static bool take_step(struct deletion_job *job, bool *is_over, struct refusal *refusal)
{
    struct progress *progress = job->deleter->progress;
    for (size_t budget = KEYS_A_STEP; !*is_over;) {
        job->sweep.walk.topic = job->topic;
        job->sweep.walk.group = job->topic.data ? NO_BYTES : job->name;
        if (!job->is_overtaken) {
            bool is_forgotten = progress_forget(progress, &job->sweep, &budget);
            if (!progress_flush(progress, refusal))
                return false;
            if (!is_forgotten)
                return true;
            if (!remove_target(job, refusal))
                return false;
        }
        *is_over = job->kind == DELETED_TOPIC || !job->topic.data;
        job->topic = NO_BYTES;
        job->is_overtaken = false;
        job->sweep.maps_done = job->sweep.walk.next.size = 0;
    }
    return true;
}

static void go_on(void *arg, const struct refusal *in_doubt)
{
    struct deletion_job *job = arg;
    struct refusal refusal;
    bool is_over = false;
    if (in_doubt)
        end_job(job, in_doubt);
    else if (!journal_admits(job->deleter->journal, &refusal) ||
             !take_step(job, &is_over, &refusal))
        end_job(job, &refusal);
    else if (is_over)
        end_job(job, NULL);
    else
        journal_when_applied(job->deleter->journal, go_on, job);
}

static bool begin(struct deletion_job *job, struct refusal *refusal)
{
    const struct metadata *metadata = job->deleter->metadata;
    job->topic = job->name;
    if (!journal_admits(job->deleter->journal, refusal) ||
        !deletions_begin(metadata->deletions, job->kind, job->name, refusal))
        return false;
    if (job->kind == DELETED_TOPIC)
        return true;
    job->topic = group_topic(RETRY_PREFIX, job->name, job->topic_room);
    if (topics_find(metadata->topics, job->topic))
        return deletions_begin(metadata->deletions, DELETED_TOPIC, job->topic, refusal);
    job->topic = NO_BYTES;
    return true;
}

void deleter_delete(struct deleter *deleter, enum deleted_kind kind, struct bytes name,
                    done_callback done, void *arg)
{
    struct deletion_job *job = NEW(struct deletion_job);
    *job =
        (struct deletion_job){deleter, kind, {job->name_room, name.size}, .done = done, .arg = arg};
    INVARIANT(name.size <= sizeof job->name_room);
    memcpy(job->name_room, name.data, name.size);
    LIST_INSERT_HEAD(&deleter->jobs, job, link);
    close_names(deleter, job, true);
    struct refusal refusal;
    go_on(job, begin(job, &refusal) ? NULL : &refusal);
}

static bool is_under_way(const struct deleter *deleter, enum deleted_kind kind, struct bytes name)
{
    const struct deletion_job *job;
    LIST_FOREACH (job, &deleter->jobs, link)
        if ((job->kind == kind && bytes_equal(job->name, name)) ||
            (kind == DELETED_TOPIC && bytes_equal(job->topic, name)))
            return true;
    return false;
}

/* Runs as soon as this node may append, so that no client meets half of a topic. */
static void finish_begun(void *arg)
{
    struct deleter *deleter = arg;
    uint8_t room[RETRY_TOPIC_MAX_BYTES];
    enum deleted_kind kind;
    struct bytes name;
    struct refusal refusal;
    struct table tried = {0};
    while (journal_admits(deleter->journal, &refusal) &&
           deletions_find_unfinished(deleter->metadata->deletions, &tried, &kind, &name, room))
        if (!is_under_way(deleter, kind, name))
            deleter_delete(deleter, kind, name, NULL, NULL);
    table_clear(&tried, NULL);
}

static const struct leader_calls leader_calls = {.resume = finish_begun};

struct deleter *deleter_new(const struct journal *journal, const struct metadata *metadata,
                            struct progress *progress)
{
    struct deleter *deleter = NEW(struct deleter);
    deleter->journal = journal;
    deleter->metadata = metadata;
    deleter->progress = progress;
    deleter->retry_timer = timer_new(journal->loop, finish_begun, deleter);
    timer_every(deleter->retry_timer, RETRY_MS);
    leader_watch_add(journal->leader_watch, &leader_calls, deleter);
    return deleter;
}

void deleter_free(struct deleter *deleter)
{
    timer_free(deleter->retry_timer);
    free(deleter);
}
