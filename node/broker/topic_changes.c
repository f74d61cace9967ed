#include "node/broker/topic_changes.h"

#include "common/memory.h"
#include "node/broker/audited.h"
#include "node/broker/consume/added_queues.h"
#include "node/broker/keep/keeper.h"
#include "node/broker/modules.h"
#include "node/broker/quota/topic_owners.h"

bool topic_counts_as_new(const struct broker *broker, const struct caller *caller,
                         struct bytes topic)
{
    return caller->account.size && topic_would_count(broker->metadata.topics, topic);
}

static bool put_topic(struct broker *broker, const struct caller *caller, const struct topic *topic,
                      struct refusal *refusal)
{
    bool is_counted = topic_counts_as_new(broker, caller, topic->name);
    const struct topic *old = topics_find(broker->metadata.topics, topic->name);
    bool existed = old != NULL;
    struct keep_rule old_rule = existed ? old->keep : (struct keep_rule){0};
    if (!audited_put_topic(caller->audit, broker->metadata.topics, topic, refusal))
        return false;
    if (is_counted)
        topic_owners_note(broker->topic_owners, topic->name, caller->account);
    if (existed)
        keeper_note_rule(broker->keeper, topic->name, &old_rule);
    return true;
}

static void put_all(struct broker *broker, const struct caller *caller, const struct topic *topics,
                    size_t count, done_callback done, void *arg)
{
    size_t new_count = 0;
    for (size_t i = 0; i < count; i++)
        new_count += topic_counts_as_new(broker, caller, topics[i].name);
    struct refusal refusal;
    bool ok = topic_owners_check_room(broker->topic_owners, caller->account, new_count, &refusal);
    for (size_t i = 0; ok && i < count; i++)
        ok = put_topic(broker, caller, &topics[i], &refusal);
    keeper_note_changes(broker->keeper, topics, count);
    journal_finish(broker->journal, ok, &refusal, done, arg);
}

/* A change that adds queues, while it waits for their readers' offsets. */
struct waiting_change {
    struct broker *broker;
    struct caller caller;
    struct topic *topics;
    size_t count;
    uint8_t *texts; /* What the caller and the topics point to. */
    done_callback done;
    void *arg;
};

static void move_text(struct bytes *text, uint8_t **room)
{
    if (text->size == 0) {
        *text = NO_BYTES;
        return;
    }
    text->data = memcpy(*room, text->data, text->size);
    *room += text->size;
}

static void copy_topics(struct waiting_change *change, const struct topic *topics)
{
    size_t size = change->caller.account.size;
    for (size_t i = 0; i < change->count; i++)
        size += topics[i].name.size + topics[i].attributes.size;
    uint8_t *room = change->texts = allocate(size);
    change->topics = allocate_zeroed(change->count, sizeof *topics);
    move_text(&change->caller.account, &room);
    for (size_t i = 0; i < change->count; i++) {
        change->topics[i] = topics[i];
        move_text(&change->topics[i].name, &room);
        move_text(&change->topics[i].attributes, &room);
    }
}

static void readers_started(void *arg, const struct refusal *refusal)
{
    struct waiting_change *change = arg;
    if (refusal)
        change->done(change->arg, refusal);
    else
        put_all(change->broker, &change->caller, change->topics, change->count, change->done,
                change->arg);
    free(change->texts);
    free(change->topics);
    free(change);
}

void topic_changes_put(struct broker *broker, const struct caller *caller,
                       const struct topic *topics, size_t count, done_callback done, void *arg)
{
    if (!added_queues_are_among(&broker->metadata, topics, count)) {
        put_all(broker, caller, topics, count, done, arg);
        return;
    }
    struct waiting_change *change = NEW(struct waiting_change);
    *change = (struct waiting_change){broker, *caller, .count = count, .done = done, .arg = arg};
    copy_topics(change, topics);
    added_queues_start(broker->added_queues, change->topics, count, readers_started, change);
}
