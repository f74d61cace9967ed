/* Producers' requests: sends, replies, the ends of transactions, and recalls. */
#include "common/memory.h"
#include "common/remoting/auditor.h"
#include "node/remoting/handlers.h"
#include "node/remoting/send_frame.h"
#include "node/remoting/throttling.h"

/* Receipts are used again, since hundreds are freed at once and malloc caches only a few. One
 * message's id and token fit the usual size. */
#define USUAL_TEXT_BYTES 128
#define SPARE_RECEIPTS_MAX 4096

/* The answer to a send, while it waits for group commit. */
struct receipt {
    struct send_waiter waiter;
    struct reply_to to;
    struct remoting *remoting;
    struct receipt *next_spare;
    bool has_usual_size;
    int64_t began_ns;
    uint64_t queue_offset;
    int32_t queue_id;
    int request_code;
    enum send_token_kind token_kind;
    size_t ids_size;
    size_t token_size;
    char text[]; /* The message ids, then the token. */
};

static struct receipt *new_receipt(struct remoting *remoting, size_t text_bytes)
{
    struct receipt *spare = remoting->spare_receipts;
    if (!spare || text_bytes > USUAL_TEXT_BYTES)
        return allocate(sizeof *spare + MAX_OF(text_bytes, USUAL_TEXT_BYTES));
    remoting->spare_receipts = spare->next_spare;
    remoting->spare_count--;
    return spare;
}

static void free_receipt(struct receipt *receipt)
{
    struct remoting *remoting = receipt->remoting;
    if (!receipt->has_usual_size || remoting->spare_count == SPARE_RECEIPTS_MAX) {
        free(receipt);
        return;
    }
    receipt->next_spare = remoting->spare_receipts;
    remoting->spare_receipts = receipt;
    remoting->spare_count++;
}

void free_spare_receipts(struct remoting *remoting)
{
    while (remoting->spare_receipts)
        free(new_receipt(remoting, 0));
}

static void add_places(const struct receipt *receipt, struct fields *fields)
{
    const struct node_settings *settings = receipt->remoting->settings;
    const uint8_t *text = (const uint8_t *)receipt->text;
    fields_add(fields, "msgId", (struct bytes){text, receipt->ids_size});
    fields_add_int(fields, "queueId", receipt->queue_id);
    fields_add_int(fields, "queueOffset", (int64_t)receipt->queue_offset);
    fields_add(fields, "MSG_REGION", bytes_of(settings->region));
    fields_add(fields, "TRACE_ON", settings->trace_on ? BYTES("true") : BYTES("false"));
    if (receipt->token_kind != TOKEN_NONE)
        fields_add(fields,
                   receipt->token_kind == TOKEN_TRANSACTION_ID ? "transactionId" : "recallHandle",
                   (struct bytes){text + receipt->ids_size, receipt->token_size});
}

static void answer_send(struct send_waiter *waiter, const struct refusal *doubt)
{
    struct receipt *receipt = CONTAINER_OF(waiter, struct receipt, waiter);
    struct fields fields;
    fields.count = 0; /* Zeroing all of it would show in a profile. */
    if (doubt && doubt->reason == REASON_IN_DOUBT)
        fields_add(&fields, IN_DOUBT_FIELD, BYTES("true"));
    else
        add_places(receipt, &fields);
    struct frame response = {.code = doubt ? code_of_reason(doubt->reason) : RES_SUCCESS,
                             .remark = doubt ? bytes_of(doubt->why.text) : NO_BYTES,
                             .fields = fields.items,
                             .field_count = fields.count};
    latencies_send_ends(receipt->remoting->latencies,
                        latency_labels_of(receipt->request_code, response.code, false),
                        receipt->began_ns);
    reply_frame(receipt->to, &response, NULL, 0);
    free_receipt(receipt);
}

static void await_commit(struct remoting *remoting, struct request *request, int64_t began_ns)
{
    const struct send *send = &remoting->send;
    size_t text_bytes = send->count * (MESSAGE_ID_MAX_BYTES + 1) + send->token.size;
    struct receipt *receipt = new_receipt(remoting, text_bytes);
    *receipt = (struct receipt){.waiter = {answer_send, send->new_route},
                                .remoting = remoting,
                                .has_usual_size = text_bytes <= USUAL_TEXT_BYTES,
                                .began_ns = began_ns,
                                .request_code = request->frame.code,
                                .queue_offset = send->records[0].queue_offset,
                                .queue_id = send->queue_id,
                                .token_kind = send->token_kind,
                                .token_size = send->token.size};
    char *end = receipt->text;
    for (size_t i = 0; i < send->count; i++) {
        if (i)
            *end++ = ',';
        end += record_message_id(&send->records[i].store_host, send->records[i].offset, end);
    }
    receipt->ids_size = (size_t)(end - receipt->text);
    if (send->token.size)
        memcpy(end, send->token.data, send->token.size);
    receipt->to = request_defer(request);
    broker_confirm_send(remoting->broker, &receipt->waiter);
}

static void send_at_its_turn(struct request *request);

static void refuse_send(const struct remoting *remoting, struct request *request,
                        const struct refusal *refusal)
{
    bool has_lost_master =
        refusal->reason == REASON_NOT_MASTER || refusal->reason == REASON_STOPPING;
    if (refusal->reason == REASON_OVER_QUOTA)
        throttle_send(remoting, request, refusal, send_at_its_turn);
    else if (has_lost_master && remoting->send.pace == PACE_HAS_WAITED)
        refuse_throttled(request_defer(request), refusal->reason, refusal->why.text);
    else
        reply_refusal(request, refusal);
}

static void serve_send(struct remoting *remoting, struct request *request, enum send_pace pace)
{
    remoting->send.pace = pace;
    int64_t began_ns = latencies_send_begins(remoting->latencies);
    struct caller caller = caller_of(remoting, request);
    struct refusal refusal;
    bool is_read = send_read_frame(&remoting->send, &request->frame, &refusal);
    if (is_read && remoting->send.is_resent &&
        bytes_start_with(remoting->send.topic, BYTES(RETRY_PREFIX)))
        request_audit_if_marked(request);
    if (!is_read || !broker_send(remoting->broker, &caller, &remoting->send, &refusal)) {
        if (refusal.reason != REASON_OVER_QUOTA || !remoting->send.turn.is_granted)
            latencies_send_ends(
                remoting->latencies,
                latency_labels_of(request->frame.code, code_of_reason(refusal.reason), false),
                began_ns);
        refuse_send(remoting, request, &refusal);
    } else if (request->to.oneway) {
        if (remoting->send.turn.subject)
            throttle_sender(remoting, request->to.peer);
        reply_ok(request);
    } else {
        await_commit(remoting, request, began_ns);
    }
}

static void send_at_its_turn(struct request *request)
{
    serve_send(request->module, request, PACE_HAS_WAITED);
}

void handle_send(void *module, struct request *request)
{
    serve_send(module, request, pace_of(request));
}

static void answer_reply(void *request, const struct refusal *refusal)
{
    if (refusal) {
        reply_refusal(request, refusal);
        return;
    }
    /* Clients demand these of any send. */
    struct fields fields = {0};
    fields_add(&fields, "msgId", BYTES("0"));
    fields_add_int(&fields, "queueId", 0);
    fields_add_int(&fields, "queueOffset", 0);
    reply(request, RES_SUCCESS, &fields, NO_BYTES);
}

void handle_reply(void *module, struct request *request)
{
    struct remoting *remoting = module;
    request = request_keep(request);
    struct caller caller = caller_of(remoting, request);
    struct refusal refusal;
    if (send_read_frame(&remoting->send, &request->frame, &refusal))
        broker_reply(remoting->broker, &caller, &remoting->send, answer_reply, request);
    else
        reply_refusal(request, &refusal);
}

void handle_end_transaction(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    request = request_keep(request);
    request_audit_if_marked(request);
    struct field_reader reader = {&request->frame};
    struct transaction_end end = {.producer_group = frame_field(&request->frame, "producerGroup"),
                                  .transaction_id = frame_field(&request->frame, "transactionId")};
    end.half.queue_offset = (uint64_t)need_int(&reader, "tranStateTableOffset", 0, INT64_MAX);
    end.half.offset = (uint64_t)need_int(&reader, "commitLogOffset", 0, INT64_MAX);
    int64_t decision = need_int(&reader, "commitOrRollback", 0, SYS_TRANSACTION_ROLLBACK);
    end.commit = decision == SYS_TRANSACTION_COMMIT;
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(remoting, request);
    if (end.commit || decision == SYS_TRANSACTION_ROLLBACK)
        broker_end_transaction(remoting->broker, &caller, &end, reply_with_status, request);
    else
        reply_ok(request);
}

void handle_resume_transaction(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    uint64_t offset = 0;
    if (!need_offset_of_id(request, &offset))
        return;
    request = request_keep(request);
    struct caller caller = caller_of(remoting, request);
    broker_resume_transaction(remoting->broker, &caller, offset, reply_with_status, request);
}

static void answer_recall(void *arg, struct bytes message_id, const struct refusal *refusal)
{
    struct request *request = arg;
    const struct remoting *remoting = request->module;
    struct fields fields = {0};
    fields_add(&fields, "msgId", message_id);
    fields_add(&fields, "MSG_REGION", bytes_of(remoting->settings->region));
    if (refusal)
        reply_refusal(request, refusal);
    else
        reply(request, RES_SUCCESS, &fields, NO_BYTES);
}

void handle_recall(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    request = request_keep(request);
    struct caller caller = caller_of(remoting, request);
    broker_recall(remoting->broker, &caller, frame_field(&request->frame, "topic"),
                  frame_field(&request->frame, "recallHandle"), answer_recall, request);
}
