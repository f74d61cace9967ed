#include "node/broker/retry/retries.h"

#include "common/memory.h"
#include "node/broker/state/record_lookup.h"
#include "store/properties.h"

/* The first retry waits for delay level 3, and each later one for the next level. */
#define FIRST_RETRY_LEVEL 3
#define BURY (-1)
/* Without the properties that the broker adds. */
#define BURY_BARE (-2)

struct retries {
    struct retry_sources uses;
    uint32_t next_queue;
    uint8_t topic[RETRY_TOPIC_MAX_BYTES];
    struct new_route *new_route; /* Of that topic. */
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
    struct topics *topics = retries->uses.metadata->topics;
    struct bytes origin = record->topic;
    record->topic = group_topic(prefix, group, retries->topic);
    bool is_new = !topics_find(topics, record->topic);
    if (!topics_ensure(topics, record->topic, queues, refusal))
        return false;
    if (is_new)
        new_routes_add(retries->uses.new_routes, record->topic);
    retries->new_route = new_routes_find(retries->uses.new_routes, record->topic);
    if (!topics_keep_copies(topics, record->topic, origin, refusal))
        return false;
    const struct topic *topic = topics_find(topics, record->topic);
    if (!(topic->permission & PERM_WRITE) || topic->write_queues == 0)
        return refuse(refusal, REASON_FORBIDDEN, "no permission: topic %.*s is not writable",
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
                        .records = &copy,
                        .count = 1};
    if (forwarded_recall(retries->uses.forwarded, &send))
        return forwarded_append_marker(retries->uses.forwarded, refusal);
    return check_properties_size(copy.properties, refusal) &&
           (level <= 0 || delay_park(retries->uses.delay, &send, refusal)) &&
           forwarded_append(retries->uses.forwarded, &send, refusal);
}

/* A send leaves room for both copies, but Apache's broker and our earlier releases left none. */
static bool was_too_large(const struct refusal *refusal)
{
    return refusal->reason == REASON_MESSAGE_TOO_LARGE ||
           refusal->reason == REASON_PROPERTIES_TOO_LARGE;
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

struct send_back {
    struct retries *retries;
    struct caller caller;
    struct failed_message asked;
    done_callback done;
    void *arg;
    struct new_route *new_route;
};

static bool retry_or_bury(const struct send_back *back, const struct record *failed,
                          struct refusal *refusal)
{
    struct retries *retries = back->retries;
    const struct metadata *metadata = retries->uses.metadata;
    struct bytes name = back->asked.group;
    const struct group *group = groups_need(metadata->groups, name, refusal);
    if (!group)
        return false;
    if (!(retries->uses.settings->permission & PERM_WRITE))
        return refuse(refusal, REASON_FORBIDDEN,
                      "no permission: this node's brokerPermission forbids writing");
    if (topic_is_closed(failed->topic))
        return refuse(refusal, REASON_FORBIDDEN, "no permission: that record is the broker's own");
    if (group->retry_queues == 0 ||
        message_is_deleted(retries->uses.journal->store, metadata, failed))
        return true;

    struct failure failure = {name, failed, back->caller.forward_id};
    int64_t level = back->asked.delay_level;
    int64_t max_retries = back->asked.max_retries;
    if (level < 0 ||
        failed->reconsume_times >= (max_retries >= 0 ? max_retries : group->max_retries))
        return bury(retries, failure, refusal);
    if (level == 0)
        level = FIRST_RETRY_LEVEL + (int64_t)MAX_OF(failed->reconsume_times, 0);
    return append_copy(retries, failure, group->retry_queues, MIN_OF(level, INT32_MAX), refusal) ||
           (was_too_large(refusal) && bury(retries, failure, refusal));
}

static void answer_send_back(void *arg)
{
    struct send_back *back = arg;
    back->done(back->arg, NULL);
    free(back);
}

static void copy_applied(void *arg, const struct refusal *doubt)
{
    struct send_back *back = arg;
    if (doubt)
        back->done(back->arg, doubt);
    new_route_when_known(back->new_route, doubt ? free : answer_send_back, back);
}

static void send_back_found(void *arg, const struct record *failed, struct slice *slice,
                            const struct refusal *unread)
{
    struct send_back *back = arg;
    const struct retry_sources *uses = &back->retries->uses;
    if (unread) {
        back->done(back->arg, unread);
        free(back);
        return;
    }
    struct refusal refusal;
    back->retries->new_route = NULL;
    bool ok = authorize_topic(uses->access, &back->caller, failed->topic, RIGHT_SUB, &refusal) &&
              retry_or_bury(back, failed, &refusal);
    if (ok)
        traffic_note_sent_back(uses->traffic, back->asked.group, failed);
    slice_release(slice);
    back->new_route = back->retries->new_route;
    if (ok && back->new_route) {
        new_route_pin(back->new_route);
        journal_when_applied(uses->journal, copy_applied, back);
    } else {
        journal_finish(uses->journal, ok, &refusal, back->done, back->arg);
        free(back);
    }
}

void retries_send_back(struct retries *retries, const struct caller *caller,
                       const struct failed_message *failed, done_callback done, void *arg)
{
    struct send_back *back = NEW(struct send_back);
    *back = (struct send_back){retries, *caller, *failed, done, arg};
    record_look_up(retries->uses.journal->store, failed->offset, send_back_found, back);
}

/* A client sends to the retry topic itself when a send-back fails, and an ordered consumer does
 * when it gives a message up, which a retry would then deliver out of order. */
bool retries_redirect_send(struct retries *retries, struct send *send, struct refusal *refusal)
{
    struct record *record = &send->records[0];
    struct bytes name = bytes_after(send->topic, sizeof RETRY_PREFIX - 1);
    const struct group *group = groups_need(retries->uses.metadata->groups, name, refusal);
    if (!group ||
        !topics_keep_copies(retries->uses.metadata->topics, send->topic,
                            properties_get(record->properties, BYTES("RETRY_TOPIC")), refusal))
        return false;
    int64_t max_retries = send->max_reconsumes >= 0 ? send->max_reconsumes : group->max_retries;
    if (send->is_resent ||
        (record->reconsume_times <= max_retries && !locks_any_held(retries->uses.locks, name)))
        return true;

    retries->properties.size = 0;
    properties_copy_without(&retries->properties, record->properties, spent_properties);
    record->properties = buffer_bytes(&retries->properties);
    record->sys_flag &= ~SYS_TRANSACTION_MASK;
    send->traits = SEND_RETRY;
    return address(retries, DEAD_LETTER_PREFIX, name, 1, record, refusal);
}

struct retries *retries_new(const struct retry_sources *sources)
{
    struct retries *retries = NEW(struct retries);
    retries->uses = *sources;
    return retries;
}

void retries_free(struct retries *retries)
{
    buffer_free(&retries->properties);
    free(retries);
}
