#include "admin/client/trace.h"

#include <inttypes.h>
#include <time.h>

#include "admin/client/consumers.h"
#include "admin/client/queues.h"
#include "admin/client/transactions.h"
#include "common/memory.h"
#include "store/properties.h"

/* No node need list these. */
static const char *const waiting_topics[] = {HALF_TOPIC, GIVEN_UP_TOPIC, SCHEDULE_TOPIC,
                                             TIMER_TOPIC};

struct tracing {
    struct asker asker;
    const struct group_list *cluster;
    struct story *story;
    struct message_list copies;
    struct message_list traces;
};

static struct bytes property(const struct record *record, const char *name)
{
    return properties_get(record->properties, bytes_of(name));
}

static bool is_in(const struct record *record, const char *topic)
{
    return bytes_equal(record->topic, bytes_of(topic));
}

/* NO_BYTES unless the topic has the prefix. */
static struct bytes group_of(struct bytes topic, const char *prefix)
{
    return bytes_start_with(topic, bytes_of(prefix)) ? bytes_after(topic, strlen(prefix))
                                                     : NO_BYTES;
}

static bool resolve_id(struct tracing *tracing, const char *id, struct error *err)
{
    struct search search = {.id = id, .until_ms = INT64_MAX, .limit = 1};
    struct message_list found = {0};
    bool ok = search_messages(tracing->asker, tracing->cluster, &search, &found, err);
    const struct record *record = found.count ? &found.messages->record : NULL;
    char room[MESSAGE_ID_MAX_BYTES];
    tracing->story->id = bytes_duplicate(record ? message_id(record, room) : bytes_of(id));
    if (record && !property(record, "UNIQ_KEY").size)
        message_list_add(&tracing->copies, found.messages->broker_name, record);
    message_list_free(&found);
    return ok;
}

static bool list_topics(const struct tracing *tracing, struct name_list *topics, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(waiting_topics); i++)
        name_list_add(topics, bytes_of(waiting_topics[i]));
    for (size_t i = 0; i < tracing->cluster->count; i++) {
        const struct json *body = ask_group_json(tracing->asker, &tracing->cluster->groups[i],
                                                 REQ_GET_ALL_TOPIC_CONFIG, NULL, err);
        if (!body)
            return false;
        JSON_FOREACH (config, json_field(body, "topicConfigTable"))
            name_list_add(topics, json_text(config->key));
        json_free(body);
    }
    name_list_sort(topics);
    return true;
}

static bool search_topic(struct tracing *tracing, const char *topic, struct error *err)
{
    const char *id = tracing->story->id;
    struct search search = {topic, .key = id, .until_ms = INT64_MAX, .limit = SEARCH_MAX_MESSAGES};
    struct message_list found = {0};
    bool ok = search_messages(tracing->asker, tracing->cluster, &search, &found, err);
    for (size_t i = 0; i < found.count; i++) {
        const struct found_message *message = &found.messages[i];
        bool is_copy = bytes_equal(property(&message->record, "UNIQ_KEY"), bytes_of(id));
        message_list_add(is_copy ? &tracing->copies : &tracing->traces, message->broker_name,
                         &message->record);
    }
    message_list_free(&found);
    return ok;
}

static bool has_later_step(const struct tracing *tracing, const struct found_message *half)
{
    for (size_t i = 0; i < tracing->copies.count; i++) {
        const struct found_message *other = &tracing->copies.messages[i];
        const struct record *record = &other->record;
        bool commits_it = (record->sys_flag & SYS_TRANSACTION_MASK) == SYS_TRANSACTION_COMMIT &&
                          record->prepared_offset == half->record.offset;
        if (strcmp(other->broker_name, half->broker_name) == 0 &&
            record->offset > half->record.offset && (commits_it || is_in(record, GIVEN_UP_TOPIC)))
            return true;
    }
    return false;
}

static bool tell_half(struct tracing *tracing, const struct found_message *half, struct error *err)
{
    struct message_list open = {0};
    bool ok =
        find_open_transactions(tracing->asker, tracing->cluster, tracing->story->id, &open, err);
    const char *outcome = has_later_step(tracing, half) ? "" : "; rolled back";
    for (size_t i = 0; i < open.count; i++)
        if (open.messages[i].record.offset == half->record.offset &&
            strcmp(open.messages[i].broker_name, half->broker_name) == 0)
            outcome = "; still undecided";
    message_list_free(&open);
    const struct record *record = &half->record;
    story_add_event(tracing->story, record->store_ms,
                    property(record, RESUMED_FROM).size ? "taken up again" : "prepared",
                    property(record, "PGROUP"), "for %.*s%s",
                    BYTES_ARG(property(record, "REAL_TOPIC")), outcome);
    return ok;
}

static void tell_wait(struct story *story, const struct record *record)
{
    struct bytes topic = property(record, "REAL_TOPIC"), group = group_of(topic, RETRY_PREFIX);
    const char *kind = group.size ? "sent back" : "delayed";
    if (property(record, "TIMER_DEL_UNIQKEY").size) {
        story_add_event(story, record->store_ms, "recalled", group, "from %.*s", BYTES_ARG(topic));
    } else if (is_in(record, SCHEDULE_TOPIC)) {
        story_add_event(story, record->store_ms, kind, group, "for %.*s, at delay level %d",
                        BYTES_ARG(topic), record->queue_id + 1);
    } else {
        time_t due = properties_get_int(record->properties, BYTES("TIMER_OUT_MS"), 0) / 1000;
        struct tm parts;
        char text[64] = "";
        if (gmtime_r(&due, &parts))
            (void)strftime(text, sizeof text, "%F %T", &parts);
        story_add_event(story, record->store_ms, kind, group, "for %.*s, until %s UTC",
                        BYTES_ARG(topic), text);
    }
}

static bool tell_reader(struct tracing *tracing, const struct listed_group *holder,
                        const struct record *record, const char *group, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "consumerGroup", bytes_of(group));
    fields_add(&fields, "topic", record->topic);
    fields_add_int(&fields, "askedOffset", (int64_t)record->queue_offset);
    const struct json *body =
        ask_group_json(tracing->asker, holder, REQ_GET_CONSUME_STATS, &fields, err);
    if (!body)
        return false;
    static const char *const states[] = {"waiting", "in flight", "passed"};
    const char *state = "unknown";
    JSON_FOREACH (row, json_field(body, "offsetTable"))
        for (size_t i = 0; i < COUNT_OF(states); i++)
            if (json_int_field(row->key, "queueId", -1) == record->queue_id &&
                bytes_equal(json_text_field(row, "askedState"), bytes_of(states[i])))
                state = states[i];
    story_set_reader(tracing->story, group, record->topic, state);
    json_free(body);
    return true;
}

static bool tell_readers(struct tracing *tracing, const struct found_message *copy,
                         struct error *err)
{
    struct listed_group holder = *group_list_find(tracing->cluster, copy->broker_name);
    char *topic = bytes_duplicate(copy->record.topic);
    struct name_list groups = {0};
    bool ok = inquire_consumer_groups(tracing->asker, &(struct group_list){&holder, 1}, topic,
                                      &groups, err);
    for (size_t i = 0; ok && i < groups.count; i++)
        ok = is_built_in_group(groups.names[i]) ||
             tell_reader(tracing, &holder, &copy->record, groups.names[i], err);
    name_list_free(&groups);
    free(topic);
    return ok;
}

static bool tell_stored(struct tracing *tracing, const struct found_message *copy,
                        struct error *err)
{
    const struct record *record = &copy->record;
    struct bytes retrying = group_of(record->topic, RETRY_PREFIX);
    struct bytes failed = group_of(record->topic, DEAD_LETTER_PREFIX);
    const char *kind = "stored";
    if (retrying.size || failed.size)
        kind = failed.size ? "dead letter" : "retried";
    else if ((record->sys_flag & SYS_TRANSACTION_MASK) == SYS_TRANSACTION_COMMIT)
        kind = "committed";
    story_add_event(tracing->story, record->store_ms, kind, failed.size ? failed : retrying,
                    "in %.*s at %s/%d@%" PRIu64, BYTES_ARG(record->topic), copy->broker_name,
                    record->queue_id, record->queue_offset);
    return tell_readers(tracing, copy, err);
}

static bool tell_copy(struct tracing *tracing, const struct found_message *copy, struct error *err)
{
    const struct record *record = &copy->record;
    if (is_in(record, HALF_TOPIC))
        return tell_half(tracing, copy, err);
    if (is_in(record, GIVEN_UP_TOPIC))
        story_add_event(tracing->story, record->store_ms, "given up", property(record, "PGROUP"),
                        "no producer decided it");
    else if (is_in(record, SCHEDULE_TOPIC) || is_in(record, TIMER_TOPIC))
        tell_wait(tracing->story, record);
    else
        return tell_stored(tracing, copy, err);
    return true;
}

static void tell_client_traces(struct story *story, const struct record *record)
{
    struct buffer room = {0};
    struct bytes body;
    struct error unreadable;
    char address[ADDRESS_MAX_BYTES];
    host_format(&record->born_host, address);
    if (message_body(record, &room, &body, &unreadable))
        story_add_client_traces(story, body, address, record->store_ms);
    buffer_free(&room);
}

bool trace_message(struct asker asker, const struct group_list *cluster, const char *id,
                   struct story *out, struct error *err)
{
    struct tracing tracing = {asker, cluster, out};
    struct name_list topics = {0};
    bool ok = resolve_id(&tracing, id, err) && list_topics(&tracing, &topics, err);
    for (size_t i = 0; ok && i < topics.count; i++)
        ok = search_topic(&tracing, topics.names[i], err);
    name_list_free(&topics);
    message_list_keep(&tracing.copies, SIZE_MAX, false);
    for (size_t i = 0; ok && i < tracing.copies.count; i++)
        ok = tell_copy(&tracing, &tracing.copies.messages[i], err);
    for (size_t i = 0; i < tracing.traces.count; i++)
        tell_client_traces(out, &tracing.traces.messages[i].record);
    story_sort(out);
    message_list_free(&tracing.copies);
    message_list_free(&tracing.traces);
    return ok;
}
