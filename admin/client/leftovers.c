#include "admin/client/leftovers.h"

#include <stdio.h>

#include "admin/client/consumers.h"
#include "admin/client/queues.h"
#include "admin/client/search.h"
#include "common/memory.h"
#include "store/properties.h"

#define REVIVE_PREFIX "rmq_sys_REVIVE_LOG_"

struct leftover_count {
    struct asker asker;
    const struct group_list *cluster;
    struct group_list master; /* The group, without its slaves, which may be behind. */
    const struct name_list *abandoned;
    const struct json *offsets; /* Apache's table, once it is needed. */
    struct leftovers *left;
};

static bool is_abandoned(const struct leftover_count *count, const char *name)
{
    return count->abandoned && name_list_has(count->abandoned, name);
}

static void add_unread(struct leftovers *left, int64_t messages, const char *topic,
                       const char *reader, bool is_broadcast)
{
    left->unread += messages;
    if (messages <= left->largest_count)
        return;
    left->largest_count = messages;
    if (bytes_start_with(bytes_of(topic), BYTES(DEAD_LETTER_PREFIX)))
        snprintf(left->largest, sizeof left->largest, "the dead letters in %s", topic);
    else if (is_broadcast)
        snprintf(left->largest, sizeof left->largest,
                 "%s on %s, which broadcasts, so only its consumers know how far they are", reader,
                 topic);
    else if (reader)
        snprintf(left->largest, sizeof left->largest, "%s on %s", reader, topic);
    else
        snprintf(left->largest, sizeof left->largest, "%s, which no consumer group reads", topic);
}

/* Both lists are by queue id. Apache's lag counts what has expired, and leaves out closed queues.
 */
static bool count_reader(struct leftover_count *count, const char *topic, const char *reader,
                         const struct queue_list *bounds, struct error *err)
{
    struct queue_list lags = {0};
    bool ok = inquire_lag(count->asker, &count->master, reader, topic, &lags, err);
    bool is_broadcast = lags.count && lags.queues[0].is_broadcast;
    int64_t unread = 0;
    for (size_t i = 0; ok && i < bounds->count; i++) {
        const struct queue_state *lag = i < lags.count && !is_broadcast ? &lags.queues[i] : NULL;
        int64_t retained = bounds->queues[i].end - bounds->queues[i].first;
        int64_t unfinished = lag ? MIN_OF(lag->lag, retained) : retained;
        int64_t in_flight = lag ? MIN_OF(lag->in_flight, unfinished) : 0;
        count->left->in_flight += in_flight;
        unread += unfinished - in_flight;
    }
    add_unread(count->left, unread, topic, reader, is_broadcast);
    queue_list_free(&lags);
    return ok;
}

/* A consumer group that reads the topic only elsewhere has yet to find these queues. */
static bool count_topic(struct leftover_count *count, const char *topic,
                        const struct queue_list *bounds, struct error *err)
{
    struct name_list readers = {0};
    bool ok = inquire_consumer_groups(count->asker, count->cluster, topic, &readers, err);
    bool is_read = false;
    for (size_t i = 0; ok && i < readers.count; i++) {
        const char *reader = readers.names[i];
        if (is_built_in_group(reader) && strcmp(reader, DEAD_LETTER_MARK_GROUP) != 0)
            continue;
        is_read = true;
        ok = is_abandoned(count, reader) || count_reader(count, topic, reader, bounds, err);
    }
    if (!is_read)
        add_unread(count->left, queue_list_messages(bounds), topic, NULL, false);
    name_list_free(&readers);
    return ok;
}

/* -1 where Apache's broker has noted none. */
static int64_t noted_offset(const struct leftover_count *count, const struct queue_state *queue,
                            const char *reader)
{
    char *key = text_format("%s@%s", queue->topic, reader);
    int64_t offset = -1;
    JSON_FOREACH (member, json_field(json_field(count->offsets, "offsetTable"), key))
        if (json_int(member->key, -1) == queue->id)
            offset = json_int(member, -1);
    free(key);
    return offset;
}

/* Apache notes each pop in a queue, and then the last note that it is done with. Acknowledgements
 * may follow that for good, so only the notes count. */
static bool count_pops(struct leftover_count *count, const struct queue_state *queue,
                       struct error *err)
{
    int64_t next = noted_offset(count, queue, "CID_RMQ_SYS_REVIVE_GROUP") + 1;
    struct queue_cursor cursor = {count->master.groups, queue->topic, queue->id,
                                  MAX_OF(next, queue->first), next >= queue->end};
    int64_t notes = 0;
    bool ok = true;
    while (ok && !cursor.at_end && notes == 0) {
        struct message_list read = {0};
        ok = read_from_queue(count->asker, &cursor, SEARCH_MAX_MESSAGES, &read, err);
        for (size_t i = 0; i < read.count; i++)
            notes += bytes_equal(properties_get(read.messages[i].record.properties, BYTES("TAGS")),
                                 BYTES("ck"));
        message_list_free(&read);
    }
    count->left->in_flight += notes;
    return ok;
}

static int64_t delivered_at_level(const struct json *runtime, int32_t queue_id)
{
    char key[sizeof "scheduleMessageOffset_" + DECIMAL_MAX_BYTES];
    snprintf(key, sizeof key, "scheduleMessageOffset_%d", queue_id + 1);
    struct bytes both = json_text_field(runtime, key), first = NO_BYTES;
    int64_t offset = 0;
    return bytes_split(&both, ',', &first) && bytes_to_int(first, &offset) ? offset : 0;
}

static bool count_apache_queue(struct leftover_count *count, const struct json *runtime,
                               const struct queue_state *queue, struct error *err)
{
    if (queue->end == queue->first)
        return true;
    if (strcmp(queue->topic, SCHEDULE_TOPIC) == 0) {
        int64_t done = MAX_OF(delivered_at_level(runtime, queue->id), queue->first);
        count->left->delayed += MAX_OF(queue->end - done, 0);
        return true;
    }
    if (!count->offsets)
        count->offsets = ask_group_json(count->asker, count->master.groups,
                                        REQ_GET_ALL_CONSUMER_OFFSET, NULL, err);
    if (!count->offsets)
        return false;
    if (strcmp(queue->topic, HALF_TOPIC) != 0)
        return count_pops(count, queue, err);
    int64_t checked = MAX_OF(noted_offset(count, queue, "CID_RMQ_SYS_TRANS"), queue->first);
    count->left->undecided += MAX_OF(queue->end - checked, 0);
    return true;
}

static bool is_waiting_room(const char *topic)
{
    return strcmp(topic, SCHEDULE_TOPIC) == 0 || strcmp(topic, HALF_TOPIC) == 0 ||
           bytes_start_with(bytes_of(topic), BYTES(REVIVE_PREFIX));
}

/* runtime is NULL for a node of ours, which counts what waits by itself. */
static bool visit_topic(struct leftover_count *count, const struct json *runtime, const char *topic,
                        struct error *err)
{
    bool has_readers = !is_built_in_topic(bytes_of(topic), count->cluster) ||
                       bytes_start_with(bytes_of(topic), BYTES(RETRY_PREFIX));
    bool is_given_up = runtime && strcmp(topic, GIVEN_UP_TOPIC) == 0;
    if (is_abandoned(count, topic) ||
        !(has_readers || is_given_up || (runtime && is_waiting_room(topic))))
        return true;
    struct queue_list bounds = {0};
    bool ok = inquire_topic(count->asker, &count->master, topic, &bounds, err);
    for (size_t i = 0; ok && i < bounds.count; i++) {
        count->left->stored += bounds.queues[i].end;
        ok = !is_waiting_room(topic) || count_apache_queue(count, runtime, &bounds.queues[i], err);
    }
    if (is_given_up)
        count->left->undecided += queue_list_messages(&bounds);
    if (ok && has_readers && queue_list_messages(&bounds) > 0)
        ok = count_topic(count, topic, &bounds, err);
    queue_list_free(&bounds);
    return ok;
}

static bool count_transactions(struct leftover_count *count, struct error *err)
{
    const struct json *body =
        ask_group_json(count->asker, count->master.groups, REQ_LIST_TRANSACTIONS, NULL, err);
    count->left->undecided += json_int_field(body, "undecided", 0);
    if (!is_abandoned(count, GIVEN_UP_TOPIC))
        count->left->undecided += json_int_field(body, "givenUp", 0);
    json_free(body);
    return body != NULL;
}

static bool count_all(struct leftover_count *count, const struct json *runtime, struct error *err)
{
    struct leftovers *left = count->left;
    bool is_ours = json_field(runtime, "delayPendingNum") != NULL;
    left->timers = json_int_field(runtime, "timerCongestNum", 0) +
                   MAX_OF(json_int_field(runtime, "timerOffsetBehind", 0), 0);
    left->delayed = left->timers + json_int_field(runtime, "delayPendingNum", 0);
    left->appended = json_int_field(runtime, "commitLogMaxOffset", 0);
    left->applied = left->appended - MAX_OF(json_int_field(runtime, "dispatchBehindBytes", 0), 0);
    if (is_ours && !count_transactions(count, err))
        return false;
    const struct json *topics =
        ask_group_json(count->asker, count->master.groups, REQ_GET_ALL_TOPIC_CONFIG, NULL, err);
    bool ok = topics != NULL;
    JSON_FOREACH (topic, json_field(topics, "topicConfigTable"))
        if (ok && json_text(topic->key).size)
            ok = visit_topic(count, is_ours ? NULL : runtime,
                             (const char *)json_text(topic->key).data, err);
    json_free(topics);
    return ok;
}

bool inquire_leftovers(struct asker asker, const struct group_list *cluster,
                       const struct listed_group *group, const struct name_list *abandoned,
                       struct leftovers *out, struct error *err)
{
    *out = (struct leftovers){0};
    if (!listed_master(group))
        return error_set(err, "%s has no master", group->broker_name);
    struct listed_group master = *group;
    master.node_count = 1;
    struct leftover_count count = {asker, cluster, {&master, 1}, abandoned, .left = out};
    const struct json *runtime =
        ask_group_json(asker, &master, REQ_GET_BROKER_RUNTIME_INFO, NULL, err);
    bool ok = runtime && count_all(&count, json_field(runtime, "table"), err);
    json_free(runtime);
    json_free(count.offsets);
    return ok;
}

bool leftovers_are_none(const struct leftovers *left)
{
    return left->unread + left->in_flight + left->delayed + left->undecided == 0;
}

bool leftovers_stay_none(const struct leftovers *earlier, const struct leftovers *later)
{
    return leftovers_are_none(earlier) && leftovers_are_none(later) &&
           later->stored == earlier->stored && later->applied >= earlier->appended;
}
