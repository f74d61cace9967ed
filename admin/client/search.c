#include "admin/client/search.h"

#include <stdlib.h>
#include <strings.h>

#include "store/properties.h"

#define PULL_BYTES (1 << 20)
#define PULL_MAY_SUSPEND 2
#define PULL_HAS_SUBSCRIPTION 4
#define OFFSET_DIGITS 16

void add_pull_fields(struct fields *fields, int64_t offset, size_t count, int64_t wait_ms,
                     const char *expression, bool sql)
{
    fields_add_int(fields, "queueOffset", offset);
    fields_add_int(fields, "maxMsgNums", (int64_t)MIN_OF(count, SEARCH_MAX_MESSAGES));
    fields_add_int(fields, "maxMsgBytes", PULL_BYTES);
    fields_add_int(fields, "sysFlag", PULL_HAS_SUBSCRIPTION | (wait_ms ? PULL_MAY_SUSPEND : 0));
    fields_add_int(fields, "commitOffset", 0);
    fields_add_int(fields, "suspendTimeoutMillis", wait_ms);
    fields_add_int(fields, "subVersion", 0);
    fields_add(fields, "subscription", bytes_of(expression));
    fields_add(fields, "expressionType", sql ? BYTES("SQL92") : BYTES("TAG"));
}

static bool add_records(const struct listed_group *group, struct bytes rest,
                        struct message_list *out, struct error *err)
{
    for (struct record record; rest.size; rest = bytes_after(rest, record.size)) {
        if (!record_decode(rest, &record, err))
            return error_context(err, "%s sent a damaged message", group->broker_name);
        message_list_add(out, group->broker_name, &record);
    }
    return true;
}

bool read_from_queue(struct asker asker, struct queue_cursor *cursor, size_t count,
                     struct message_list *out, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "consumerGroup", BYTES(ANONYMOUS_GROUP));
    fields_add(&fields, "topic", bytes_of(cursor->topic));
    fields_add_int(&fields, "queueId", cursor->id);
    add_pull_fields(&fields, cursor->next, count, 0, "*", false);
    struct frame *response = ask_group(asker, cursor->group, REQ_PULL_MESSAGE, &fields, err);
    if (!response)
        return false;
    bool served = response->code == RES_SUCCESS ||
                  (response->code >= RES_PULL_NOT_FOUND && response->code <= RES_PULL_OFFSET_MOVED);
    bool ok = served ? add_records(cursor->group, response->body, out, err)
                     : remote_refusal(cursor->group->broker_name, response, err);
    /* A slave moves no consumer, so it leaves the step past expired messages to us. */
    int64_t next = MAX_OF(frame_int(response, "nextBeginOffset", cursor->next),
                          frame_int(response, "minOffset", 0));
    cursor->at_end = next <= cursor->next || next >= frame_int(response, "maxOffset", 0);
    cursor->next = MAX_OF(next, cursor->next);
    free(response);
    return ok;
}

static bool search_queue(struct asker asker, struct queue_cursor cursor,
                         const struct search *search, struct message_list *out, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(cursor.topic));
    fields_add_int(&fields, "queueId", cursor.id);
    fields_add_int(&fields, "timestamp", search->since_ms);
    bool ok = ask_group_offset(asker, cursor.group, REQ_SEARCH_OFFSET_BY_TIMESTAMP, &fields,
                               &cursor.next, err);
    /* Once the list is full, nothing later than its last message can get in. */
    int64_t until_ms = out->count < search->limit ? search->until_ms
                                                  : out->messages[out->count - 1].record.store_ms;
    for (size_t taken = 0; ok && !cursor.at_end && taken < search->limit;) {
        struct message_list batch = {0};
        ok = read_from_queue(asker, &cursor, search->limit - taken, &batch, err);
        for (size_t i = 0; i < batch.count; i++) {
            const struct record *record = &batch.messages[i].record;
            cursor.at_end |= record->store_ms > until_ms;
            if (record->store_ms >= search->since_ms && record->store_ms <= until_ms) {
                message_list_add(out, cursor.group->broker_name, record);
                taken++;
            }
        }
        message_list_free(&batch);
    }
    message_list_keep(out, search->limit, false);
    return ok;
}

static bool search_time(struct asker asker, const struct group_list *route,
                        const struct search *search, struct message_list *out, struct error *err)
{
    int64_t done = 0, total = 0;
    for (size_t i = 0; i < route->count; i++)
        total += route->groups[i].read_queues;
    for (size_t i = 0; i < route->count; i++) {
        struct queue_cursor cursor = {&route->groups[i], search->topic};
        for (; cursor.id < cursor.group->read_queues; cursor.id++) {
            if (search->progress)
                search->progress(search->arg, done++, total);
            if (!search_queue(asker, cursor, search, out, err))
                return false;
        }
    }
    return true;
}

/* Reads a replica group's matches from the newest back, an answer at a time. */
static bool search_key_in(struct asker asker, const struct listed_group *group,
                          const struct search *search, struct message_list *out, struct error *err)
{
    size_t full = out->count + search->limit;
    for (uint64_t before = 0;;) {
        struct fields fields = {0};
        fields_add(&fields, "topic", bytes_of(search->topic));
        fields_add(&fields, "key", bytes_of(search->id ? search->id : search->key));
        fields_add_int(&fields, "maxNum", (int64_t)MIN_OF(full - out->count, SEARCH_MAX_MESSAGES));
        fields_add_int(&fields, "beginTimestamp", search->since_ms);
        fields_add_int(&fields, "endTimestamp", search->until_ms);
        fields_add_int(&fields, "beforeOffset", (int64_t)before);
        size_t oldest = out->count;
        struct frame *response = ask_group(asker, group, REQ_QUERY_MESSAGE, &fields, err);
        bool ok = response && (response->code == RES_SUCCESS
                                   ? add_records(group, response->body, out, err)
                                   : response->code == RES_QUERY_NOT_FOUND ||
                                         remote_refusal(group->broker_name, response, err));
        bool more = ok && frame_bool(response, "mayHaveOlder", false) && out->count > oldest;
        free(response);
        before = more ? out->messages[oldest].record.offset : 0;
        if (before == 0 || out->count >= full)
            return ok;
    }
}

static bool search_key(struct asker asker, const struct group_list *route,
                       const struct search *search, struct message_list *out, struct error *err)
{
    for (size_t i = 0; i < route->count; i++)
        if (!search_key_in(asker, &route->groups[i], search, out, err))
            return false;
    message_list_keep(out, search->limit, true);
    return true;
}

/* Negative for an id of another shape. A client's own id can have the same shape. */
static int64_t offset_in(const char *id)
{
    size_t size = strlen(id);
    if ((size != 32 && size != MESSAGE_ID_MAX_BYTES) || id[strspn(id, "0123456789ABCDEFabcdef")])
        return -1;
    return (int64_t)strtoull(id + size - OFFSET_DIGITS, NULL, 16);
}

static bool has_offset_id(const struct record *record, const struct search *search)
{
    char id[MESSAGE_ID_MAX_BYTES + 1] = "";
    record_message_id(&record->store_host, record->offset, id);
    return strcasecmp(id, search->id) == 0;
}

/* The offset id of a delayed or half message names the record that waits in a system topic. */
static bool is_of_topic(const struct record *record, const char *topic)
{
    if (!topic || bytes_equal(record->topic, bytes_of(topic)))
        return true;
    return topic_is_system(record->topic) &&
           bytes_equal(properties_get(record->properties, BYTES("REAL_TOPIC")), bytes_of(topic));
}

/* The node that the id names may be gone, but every replica has the record at the same offset. */
static bool search_offset(struct asker asker, const struct group_list *groups,
                          const struct search *search, struct message_list *out, struct error *err)
{
    struct fields fields = {0};
    fields_add_int(&fields, "offset", offset_in(search->id));
    if (search->topic)
        fields_add(&fields, "topic", bytes_of(search->topic));
    bool ok = true;
    for (size_t i = 0; i < groups->count && out->count == 0; i++) {
        const struct listed_group *group = &groups->groups[i];
        struct record record;
        struct error why;
        struct frame *response = ask_group(asker, group, REQ_VIEW_MESSAGE_BY_ID, &fields, &why);
        /* RES_SYSTEM_ERROR is how brokers say that no message starts there. */
        if (!response || (response->code != RES_SUCCESS && response->code != RES_SYSTEM_ERROR)) {
            ok = response && remote_refusal(group->broker_name, response, &why);
            *err = why;
        } else if (response->code == RES_SUCCESS && record_decode(response->body, &record, &why) &&
                   has_offset_id(&record, search) && is_of_topic(&record, search->topic)) {
            message_list_add(out, group->broker_name, &record);
        }
        free(response);
    }
    return ok || out->count;
}

bool search_messages(struct asker asker, const struct group_list *groups,
                     const struct search *search, struct message_list *out, struct error *err)
{
    INVARIANT(search->limit > 0 && (search->id || search->topic));
    if (!search->id)
        return (search->key ? search_key : search_time)(asker, groups, search, out, err);
    if (search->topic && !search_key(asker, groups, search, out, err))
        return false;
    return out->count || offset_in(search->id) < 0 ||
           search_offset(asker, groups, search, out, err);
}
