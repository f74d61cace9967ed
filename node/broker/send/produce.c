#include "node/broker/send/produce.h"

#include "common/memory.h"
#include "node/broker/send/duplicates.h"
#include "node/broker/send/forwarded.h"
#include "node/broker/send/receipt.h"
#include "node/broker/traffic/traffic.h"
#include "node/requests.h"
#include "store/read.h"
#include "store/replicate.h"

/* What a retry's record may need in a segment beyond its message's. Tiny segments give less. */
#define RETRY_ROOM_BYTES 2048
#define RETRY_ROOM_SHARE 8

struct produce {
    const struct metadata *metadata;
    const struct store_settings *store_settings;
    struct {
        send_rewriter rewrite;
        void *module;
    } rewriters[SEND_TRAIT_COUNT];
    struct duplicates *duplicates;
    struct forwarded *forwarded;
    undecided_check is_undecided;
    struct send send;
    uint32_t next_queue;
};

static const char *const trait_names[SEND_TRAIT_COUNT] = {
    [SEND_RETRY] = "retried",
    [SEND_TRANSACTION] = "transactional",
    [SEND_DEFERRED] = "delayed",
};

/* Describes the topic that this send would create. */
static bool plan_topic(const struct produce *produce, const struct send *send, struct topic *topic,
                       struct refusal *refusal)
{
    const struct metadata *metadata = produce->metadata;
    *topic = (struct topic){.name = send->topic,
                            .read_queues = 1,
                            .write_queues = 1,
                            .permission = PERM_READ | PERM_WRITE};
    if (send->traits & 1u << SEND_RETRY)
        return true;
    const struct topic *template = topics_find(metadata->topics, send->template_topic);
    bool closed = bytes_equal(send->template_topic, BYTES("TBW102")) &&
                  !metadata->settings->auto_create_topics;
    if (!template || closed || !(template->permission & PERM_INHERIT))
        return topics_need(metadata->topics, send->topic, refusal) != NULL;
    topic->write_queues = MAX_OF(1, MIN_OF(send->template_queues, template->write_queues));
    topic->read_queues = topic->write_queues;
    topic->permission = template->permission & ~PERM_INHERIT;
    topic->multi_tag = template->multi_tag;
    return true;
}

static bool choose_queue(struct produce *produce, struct send *send, const struct topic *topic,
                         struct refusal *refusal)
{
    if (!(topic->permission & PERM_WRITE) || topic->write_queues == 0)
        return refuse(refusal, RES_NO_PERMISSION, "no permission: topic %.*s is not writable",
                      BYTES_ARG(send->topic));
    if (send->queue_id >= MAX_OF(topic->read_queues, topic->write_queues))
        return refuse(refusal, RES_INVALID_PARAMETER,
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

static bool rewrite(const struct produce *produce, struct send *send, struct refusal *refusal)
{
    for (unsigned trait = 0; send->traits && trait < SEND_TRAIT_COUNT; trait++) {
        if (!(send->traits & 1u << trait))
            continue;
        if (!produce->rewriters[trait].rewrite)
            return refuse(refusal, RES_MESSAGE_ILLEGAL, "%s messages are not supported",
                          trait_names[trait]);
        if (!produce->rewriters[trait].rewrite(produce->rewriters[trait].module, send, refusal) ||
            !check_properties_size(send->records[0].properties, refusal))
            return false;
    }
    return true;
}

static bool append(const struct produce *produce, struct send *send, struct refusal *refusal)
{
    if (send->forward_id.relay)
        return forwarded_append(produce->forwarded, send, refusal);
    return journal_append(produce->metadata->journal, send->records, send->count, refusal);
}

static bool was_forwarded_before(const struct produce *produce, struct send *send)
{
    return send->forward_id.relay && forwarded_recall(produce->forwarded, send);
}

/* The original may not be replicated yet. Append an empty marker and wait for that: once the marker
 * is confirmed, so is everything before it, and SEND_OK is safe. */
static bool append_marker(const struct produce *produce, struct refusal *refusal)
{
    return journal_append_own(produce->metadata->journal, BYTES("rmq_sys_gantry_duplicates"),
                              NO_BYTES, refusal);
}

bool produce_append(const struct produce *produce, struct send *send, struct refusal *refusal)
{
    if (was_forwarded_before(produce, send))
        return append_marker(produce, refusal);
    return check_properties_size(send->records[0].properties, refusal) &&
           rewrite(produce, send, refusal) && append(produce, send, refusal);
}

/* A half that has had its decision can take no other. Answering with it would lose the message of
 * an application that rolls back and tries again. */
static bool is_repeat(struct produce *produce, struct send *send, const struct topic *topic)
{
    int32_t queue_id = send->queue_id;
    if (!duplicates_recall(produce->duplicates, topic, send))
        return false;
    if (!(send->traits & 1u << SEND_TRANSACTION) ||
        produce->is_undecided(produce->rewriters[SEND_TRANSACTION].module, send->records))
        return true;
    send->queue_id = queue_id;
    return false;
}

static bool store_once(struct produce *produce, struct send *send, const struct topic *topic,
                       struct refusal *refusal)
{
    if (is_repeat(produce, send, topic))
        return append_marker(produce, refusal);
    if (!produce_append(produce, send, refusal))
        return false;
    duplicates_remember(produce->duplicates, topic, send);
    return true;
}

static bool check_room_for_retry(const struct produce *produce, const struct send *send,
                                 struct refusal *refusal)
{
    uint64_t segment_bytes = store_segment_bytes(produce->metadata->journal->store);
    uint64_t max_bytes = segment_bytes - MIN_OF(RETRY_ROOM_BYTES, segment_bytes / RETRY_ROOM_SHARE);
    /* With segments of any usual size, this one comparison decides. */
    if (send->request->frame.body.size + 2 * (size_t)PROPERTIES_MAX_BYTES < max_bytes ||
        send->traits & 1u << SEND_RETRY)
        return true;
    for (size_t i = 0; i < send->count; i++) {
        size_t size = record_encoded_size(&send->records[i]);
        if (size > max_bytes)
            return refuse(refusal, RES_MESSAGE_ILLEGAL,
                          "%zu bytes do not fit in a commitlog segment with room for their retry: "
                          "mappedFileSizeCommitLog allows %llu",
                          size, (unsigned long long)max_bytes);
    }
    return true;
}

static bool store_send(struct produce *produce, struct send *send, struct refusal *refusal)
{
    const struct metadata *metadata = produce->metadata;
    if (was_forwarded_before(produce, send))
        return append_marker(produce, refusal);
    if (!check_room_for_retry(produce, send, refusal))
        return false;
    if (!(metadata->settings->permission & PERM_WRITE))
        return refuse(refusal, RES_NO_PERMISSION,
                      "no permission: this node's brokerPermission forbids writing");
    if (topic_is_closed(send->topic))
        return refuse(refusal, RES_NO_PERMISSION, "no permission: topic %.*s is the broker's own",
                      BYTES_ARG(send->topic));
    if (!journal_admits_sends(metadata->journal, refusal))
        return false;

    store_prefetch_topic(metadata->journal->store, send->topic);
    traffic_prefetch_in(metadata->traffic, send->topic);
    struct topic planned;
    const struct topic *topic = topics_find(metadata->topics, send->topic);
    if (!topic && !plan_topic(produce, send, &planned, refusal))
        return false;
    if (!choose_queue(produce, send, topic ? topic : &planned, refusal))
        return false;
    if (topic && topic->duplicate_window_ms)
        return store_once(produce, send, topic, refusal);
    return rewrite(produce, send, refusal) &&
           (topic || topics_put(metadata->topics, &planned, refusal)) &&
           append(produce, send, refusal);
}

static void handle_send(void *module, struct request *request)
{
    struct produce *produce = module;
    const struct metadata *metadata = produce->metadata;
    struct send_limits limits = {metadata->settings,
                                 (size_t)produce->store_settings->max_message_bytes};
    struct refusal refusal;
    struct send *send = &produce->send;
    int64_t began_ns = traffic_send_begins(metadata->traffic);
    if (send_read(send, request, limits, &refusal) && store_send(produce, send, &refusal)) {
        traffic_note_in(metadata->traffic, send->topic, send->records, send->count);
        receipt_send(metadata, send, began_ns);
    } else {
        traffic_send_ends(metadata->traffic, request->frame.code, refusal.code, began_ns);
        reply_refusal(request, &refusal);
    }
}

static const struct request_type requests[] = {
    {REQ_SEND_MESSAGE, "send", NEEDS_PUB, REQUEST_WRITES, handle_send},
    {REQ_SEND_MESSAGE_V2, "send", NEEDS_PUB, REQUEST_WRITES, handle_send},
    {REQ_SEND_BATCH_MESSAGE, "send batch", NEEDS_PUB, REQUEST_WRITES, handle_send},
    {0},
};

struct produce *produce_new(const struct metadata *metadata,
                            const struct store_settings *store_settings, struct server *server)
{
    struct produce *produce = NEW(struct produce);
    produce->metadata = metadata;
    produce->store_settings = store_settings;
    produce->duplicates = duplicates_new(metadata);
    produce->forwarded = forwarded_new(metadata->journal);
    server_add_handlers(server, requests, produce);
    return produce;
}

void produce_free(struct produce *produce)
{
    duplicates_free(produce->duplicates);
    forwarded_free(produce->forwarded);
    send_free(&produce->send);
    free(produce);
}

void produce_set_rewriter(struct produce *produce, enum send_trait trait, send_rewriter rewriter,
                          void *module)
{
    produce->rewriters[trait].rewrite = rewriter;
    produce->rewriters[trait].module = module;
}

void produce_set_undecided_check(struct produce *produce, undecided_check is_undecided)
{
    produce->is_undecided = is_undecided;
}
