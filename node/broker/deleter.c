#include "node/broker/deleter.h"

#include "common/memory.h"

#define RETRY_MS 1000

struct deleter {
    const struct journal *journal;
    const struct metadata *metadata;
    struct progress *progress;
    struct timer *retry_timer;
};

static bool delete_topic(struct deleter *deleter, struct bytes name, struct refusal *refusal)
{
    const struct metadata *metadata = deleter->metadata;
    if (!deletions_begin(metadata->deletions, DELETED_TOPIC, name, refusal))
        return false;
    progress_forget(deleter->progress, name, NO_BYTES);
    return progress_flush(deleter->progress, refusal) &&
           topics_remove(metadata->topics, name, refusal) &&
           deletions_finish(metadata->deletions, DELETED_TOPIC, name, refusal);
}

static bool delete_group(struct deleter *deleter, struct bytes name, struct refusal *refusal)
{
    const struct metadata *metadata = deleter->metadata;
    uint8_t room[RETRY_TOPIC_MAX_BYTES];
    struct bytes retries = group_topic(RETRY_PREFIX, name, room);
    if (!deletions_begin(metadata->deletions, DELETED_GROUP, name, refusal) ||
        (topics_find(metadata->topics, retries) && !delete_topic(deleter, retries, refusal)))
        return false;
    progress_forget(deleter->progress, NO_BYTES, name);
    if (!progress_flush(deleter->progress, refusal))
        return false;
    replicated_map_remove(groups_replicated_map(metadata->groups), name);
    return replicated_map_flush(groups_replicated_map(metadata->groups), refusal) &&
           deletions_finish(metadata->deletions, DELETED_GROUP, name, refusal);
}

bool deleter_delete(struct deleter *deleter, enum deleted_kind kind, struct bytes name,
                    struct refusal *refusal)
{
    if (!journal_admits(deleter->journal, refusal))
        return false;
    return kind == DELETED_TOPIC ? delete_topic(deleter, name, refusal)
                                 : delete_group(deleter, name, refusal);
}

/* Runs as soon as this node may append, so that no client meets half of a topic. */
static void finish_begun(void *arg)
{
    struct deleter *deleter = arg;
    uint8_t room[RETRY_TOPIC_MAX_BYTES];
    enum deleted_kind kind;
    struct bytes name;
    struct refusal refusal;
    while (deletions_find_unfinished(deleter->metadata->deletions, &kind, &name, room) &&
           deleter_delete(deleter, kind, name, &refusal))
        continue;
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
