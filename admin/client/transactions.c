#include "admin/client/transactions.h"

#include <stdlib.h>

#include "common/memory.h"
#include "common/remoting/auditor.h"
#include "common/table.h"
#include "store/properties.h"

#define CHECKS_PROPERTY "TRANSACTION_CHECK_TIMES"
#define READ_AT_ONCE 256

static const struct json *ask_list(struct asker asker, const struct listed_group *group,
                                   int64_t from, size_t count, struct error *err)
{
    struct fields fields = {0};
    fields_add_int(&fields, "from", from);
    fields_add_int(&fields, "count", (int64_t)count);
    return ask_group_json(asker, group, REQ_LIST_TRANSACTIONS, &fields, err);
}

/* The count of checks is not in the log, so the copy gets it as a property, as in a check. */
static void add_undecided(struct message_list *out, const char *broker_name, struct record record,
                          const struct json *half)
{
    struct buffer properties = {0};
    properties_copy_without(&properties, record.properties,
                            (const char *const[]){CHECKS_PROPERTY, NULL});
    properties_add_int(&properties, BYTES(CHECKS_PROPERTY), json_int_field(half, "checks", 0));
    record.properties = buffer_bytes(&properties);
    message_list_add(out, broker_name, &record);
    buffer_free(&properties);
}

static bool read_half(struct asker asker, const struct listed_group *group, const struct json *half,
                      struct message_list *out, struct error *err)
{
    struct fields fields = {0};
    fields_add_int(&fields, "offset", json_int_field(half, "offset", 0));
    struct frame *response = ask_group(asker, group, REQ_VIEW_MESSAGE_BY_ID, &fields, err);
    /* A deleted topic's half is counted until its next check, and cannot be read. */
    if (response && frame_bool(response, NO_MESSAGE_FIELD, false)) {
        free(response);
        return true;
    }
    struct record record;
    bool ok =
        response &&
        (response->code == RES_SUCCESS || remote_refusal(group->broker_name, response, err)) &&
        record_decode(response->body, &record, err);
    if (ok)
        add_undecided(out, group->broker_name, record, half);
    free(response);
    return ok;
}

static bool read_undecided(struct asker asker, const struct listed_group *group, size_t limit,
                           struct message_list *out, struct error *err)
{
    bool ok = true;
    for (int64_t from = 0, asked = -1; ok && limit && from > asked;) {
        const struct json *list = ask_list(asker, group, asked = from, limit, err);
        if (!list)
            return false;
        JSON_FOREACH (half, json_field(list, "halves")) {
            ok = ok && read_half(asker, group, half, out, err);
            from = json_int_field(half, "queueOffset", 0) + 1;
            limit -= limit > 0;
        }
        json_free(list);
    }
    return ok;
}

/* The keys are log offsets in decimal. */
static struct table index_resumed(const struct json *list)
{
    struct table resumed = {0};
    JSON_FOREACH (offset, json_field(list, "resumed"))
        table_put(&resumed, offset->text, (void *)offset);
    return resumed;
}

static bool is_resumed(const struct table *resumed, const struct record *given_up)
{
    char digits[DECIMAL_MAX_BYTES];
    size_t size = format_decimal(digits, (int64_t)given_up->offset);
    return table_get(resumed, (struct bytes){(uint8_t *)digits, size}) != NULL;
}

static bool read_given_up(struct asker asker, const struct listed_group *group,
                          const struct json *list, size_t limit, struct message_list *out,
                          struct error *err)
{
    struct queue_cursor cursor = {group, GIVEN_UP_TOPIC,
                                  .at_end = json_int_field(list, "givenUp", 0) == 0};
    struct table resumed = index_resumed(list);
    bool ok = true;
    for (size_t full = out->count + limit; ok && !cursor.at_end && out->count < full;) {
        struct message_list batch = {0};
        ok = read_from_queue(asker, &cursor, READ_AT_ONCE, &batch, err);
        for (size_t i = 0; i < batch.count; i++)
            if (!is_resumed(&resumed, &batch.messages[i].record))
                message_list_add(out, group->broker_name, &batch.messages[i].record);
        message_list_free(&batch);
    }
    table_clear(&resumed, NULL);
    return ok;
}

bool inquire_transactions(struct asker asker, const struct group_list *cluster, size_t limit,
                          struct open_transactions *out, struct error *err)
{
    for (size_t i = 0; i < cluster->count; i++) {
        const struct listed_group *group = &cluster->groups[i];
        const struct json *list = ask_list(asker, group, 0, 0, err);
        if (!list)
            return false;
        out->undecided += json_int_field(list, "undecided", 0);
        out->given_up += json_int_field(list, "givenUp", 0);
        bool ok = read_undecided(asker, group, limit, &out->oldest, err) &&
                  read_given_up(asker, group, list, limit, &out->oldest, err);
        json_free(list);
        if (!ok)
            return false;
        message_list_keep(&out->oldest, limit, false);
    }
    return true;
}

struct transaction_facts transaction_facts(const struct record *record)
{
    return (struct transaction_facts){
        .topic = properties_get(record->properties, BYTES("REAL_TOPIC")),
        .producer_group = properties_get(record->properties, BYTES("PGROUP")),
        .is_given_up = bytes_equal(record->topic, BYTES(GIVEN_UP_TOPIC)),
        .checks = properties_get_int(record->properties, BYTES(CHECKS_PROPERTY), 0)};
}

void transaction_put_json(struct buffer *out, const struct found_message *transaction,
                          size_t max_body_bytes)
{
    struct transaction_facts facts = transaction_facts(&transaction->record);
    json_open_object(out);
    json_put_text_field(out, "state", facts.is_given_up ? BYTES("given up") : BYTES("undecided"));
    json_put_key(out, BYTES("topic"));
    json_put_repaired(out, facts.topic);
    json_put_key(out, BYTES("producerGroup"));
    json_put_repaired(out, facts.producer_group);
    if (!facts.is_given_up)
        json_put_int_field(out, "checks", facts.checks);
    json_put_key(out, BYTES("message"));
    message_put_json(out, transaction->broker_name, &transaction->record, max_body_bytes);
    json_close_object(out);
}

static bool add_if_open(struct asker asker, const struct listed_group *group,
                        const struct record *record, struct message_list *out, struct error *err)
{
    bool is_half = bytes_equal(record->topic, BYTES(HALF_TOPIC));
    const struct json *list =
        ask_list(asker, group, is_half ? (int64_t)record->queue_offset : 0, is_half, err);
    if (!list)
        return false;
    const struct json *half = json_first(json_field(list, "halves"));
    struct table resumed = index_resumed(list);
    if (json_int_field(half, "offset", -1) == (int64_t)record->offset)
        add_undecided(out, group->broker_name, *record, half);
    else if (!is_half && !is_resumed(&resumed, record))
        message_list_add(out, group->broker_name, record);
    table_clear(&resumed, NULL);
    json_free(list);
    return true;
}

static bool find_open_in(struct asker asker, const struct group_list *groups, const char *topic,
                         const char *id, struct message_list *out, struct error *err)
{
    struct search search = {topic, id, .until_ms = INT64_MAX, .limit = SEARCH_MAX_MESSAGES};
    struct message_list found = {0};
    bool ok = search_messages(asker, groups, &search, &found, err);
    for (size_t i = 0; ok && i < found.count; i++) {
        const struct found_message *message = &found.messages[i];
        char room[MESSAGE_ID_MAX_BYTES];
        struct bytes offset_id = {(uint8_t *)room, record_message_id(&message->record.store_host,
                                                                     message->record.offset, room)};
        /* The index also holds applications' keys, and one key may be many transactions'. */
        bool has_id = bytes_equal_ignoring_case(offset_id, bytes_of(id)) ||
                      bytes_equal(message_id(&message->record, room), bytes_of(id));
        if (has_id && bytes_equal(message->record.topic, bytes_of(topic)))
            ok = add_if_open(asker, group_list_find(groups, message->broker_name), &message->record,
                             out, err);
    }
    message_list_free(&found);
    return ok;
}

bool find_open_transactions(struct asker asker, const struct group_list *cluster, const char *id,
                            struct message_list *out, struct error *err)
{
    bool ok = find_open_in(asker, cluster, HALF_TOPIC, id, out, err) &&
              find_open_in(asker, cluster, GIVEN_UP_TOPIC, id, out, err);
    message_list_keep(out, SIZE_MAX, false);
    return ok;
}

static bool settle_half(struct asker asker, const struct listed_group *group,
                        const struct record *half, enum settlement settlement, struct error *err)
{
    struct fields fields = {0};
    fields_add_int(&fields, "tranStateTableOffset", (int64_t)half->queue_offset);
    fields_add_int(&fields, "commitLogOffset", (int64_t)half->offset);
    fields_add(&fields, "producerGroup", transaction_facts(half).producer_group);
    fields_add(&fields, "transactionId", properties_get(half->properties, BYTES("UNIQ_KEY")));
    fields_add_int(&fields, "commitOrRollback",
                   settlement == SETTLE_COMMIT ? SYS_TRANSACTION_COMMIT : SYS_TRANSACTION_ROLLBACK);
    fields_add(&fields, BY_OPERATOR_FIELD, BYTES("true"));
    int code = settlement == SETTLE_CHECK ? REQ_CHECK_TRANSACTION_NOW : REQ_END_TRANSACTION;
    return tell_master(asker, group, code, &fields, NO_BYTES, err);
}

/* One that was given up is first made undecided again, which a node does once only. */
static bool settle_given_up(struct asker asker, const struct listed_group *group,
                            const struct record *kept, enum settlement settlement,
                            struct error *err)
{
    char offset_id[MESSAGE_ID_MAX_BYTES + 1] = "", room[MESSAGE_ID_MAX_BYTES];
    record_message_id(&kept->store_host, kept->offset, offset_id);
    struct fields fields = {0};
    fields_add(&fields, "msgId", bytes_of(offset_id));
    if (!tell_master(asker, group, REQ_RESUME_CHECK_HALF_MESSAGE, &fields, NO_BYTES, err))
        return false;

    char *id = bytes_duplicate(message_id(kept, room));
    struct listed_group only = *group;
    struct message_list open = {0};
    bool ok = find_open_in(asker, &(struct group_list){&only, 1}, HALF_TOPIC, id, &open, err);
    const struct record *half = NULL;
    for (size_t i = 0; i < open.count; i++)
        if (properties_get_int(open.messages[i].record.properties, BYTES(RESUMED_FROM), -1) ==
            (int64_t)kept->offset)
            half = &open.messages[i].record;
    if (ok && half)
        ok = settle_half(asker, group, half, settlement, err);
    else if (ok && settlement != SETTLE_CHECK)
        ok = error_set(err, "it was decided meanwhile; 'gantry trace %s' tells how", id);
    message_list_free(&open);
    free(id);
    return ok;
}

bool settle_transaction(struct asker asker, const struct group_list *cluster,
                        const struct found_message *transaction, enum settlement settlement,
                        struct error *err)
{
    const struct listed_group *group = group_list_find(cluster, transaction->broker_name);
    INVARIANT(group);
    bool is_given_up = transaction_facts(&transaction->record).is_given_up;
    return (is_given_up ? settle_given_up : settle_half)(asker, group, &transaction->record,
                                                         settlement, err);
}
