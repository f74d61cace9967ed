#include "node/remoting/send_frame.h"

#include "common/remoting/codes.h"
#include "node/broker/state/names.h"

/* A batched message is: size, magic, CRC, flag, body size, body, properties size, properties. */
#define BATCHED_FLAG_AT 12
#define BATCHED_BODY_SIZE_AT 16
#define BATCHED_BODY_AT 20
#define BATCHED_MIN_BYTES 22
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

static void gather_fields(const struct frame *frame, struct bytes values[SEND_FIELD_COUNT])
{
    if (frame->code == REQ_SEND_MESSAGE || frame->code == REQ_SEND_REPLY_MESSAGE) {
        for (size_t i = 0; i < SEND_FIELD_COUNT; i++)
            values[i] = frame_field(frame, field_names[i]);
        return;
    }
    for (size_t i = 0; i < frame->field_count; i++) {
        const struct field *field = &frame->fields[i];
        if (field->key.size == 1 && (uint8_t)(field->key.data[0] - 'a') < SEND_FIELD_COUNT)
            values[field->key.data[0] - 'a'] = field->value;
    }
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
        /* Most are one digit. */
        numbers[field] = (uint8_t)(values[field].data[0] - '0');
        if (values[field].size == 1 && numbers[field] <= 9)
            continue;
        if (!bytes_to_int(values[field], &numbers[field]) ||
            (field != BORN_MS && numbers[field] != (int32_t)numbers[field]))
            return refuse(refusal, REASON_BAD_ARGUMENT, "the field %s is not a number that fits",
                          field_names[field]);
    }
    return true;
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

static bool add_batch(struct send *send, struct record record, struct refusal *refusal)
{
    struct bytes rest = record.body;
    do {
        if (!take_batched(&rest, &record))
            return refuse(refusal, REASON_BAD_MESSAGE, "message %zu of the batch is cut short",
                          send->count + 1);
        if (!send_add(send, &record, refusal))
            return false;
    } while (rest.size);
    return true;
}

int64_t send_restored_at(const struct frame *frame)
{
    return frame->code == REQ_SEND_MESSAGE ? frame_int(frame, RESTORED_AT_FIELD, -1) : -1;
}

bool send_read_frame(struct send *send, const struct frame *frame, struct refusal *refusal)
{
    struct bytes values[SEND_FIELD_COUNT] = {0};
    int64_t numbers[SEND_FIELD_COUNT] = {[QUEUE_ID] = -1, [MAX_RECONSUMES] = -1};
    gather_fields(frame, values);
    if (!read_numbers(values, numbers, refusal))
        return false;

    send->producer_group = values[PRODUCER_GROUP];
    send->topic = values[TOPIC];
    send->template_topic = values[TEMPLATE_TOPIC];
    send->template_queues = (int32_t)numbers[TEMPLATE_QUEUES];
    send->queue_id = (int32_t)numbers[QUEUE_ID];
    send->max_reconsumes =
        frame->version >= MAX_RECONSUMES_SINCE_VERSION ? numbers[MAX_RECONSUMES] : -1;
    send->batch = frame->code == REQ_SEND_BATCH_MESSAGE ||
                  bytes_equal_ignoring_case(values[BATCH], BYTES("true"));
    send->is_resent = frame->code == REQ_SEND_MESSAGE && frame_bool(frame, RESENT_FIELD, false);
    int64_t restored_at = send_restored_at(frame);
    send->is_restored = restored_at >= 0;
    send->restored_at = (uint64_t)restored_at;
    send->body_bytes = frame->body.size;
    send->count = 0;

    struct record record = {
        .flag = (int32_t)numbers[FLAG],
        .sys_flag = (int32_t)numbers[SYS_FLAG],
        .reconsume_times = (int32_t)numbers[RECONSUME_TIMES],
        .born_ms = numbers[BORN_MS],
        .body = frame->body,
        .properties = values[PROPERTIES],
    };
    return send->batch ? add_batch(send, record, refusal) : send_add(send, &record, refusal);
}
