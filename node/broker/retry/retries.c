#include "node/broker/retry/retries.h"

#include "common/memory.h"
#include "node/broker/access/claims.h"
#include "node/requests.h"
#include "store/properties.h"

/* The first retry waits for delay level 3, and each later one for the next level. */
#define FIRST_RETRY_LEVEL 3
#define BURY (-1)
/* Without the properties that the broker adds. */
#define BURY_BARE (-2)

struct retries {
    const struct metadata *metadata;
    const struct produce *produce;
    const struct locks *locks;
    uint32_t next_queue;
    uint8_t topic[RETRY_TOPIC_MAX_BYTES];
    struct buffer properties;
};

/* How the message once came to be delivered, which must not act on its copy. */
static const char *const spent_properties[] = {"DELAY",
                                               "REAL_TOPIC",
                                               "REAL_QID",
                                               "TRAN_MSG",
                                               "TIMER_DELAY_SEC",
                                               "TIMER_DELAY_MS",
                                               "TIMER_DELIVER_MS",
                                               "TIMER_OUT_MS",
                                               "TIMER_ENQUEUE_MS",
                                               "TIMER_DEQUEUE_MS",
                                               "TIMER_ROLL_TIMES",
                                               "__CRC32#",
                                               NULL};

/* Points the record at one of the group's own topics, which it creates if need be. */
static bool address(struct retries *retries, const char *prefix, struct bytes group, int32_t queues,
                    struct record *record, struct refusal *refusal)
{
    struct topics *topics = retries->metadata->topics;
    record->topic = group_topic(prefix, group, retries->topic);
    if (!topics_ensure(topics, record->topic, queues, refusal))
        return false;
    const struct topic *topic = topics_find(topics, record->topic);
    if (!(topic->permission & PERM_WRITE) || topic->write_queues == 0)
        return refuse(refusal, RES_NO_PERMISSION, "no permission: topic %.*s is not writable",
                      BYTES_ARG(record->topic));
    record->queue_id =
        (int32_t)(retries->next_queue++ % (uint32_t)MIN_OF(queues, topic->write_queues));
    return true;
}

/* A message that an application sent on to another topic still names where it once failed. */
static void add_origin(struct buffer *properties, const struct record *failed)
{
    bool has_failed_before = bytes_start_with(failed->topic, BYTES(RETRY_PREFIX)) ||
                             bytes_start_with(failed->topic, BYTES(DEAD_LETTER_PREFIX));
    struct bytes topic = NO_BYTES;
    struct bytes id = NO_BYTES;
    char room[MESSAGE_ID_MAX_BYTES];
    if (has_failed_before) {
        topic = properties_get(failed->properties, BYTES("RETRY_TOPIC"));
        id = properties_get(failed->properties, BYTES("ORIGIN_MESSAGE_ID"));
    }
    if (!id.size)
        id = (struct bytes){(uint8_t *)room,
                            record_message_id(&failed->store_host, failed->offset, room)};
    properties_add(properties, BYTES("RETRY_TOPIC"), topic.size ? topic : failed->topic);
    properties_add(properties, BYTES("ORIGIN_MESSAGE_ID"), id);
}

static struct record copy_of(struct retries *retries, const struct record *failed, int64_t level)
{
    static const char *const origin[] = {"RETRY_TOPIC", "ORIGIN_MESSAGE_ID", NULL};
    static const char *const brokers_own[] = {"CLUSTER", "MSG_REGION", "TRACE_ON", NULL};
    struct buffer unspent = {0};
    struct buffer *properties = &retries->properties;
    properties->size = 0;
    properties_copy_without(&unspent, failed->properties, spent_properties);
    properties_copy_without(properties, buffer_bytes(&unspent),
                            level == BURY_BARE ? brokers_own : origin);
    buffer_free(&unspent);
    if (level != BURY_BARE) {
        add_origin(properties, failed);
        properties_add_int(properties, BYTES("DELAY"), MAX_OF(level, 0));
    }

    struct record copy = *failed;
    copy.properties = buffer_bytes(properties);
    copy.sys_flag &= ~SYS_TRANSACTION_MASK;
    copy.prepared_offset = 0;
    copy.reconsume_times += copy.reconsume_times < INT32_MAX;
    return copy;
}

struct failure {
    struct bytes group;
    const struct record *record;
    struct forward_id forward_id;
};

static bool append_copy(struct retries *retries, struct failure failure, int32_t queues,
                        int64_t level, struct refusal *refusal)
{
    struct record copy = copy_of(retries, failure.record, level);
    if (!address(retries, level < 0 ? DEAD_LETTER_PREFIX : RETRY_PREFIX, failure.group, queues,
                 &copy, refusal))
        return false;
    struct send send = {.topic = copy.topic,
                        .queue_id = copy.queue_id,
                        .forward_id = failure.forward_id,
                        .traits = level <= 0 ? 0 : 1u << SEND_DEFERRED,
                        .records = &copy,
                        .count = 1};
    return produce_append(retries->produce, &send, refusal);
}

/* A send leaves room for both copies, but Apache's broker and our earlier releases left none. */
static bool was_too_large(const struct refusal *refusal)
{
    return refusal->code == RES_MESSAGE_ILLEGAL;
}

static bool bury(struct retries *retries, struct failure failure, struct refusal *refusal)
{
    return append_copy(retries, failure, 1, BURY, refusal) ||
           (was_too_large(refusal) && append_copy(retries, failure, 1, BURY_BARE, refusal));
}

bool retries_bury(struct retries *retries, struct bytes group, const struct record *failed,
                  struct refusal *refusal)
{
    return bury(retries, (struct failure){.group = group, .record = failed}, refusal);
}

bool retries_deliver_now(struct retries *retries, struct bytes group, const struct record *failed,
                         struct refusal *refusal)
{
    struct failure failure = {.group = group, .record = failed};
    return append_copy(retries, failure, 1, 0, refusal) ||
           (was_too_large(refusal) && bury(retries, failure, refusal));
}

static bool send_back(struct retries *retries, const struct frame *frame,
                      const struct record *failed, struct refusal *refusal)
{
    const struct metadata *metadata = retries->metadata;
    struct bytes name = frame_field(frame, "group");
    const struct group *group = groups_need(metadata->groups, name, refusal);
    if (!group)
        return false;
    if (!(metadata->settings->permission & PERM_WRITE))
        return refuse(refusal, RES_NO_PERMISSION,
                      "no permission: this node's brokerPermission forbids writing");
    if (topic_is_closed(failed->topic))
        return refuse(refusal, RES_NO_PERMISSION, "no permission: that record is the broker's own");
    if (group->retry_queues == 0 || deletions_cover(metadata->deletions, failed))
        return true;

    struct failure failure = {name, failed, parse_forward_id(frame_field(frame, FORWARD_ID))};
    int64_t level = frame_int(frame, "delayLevel", 0);
    int64_t max_retries = frame_int(frame, "maxReconsumeTimes", -1);
    if (level < 0 ||
        failed->reconsume_times >= (max_retries >= 0 ? max_retries : group->max_retries))
        return bury(retries, failure, refusal);
    if (level == 0)
        level = FIRST_RETRY_LEVEL + (int64_t)MAX_OF(failed->reconsume_times, 0);
    return append_copy(retries, failure, group->retry_queues, MIN_OF(level, INT32_MAX), refusal) ||
           (was_too_large(refusal) && bury(retries, failure, refusal));
}

static void handle_send_back(void *module, struct request *request)
{
    struct retries *retries = module;
    const struct journal *journal = retries->metadata->journal;
    struct field_reader reader = {&request->frame};
    int64_t offset = need_int(&reader, "offset", 0, INT64_MAX);
    struct record failed;
    struct slice slice;
    struct refusal refusal;
    if (reply_if_bad_fields(request, &reader) ||
        !need_record(journal->store, request, (uint64_t)offset, &failed, &slice))
        return;
    if (need_topic_right(journal, request, failed.topic, RIGHT_SUB, &refusal) &&
        send_back(retries, &request->frame, &failed, &refusal))
        journal_reply_when_applied(journal, request);
    else
        reply_refusal(request, &refusal);
    slice_release(&slice);
}

/* A client sends to the retry topic itself when a send-back fails, and an ordered consumer does
 * when it gives a message up, which a retry would then deliver out of order. */
static bool rewrite_retry(void *module, struct send *send, struct refusal *refusal)
{
    struct retries *retries = module;
    struct record *record = &send->records[0];
    struct bytes name = bytes_after(send->topic, sizeof RETRY_PREFIX - 1);
    const struct group *group = groups_need(retries->metadata->groups, name, refusal);
    if (!group)
        return false;
    int64_t max_retries = send->max_reconsumes >= 0 ? send->max_reconsumes : group->max_retries;
    if (frame_bool(&send->request->frame, RESENT_FIELD, false) ||
        (record->reconsume_times <= max_retries && !locks_any_held(retries->locks, name)))
        return true;

    retries->properties.size = 0;
    properties_copy_without(&retries->properties, record->properties, spent_properties);
    record->properties = buffer_bytes(&retries->properties);
    record->sys_flag &= ~SYS_TRANSACTION_MASK;
    send->traits = 1u << SEND_RETRY;
    return address(retries, DEAD_LETTER_PREFIX, name, 1, record, refusal);
}

static const struct request_type requests[] = {
    {REQ_CONSUMER_SEND_MSG_BACK, "send back", NEEDS_SUB, REQUEST_WRITES, handle_send_back},
    {0},
};

struct retries *retries_new(const struct metadata *metadata, struct produce *produce,
                            const struct locks *locks, struct server *server)
{
    struct retries *retries = NEW(struct retries);
    retries->metadata = metadata;
    retries->produce = produce;
    retries->locks = locks;
    produce_set_rewriter(produce, SEND_RETRY, rewrite_retry, retries);
    server_add_handlers(server, requests, retries);
    return retries;
}

void retries_free(struct retries *retries)
{
    buffer_free(&retries->properties);
    free(retries);
}
