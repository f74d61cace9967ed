#include "node/broker/send/send.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/memory.h"
#include "common/random.h"
#include "node/broker/state/names.h"
#include "node/requests.h"
#include "store/properties.h"

/* A batched message is: size, magic, CRC, flag, body size, body, properties size, properties. */
#define BATCHED_FLAG_AT 12
#define BATCHED_BODY_SIZE_AT 16
#define BATCHED_BODY_AT 20
#define BATCHED_MIN_BYTES 22
/* Compression, its codec, multiple tags and the transaction's state. */
#define SENDER_SYS_FLAGS 0x70F
/* Clients older than this send a maximum that they do not mean. */
#define MAX_RECONSUMES_SINCE_VERSION 121

enum send_field {
    PRODUCER_GROUP,
    TOPIC,
    TEMPLATE_TOPIC,
    TEMPLATE_QUEUES,
    QUEUE_ID,
    SYS_FLAG,
    BORN_MS,
    FLAG,
    PROPERTIES,
    RECONSUME_TIMES,
    UNIT_MODE,
    MAX_RECONSUMES,
    BATCH,
    SEND_FIELD_COUNT
};

/* The short form names the same fields a to m. */
static const char *const field_names[SEND_FIELD_COUNT] = {
    "producerGroup", "topic",          "defaultTopic",  "defaultTopicQueueNums",
    "queueId",       "sysFlag",        "bornTimestamp", "flag",
    "properties",    "reconsumeTimes", "unitMode",      "maxReconsumeTimes",
    "batch"};

/* Returns the FORWARD_ID, which costs the usual send no search of its own. */
static struct bytes gather_fields(const struct frame *frame, struct bytes values[SEND_FIELD_COUNT])
{
    if (frame->code == REQ_SEND_MESSAGE || frame->code == REQ_SEND_REPLY_MESSAGE) {
        for (size_t i = 0; i < SEND_FIELD_COUNT; i++)
            values[i] = frame_field(frame, field_names[i]);
        return frame_field(frame, FORWARD_ID);
    }
    struct bytes forward_id = NO_BYTES;
    for (size_t i = 0; i < frame->field_count; i++) {
        const struct field *field = &frame->fields[i];
        if (field->key.size == 1 && (uint8_t)(field->key.data[0] - 'a') < SEND_FIELD_COUNT)
            values[field->key.data[0] - 'a'] = field->value;
        else if (bytes_equal(field->key, BYTES(FORWARD_ID)))
            forward_id = field->value;
    }
    return forward_id;
}

static bool read_numbers(const struct bytes values[SEND_FIELD_COUNT],
                         int64_t numbers[SEND_FIELD_COUNT], struct refusal *refusal)
{
    static const enum send_field numeric[] = {
        TEMPLATE_QUEUES, QUEUE_ID, SYS_FLAG, BORN_MS, FLAG, RECONSUME_TIMES, MAX_RECONSUMES};
    for (size_t i = 0; i < COUNT_OF(numeric); i++) {
        enum send_field field = numeric[i];
        if (values[field].size == 0)
            continue;
        if (!bytes_to_int(values[field], &numbers[field]) ||
            (field != BORN_MS && numbers[field] != (int32_t)numbers[field]))
            return refuse(refusal, RES_INVALID_PARAMETER, "the field %s is not a number that fits",
                          field_names[field]);
    }
    return true;
}

static bool check_size(struct bytes properties, size_t limit, struct refusal *refusal)
{
    size_t size = record_stored_properties_size(properties);
    return size <= limit ||
           refuse(refusal, RES_MESSAGE_ILLEGAL,
                  "the properties are too long: %zu bytes with those that the broker adds, over "
                  "the limit of %zu",
                  size, limit);
}

bool check_properties_size(struct bytes properties, struct refusal *refusal)
{
    return check_size(properties, PROPERTIES_MAX_BYTES, refusal);
}

static unsigned trait_of(struct bytes name, struct bytes value)
{
    int64_t level = 0;
    if (bytes_equal(name, BYTES("DELAY")))
        return !bytes_to_int(value, &level) || level > 0 ? 1u << SEND_DEFERRED : 0;
    if (bytes_equal(name, BYTES("TIMER_DELAY_SEC")) || bytes_equal(name, BYTES("TIMER_DELAY_MS")) ||
        bytes_equal(name, BYTES("TIMER_DELIVER_MS")))
        return 1u << SEND_DEFERRED;
    if (bytes_equal(name, BYTES("TRAN_MSG")) && bytes_equal_ignoring_case(value, BYTES("true")))
        return 1u << SEND_TRANSACTION;
    return 0;
}

static bool is_not_stored(struct bytes name)
{
    return bytes_equal(name, BYTES("WAIT")) || bytes_equal(name, BYTES("CLUSTER")) ||
           bytes_equal(name, BYTES("MSG_REGION")) || bytes_equal(name, BYTES("TRACE_ON")) ||
           bytes_equal(name, BYTES("POP_CK")) || bytes_equal(name, BYTES("__CRC32#"));
}

static void add_pair(struct buffer *out, struct bytes name, struct bytes value)
{
    buffer_add(out, name);
    buffer_add_byte(out, 1);
    buffer_add(out, value);
    buffer_add_byte(out, 2);
}

static void add_unique_key(struct buffer *out)
{
    static uint64_t process_id;
    static uint64_t counter;
    if (!process_id)
        process_id = random_id();
    char key[33];
    snprintf(key, sizeof key, "%016" PRIX64 "%016" PRIX64, process_id, counter++);
    add_pair(out, BYTES("UNIQ_KEY"), bytes_of(key));
}

static void copy_properties(struct send *send, struct bytes given,
                            const struct node_settings *settings)
{
    bool has_key = false;
    struct bytes name;
    struct bytes value;
    while (properties_next(&given, &name, &value)) {
        if (is_not_stored(name))
            continue;
        has_key |= bytes_equal(name, BYTES("UNIQ_KEY"));
        send->traits |= trait_of(name, value);
        add_pair(&send->properties, name, value);
    }
    if (!has_key)
        add_unique_key(&send->properties);
    add_pair(&send->properties, BYTES("CLUSTER"), bytes_of(settings->cluster_name));
    /* Java 5.x consumers trace only messages that name a region. */
    if (settings->trace_on)
        add_pair(&send->properties, BYTES("MSG_REGION"), bytes_of(settings->region));
    else
        add_pair(&send->properties, BYTES("TRACE_ON"), BYTES("false"));
}

static bool add_record(struct send *send, const struct record *given, struct send_limits limits,
                       struct refusal *refusal)
{
    if (send->count == BATCH_MAX_MESSAGES)
        return refuse(refusal, RES_MESSAGE_ILLEGAL, "the batch has over %d messages",
                      BATCH_MAX_MESSAGES);
    if (send->count == send->capacity) {
        send->capacity = send->capacity ? send->capacity * 2 : 32;
        send->records = reallocate(send->records, send->capacity, sizeof *send->records);
    }
    size_t start = send->properties.size;
    copy_properties(send, given->properties, limits.settings);
    struct record *record = &send->records[send->count++];
    *record = *given;
    record->properties = bytes_after(buffer_bytes(&send->properties), start);
    return check_size(record->properties,
                      send->traits & 1u << SEND_RETRY ? SENT_RETRY_PROPERTIES_MAX_BYTES
                                                      : SENT_PROPERTIES_MAX_BYTES,
                      refusal);
}

static bool take_batched(struct bytes *rest, struct record *record)
{
    if (rest->size < BATCHED_MIN_BYTES)
        return false;
    size_t body_size = load_be32(rest->data + BATCHED_BODY_SIZE_AT);
    if (body_size > rest->size - BATCHED_MIN_BYTES)
        return false;
    size_t properties_size = load_be16(rest->data + BATCHED_BODY_AT + body_size);
    size_t properties_at = BATCHED_MIN_BYTES + body_size;
    if (properties_size > rest->size - properties_at)
        return false;
    record->flag = (int32_t)load_be32(rest->data + BATCHED_FLAG_AT);
    record->body = (struct bytes){rest->data + BATCHED_BODY_AT, body_size};
    record->properties = (struct bytes){rest->data + properties_at, properties_size};
    *rest = bytes_after(*rest, properties_at + properties_size);
    return true;
}

static bool add_batch(struct send *send, struct record record, struct send_limits limits,
                      struct refusal *refusal)
{
    struct bytes rest = record.body;
    do {
        if (!take_batched(&rest, &record))
            return refuse(refusal, RES_MESSAGE_ILLEGAL, "message %zu of the batch is cut short",
                          send->count + 1);
        if (!add_record(send, &record, limits, refusal))
            return error_context(&refusal->why, "message %zu of the batch", send->count);
    } while (rest.size);
    if (send->traits)
        return refuse(refusal, RES_MESSAGE_ILLEGAL,
                      "a batch cannot hold retried, delayed or transactional messages");

    /* The buffer may have moved as it grew. */
    const uint8_t *properties = send->properties.data;
    for (size_t i = 0; i < send->count; i++) {
        send->records[i].properties.data = properties;
        properties += send->records[i].properties.size;
    }
    return true;
}

/* A client that sends a consumed message again leaves on it how it was first sent. A retry is no
 * new transaction, though Java's client marks it as one, and a timer that has run is no new delay.
 */
static void drop_leftovers(struct send *send)
{
    struct record *record = &send->records[0];
    struct bytes properties = record->properties;
    struct bytes level = properties_get(properties, BYTES("DELAY"));
    bool has_level = level.data && trait_of(BYTES("DELAY"), level);
    if (!has_level && properties_get(properties, BYTES("TIMER_OUT_MS")).data)
        send->traits &= ~(1u << SEND_DEFERRED);
    bool is_retry = send->traits & 1u << SEND_RETRY || (record->reconsume_times > 0 && has_level);
    if (!is_retry || !(send->traits & 1u << SEND_TRANSACTION))
        return;
    static const char *const marks[] = {"TRAN_MSG", NULL};
    struct buffer rest = {0};
    properties_copy_without(&rest, properties, marks);
    buffer_free(&send->properties);
    send->properties = rest;
    record->properties = buffer_bytes(&rest);
    record->sys_flag &= ~SYS_TRANSACTION_MASK;
    send->traits &= ~(1u << SEND_TRANSACTION);
}

/* Such a record gets no queue entry, so acknowledging it would lose it. */
static bool check_transaction_flags(struct send *send, struct refusal *refusal)
{
    int32_t state = send->records[0].sys_flag & SYS_TRANSACTION_MASK;
    if (!(state & SYS_TRANSACTION_PREPARED) || send->traits & 1u << SEND_TRANSACTION)
        return true;
    return refuse(refusal, RES_MESSAGE_ILLEGAL,
                  "sysFlag marks a transaction, but the property TRAN_MSG is not true");
}

bool send_read(struct send *send, struct request *request, struct send_limits limits,
               struct refusal *refusal)
{
    const struct frame *frame = &request->frame;
    struct bytes values[SEND_FIELD_COUNT] = {0};
    int64_t numbers[SEND_FIELD_COUNT] = {[QUEUE_ID] = -1, [MAX_RECONSUMES] = -1};
    struct bytes forward_id = gather_fields(frame, values);
    if (!read_numbers(values, numbers, refusal) || !check_topic_name(values[TOPIC], refusal))
        return false;
    if (frame->body.size > limits.max_body_bytes)
        return refuse(refusal, RES_MESSAGE_ILLEGAL,
                      "the body is too large: %zu bytes, over maxMessageSize of %zu",
                      frame->body.size, limits.max_body_bytes);

    send->request = request;
    send->forward_id = forward_id.data ? parse_forward_id(forward_id) : (struct forward_id){0};
    send->producer_group = values[PRODUCER_GROUP];
    send->topic = values[TOPIC];
    send->template_topic = values[TEMPLATE_TOPIC];
    send->template_queues = (int32_t)numbers[TEMPLATE_QUEUES];
    send->queue_id = (int32_t)numbers[QUEUE_ID];
    send->max_reconsumes =
        frame->version >= MAX_RECONSUMES_SINCE_VERSION ? numbers[MAX_RECONSUMES] : -1;
    send->batch = frame->code == REQ_SEND_BATCH_MESSAGE ||
                  bytes_equal_ignoring_case(values[BATCH], BYTES("true"));
    send->traits = bytes_start_with(send->topic, BYTES(RETRY_PREFIX)) ? 1u << SEND_RETRY : 0;
    send->count = 0;
    send->properties.size = 0;
    send->answer_key = NULL;

    struct record record = {
        .topic = send->topic,
        .flag = (int32_t)numbers[FLAG],
        .sys_flag = (int32_t)numbers[SYS_FLAG] & SENDER_SYS_FLAGS,
        .reconsume_times = (int32_t)numbers[RECONSUME_TIMES],
        .born_ms = numbers[BORN_MS],
        .born_host = request_origin(request),
        .body = frame->body,
        .properties = values[PROPERTIES],
    };
    bool ok = send->batch ? add_batch(send, record, limits, refusal)
                          : add_record(send, &record, limits, refusal);
    if (ok && send->traits)
        drop_leftovers(send);
    return ok && check_transaction_flags(send, refusal);
}

void send_free(struct send *send)
{
    free(send->records);
    buffer_free(&send->properties);
}
