#include "node/broker/produce.h"

#include "common/memory.h"
#include "node/broker/send/duplicates.h"
#include "store/read.h"
#include "store/replicate.h"

/* What a retry's record may need in a segment beyond its message's. Tiny segments give less. */
#define RETRY_ROOM_BYTES 2048
#define RETRY_ROOM_SHARE 8
#define LONG_BATCH_MESSAGES 8192

struct produce {
    struct produce_sources uses;
    struct duplicates *duplicates;
    uint32_t next_queue;
};

/* Describes the topic that this send would create. */
static bool plan_topic(const struct produce *produce, const struct send *send, struct topic *topic,
                       struct refusal *refusal)
{
    *topic = (struct topic){.name = send->topic,
                            .read_queues = 1,
                            .write_queues = 1,
                            .permission = PERM_READ | PERM_WRITE};
    if (send->traits & SEND_RETRY)
        return true;
    const struct topic *template = topics_find(produce->uses.topics, send->template_topic);
    bool closed = bytes_equal(send->template_topic, BYTES("TBW102")) &&
                  !produce->uses.settings->auto_create_topics;
    if (!template || closed || !(template->permission & PERM_INHERIT))
        return topics_need(produce->uses.topics, send->topic, refusal) != NULL;
    topic->write_queues = MAX_OF(1, MIN_OF(send->template_queues, template->write_queues));
    topic->read_queues = topic->write_queues;
    topic->permission = template->permission & ~PERM_INHERIT;
    topic->multi_tag = template->multi_tag;
    return true;
}

static bool create_topic(struct produce *produce, const struct topic *topic,
                         struct refusal *refusal)
{
    if (!topics_put(produce->uses.topics, topic, refusal))
        return false;
    new_routes_add(produce->uses.new_routes, topic->name);
    return true;
}

static bool choose_queue(struct produce *produce, struct send *send, const struct topic *topic,
                         struct refusal *refusal)
{
    bool may_write = topic->permission & PERM_WRITE || (send->is_restored && !topic->permission);
    if (!may_write || topic->write_queues == 0)
        return refuse(refusal, REASON_FORBIDDEN, "no permission: topic %.*s is not writable",
                      BYTES_ARG(send->topic));
    if (send->queue_id >= MAX_OF(topic->read_queues, topic->write_queues))
        return refuse(refusal, REASON_BAD_ARGUMENT,
                      "queueId %d is illegal: topic %.*s has %d queues to write", send->queue_id,
                      BYTES_ARG(send->topic), topic->write_queues);
    if (send->queue_id < 0)
        send->queue_id = (int32_t)(produce->next_queue++ % (uint32_t)topic->write_queues);
    for (size_t i = 0; i < send->count; i++) {
        send->records[i].queue_id = send->queue_id;
        send->records[i].sys_flag |= topic->multi_tag ? SYS_MULTI_TAGS : 0;
    }
    return true;
}

static bool check_restored_place(const struct produce *produce, const struct send *send,
                                 struct refusal *refusal)
{
    uint64_t next =
        store_next_queue_offset(produce->uses.journal->store, send->topic, send->queue_id);
    return next == send->restored_at ||
           refuse(refusal, REASON_STALE_OFFSET, "queue %d of %.*s is at offset %llu, not at %llu",
                  send->queue_id, BYTES_ARG(send->topic), (unsigned long long)next,
                  (unsigned long long)send->restored_at);
}

/* Each step may point the record at memory of its own, and clear the traits of later ones. */
static bool redirect(const struct produce *produce, struct send *send, struct refusal *refusal)
{
    const struct produce_sources *uses = &produce->uses;
    if (!send->traits)
        return true;
    if (send->traits & SEND_RETRY && !retries_redirect_send(uses->retries, send, refusal))
        return false;
    if (send->traits & SEND_TRANSACTION && !transactions_park(uses->transactions, send, refusal))
        return false;
    if (send->traits & SEND_DEFERRED && !delay_park(uses->delay, send, refusal))
        return false;
    return check_properties_size(send->records[0].properties, refusal);
}

/* A half that has had its decision can take no other. Answering with it would lose the message of
 * an application that rolls back and tries again. */
static bool is_repeat(struct produce *produce, struct send *send, const struct topic *topic)
{
    int32_t queue_id = send->queue_id;
    if (!duplicates_recall(produce->duplicates, topic, send))
        return false;
    if (!(send->traits & SEND_TRANSACTION) ||
        transactions_is_undecided(produce->uses.transactions, send->records))
        return true;
    send->queue_id = queue_id;
    return false;
}

/* Consumers' retries go on, since they belong to what the group still holds. */
static bool check_open(const struct produce *produce, const struct send *send,
                       struct refusal *refusal)
{
    const struct node_settings *settings = produce->uses.settings;
    return settings->drain != DRAIN_CLOSED || send->traits & SEND_RETRY ||
           refuse(refusal, REASON_NOT_WRITABLE,
                  "%s is being drained; send to another replica group", settings->broker_name);
}

static bool store_once(struct produce *produce, struct send *send, const struct topic *topic,
                       struct refusal *refusal)
{
    if (is_repeat(produce, send, topic))
        return forwarded_append_marker(produce->uses.forwarded, refusal);
    if (!check_open(produce, send, refusal) || !redirect(produce, send, refusal) ||
        !forwarded_append(produce->uses.forwarded, send, refusal))
        return false;
    duplicates_remember(produce->duplicates, topic, send);
    return true;
}

static bool check_room_for_retry(const struct produce *produce, const struct send *send,
                                 struct refusal *refusal)
{
    uint64_t segment_bytes = store_segment_bytes(produce->uses.journal->store);
    uint64_t max_bytes = segment_bytes - MIN_OF(RETRY_ROOM_BYTES, segment_bytes / RETRY_ROOM_SHARE);
    /* With segments of any usual size, this one comparison decides. */
    if (send->body_bytes + 2 * (size_t)PROPERTIES_MAX_BYTES < max_bytes ||
        send->traits & SEND_RETRY)
        return true;
    for (size_t i = 0; i < send->count; i++) {
        size_t size = record_encoded_size(&send->records[i]);
        if (size > max_bytes)
            return refuse(refusal, REASON_MESSAGE_TOO_LARGE,
                          "%zu bytes do not fit in a commitlog segment with room for their retry: "
                          "mappedFileSizeCommitLog allows %llu",
                          size, (unsigned long long)max_bytes);
    }
    return true;
}

static bool store_send(struct produce *produce, struct send *send, struct refusal *refusal)
{
    if (forwarded_recall(produce->uses.forwarded, send))
        return forwarded_append_marker(produce->uses.forwarded, refusal);
    if (!check_room_for_retry(produce, send, refusal))
        return false;
    if (!(produce->uses.settings->permission & PERM_WRITE))
        return refuse(refusal, REASON_FORBIDDEN,
                      "no permission: this node's brokerPermission forbids writing");
    if (topic_is_closed(send->topic))
        return refuse(refusal, REASON_FORBIDDEN, "no permission: topic %.*s is the broker's own",
                      BYTES_ARG(send->topic));
    if (!journal_admits_sends(produce->uses.journal, refusal))
        return false;

    store_prefetch_topic(produce->uses.journal->store, send->topic);
    traffic_prefetch_in(produce->uses.traffic, send->topic);
    struct topic planned;
    const struct topic *topic = topics_find(produce->uses.topics, send->topic);
    if (!topic && !plan_topic(produce, send, &planned, refusal))
        return false;
    if (!choose_queue(produce, send, topic ? topic : &planned, refusal))
        return false;
    if (send->is_restored && !check_restored_place(produce, send, refusal))
        return false;
    if (topic && topic->duplicate_window_ms && !send->is_restored)
        return store_once(produce, send, topic, refusal);
    return check_open(produce, send, refusal) && redirect(produce, send, refusal) &&
           (topic || create_topic(produce, &planned, refusal)) &&
           forwarded_append(produce->uses.forwarded, send, refusal);
}

bool produce_store(struct produce *produce, struct send *send, struct refusal *refusal)
{
    if (!store_send(produce, send, refusal))
        return false;
    if (send->count >= LONG_BATCH_MESSAGES)
        store_apply_in_later_pass(produce->uses.journal->store);
    /* A retry may have become a dead letter, and a delayed message is parked elsewhere. */
    send->new_route = new_routes_find(produce->uses.new_routes, send->records[0].topic);
    if (!send->new_route && send->traits)
        send->new_route = new_routes_find(produce->uses.new_routes, send->topic);
    traffic_note_in(produce->uses.traffic, send->topic, send->records, send->count);
    return true;
}

struct produce *produce_new(const struct produce_sources *sources)
{
    struct produce *produce = NEW(struct produce);
    produce->uses = *sources;
    produce->duplicates = duplicates_new(sources->journal, sources->settings, sources->topics);
    return produce;
}

void produce_free(struct produce *produce)
{
    duplicates_free(produce->duplicates);
    free(produce);
}
