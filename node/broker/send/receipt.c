#include "node/broker/send/receipt.h"

#include "common/memory.h"
#include "node/broker/traffic/traffic.h"

struct receipt {
    struct commit_waiter waiter;
    struct reply_to to;
    const struct metadata *metadata;
    int64_t began_ns;
    uint64_t queue_offset;
    int32_t queue_id;
    int request_code;
    const char *answer_key;
    size_t ids_size;
    size_t answer_size;
    char text[]; /* The message ids, then the extra field's value. */
};

static const struct {
    int code;
    const char *remark;
} answers[] = {
    [COMMIT_CONFIRMED] = {RES_SUCCESS, NULL},
    [COMMIT_NO_SLAVE] = {RES_SLAVE_NOT_AVAILABLE, "stored, but too few slaves are connected"},
    [COMMIT_SLAVE_TIMEOUT] = {RES_FLUSH_SLAVE_TIMEOUT,
                              "stored, but a slave did not answer in time"},
    [COMMIT_FLUSH_TIMEOUT] = {RES_FLUSH_DISK_TIMEOUT,
                              "appended, but the disk did not sync in time"},
    [COMMIT_ABANDONED] = {RES_SERVICE_NOT_AVAILABLE,
                          "this node stopped leading before it confirmed the message, which may "
                          "or may not be kept; send it again"},
};

static void answer(struct commit_waiter *waiter, enum commit_outcome outcome)
{
    struct receipt *receipt = CONTAINER_OF(waiter, struct receipt, waiter);
    const uint8_t *text = (const uint8_t *)receipt->text;
    const struct node_settings *settings = receipt->metadata->settings;
    struct fields fields;
    fields.count = 0; /* Zeroing all of it would show in a profile. */
    if (outcome != COMMIT_ABANDONED) {
        fields_add(&fields, "msgId", (struct bytes){text, receipt->ids_size});
        fields_add_int(&fields, "queueId", receipt->queue_id);
        fields_add_int(&fields, "queueOffset", (int64_t)receipt->queue_offset);
        fields_add(&fields, "MSG_REGION", bytes_of(settings->region));
        fields_add(&fields, "TRACE_ON", settings->trace_on ? BYTES("true") : BYTES("false"));
        if (receipt->answer_key)
            fields_add(&fields, receipt->answer_key,
                       (struct bytes){text + receipt->ids_size, receipt->answer_size});
    }
    struct frame response = {.code = answers[outcome].code,
                             .remark = bytes_of(answers[outcome].remark),
                             .fields = fields.items,
                             .field_count = fields.count};
    traffic_send_ends(receipt->metadata->traffic, receipt->request_code, response.code,
                      receipt->began_ns);
    reply_frame(receipt->to, &response, NULL, 0);
    free(receipt);
}

void receipt_send(const struct metadata *metadata, const struct send *send, int64_t began_ns)
{
    if (send->request->to.oneway) {
        reply_ok(send->request);
        return;
    }
    size_t answer_size = send->answer_key ? send->answer_value.size : 0;
    struct receipt *receipt =
        allocate(sizeof *receipt + send->count * (MESSAGE_ID_MAX_BYTES + 1) + answer_size);
    *receipt = (struct receipt){.waiter.done = answer,
                                .metadata = metadata,
                                .began_ns = began_ns,
                                .request_code = send->request->frame.code,
                                .queue_offset = send->records[0].queue_offset,
                                .queue_id = send->queue_id,
                                .answer_key = send->answer_key,
                                .answer_size = answer_size};
    char *end = receipt->text;
    for (size_t i = 0; i < send->count; i++) {
        if (i)
            *end++ = ',';
        end += record_message_id(&send->records[i].store_host, send->records[i].offset, end);
    }
    receipt->ids_size = (size_t)(end - receipt->text);
    if (answer_size)
        memcpy(end, send->answer_value.data, answer_size);
    receipt->to = request_defer(send->request);
    store_wait(metadata->journal->store, &receipt->waiter);
}
