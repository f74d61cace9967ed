/* Producers' calls: sends, the ends of transactions, and recalls. */
#include "node/grpc/handlers.h"
#include "node/grpc/submission.h"
#include "node/grpc/tokens.h"
#include "store/properties.h"

#define RESOLUTION_COMMIT 1
#define RESOLUTION_ROLLBACK 2

/* A send whose answer is written, while it waits for group commit. */
struct unconfirmed_send {
    struct send_waiter waiter;
    struct grpc_job *job;
    int64_t began_ns;
};

static void note_latency(const struct grpc_job *job, bool succeeded, int64_t began_ns)
{
    static const char request[] = "grpc_send_message";
    static const struct latency_labels labels[] = {{request, "refused"}, {request, "success"}};
    latencies_send_ends(job->adapter->uses.latencies, labels[succeeded], began_ns);
}

static void answer_send(struct send_waiter *waiter, const struct refusal *doubt)
{
    const struct unconfirmed_send *send = CONTAINER_OF(waiter, struct unconfirmed_send, waiter);
    struct grpc_call *call = send->job->call;
    note_latency(send->job, !doubt, send->began_ns);
    if (!doubt) {
        grpc_finish(call);
        return;
    }
    call->answer.size = 0;
    job_refuse(send->job, doubt);
}

static void write_results(const struct grpc_job *job, const struct send *send)
{
    struct grpc_call *call = job->call;
    const Pb__SendMessageRequest *request = call->request;
    Pb__SendMessageResponse response = PB__SEND_MESSAGE_RESPONSE__INIT;
    PB_SET(response, status, pb_bytes(buffer_bytes(&job->adapter->encoded_ok)));
    response.n_entries = request->n_messages;
    response.entries = grpc_allocate(call, response.n_entries * sizeof(Pb__SendResultEntry *));
    for (size_t i = 0; i < response.n_entries; i++) {
        const struct record *record = &send->records[i];
        Pb__SendResultEntry *entry = response.entries[i] = grpc_allocate(call, sizeof *entry);
        pb__send_result_entry__init(entry);
        PB_SET(*entry, status, response.status);
        PB_SET(*entry, message_id, request->messages[i]->system_properties->message_id);
        if (entry->message_id.len == 0)
            entry->message_id = pb_bytes(properties_get(record->properties, BYTES("UNIQ_KEY")));
        PB_SET(*entry, offset, (int64_t)record->queue_offset);
        if (send->token_kind == TOKEN_RECALL_HANDLE)
            PB_SET(*entry, recall_handle, pb_bytes(send->token));
        if (send->token_kind == TOKEN_TRANSACTION_ID)
            PB_SET(*entry, transaction_id,
                   format_transaction_id(call,
                                         (struct half_id){record->queue_offset, record->offset},
                                         job->adapter->uses.settings->broker_name));
    }
    grpc_encode(&call->answer, &response.base);
}

static bool is_same_kind(struct sent_kind a, struct sent_kind b)
{
    return a.type == b.type && a.priority == b.priority && bytes_equal(a.group, b.group);
}

/* Several messages are a batch, which is stored whole in one queue. */
static bool read_send(struct grpc_job *job, struct send *send, struct sent_kind *kind,
                      struct bad_message *bad)
{
    const Pb__SendMessageRequest *request = job->call->request;
    bad->code = CODE_BAD_REQUEST;
    if (request->n_messages == 0 || request->n_messages > BATCH_MAX_MESSAGES)
        return error_set(&bad->why, "a send takes 1 to %d messages", BATCH_MAX_MESSAGES);
    /* There are no producer groups, and a transaction's check goes to a producer of its topic. */
    send->producer_group = send->topic = resource_name(request->messages[0]->topic);
    send->queue_id = -1;
    send->max_reconsumes = -1;
    send->batch = request->n_messages > 1;
    send->body_bytes = send->count = 0;
    for (size_t i = 0; i < request->n_messages; i++) {
        struct record record;
        struct sent_kind own;
        struct refusal within_the_limit;
        if (!read_submission(job->call, request->messages[i], &job->adapter->properties, &record,
                             i ? &own : kind, bad))
            return false;
        if (i > 0 && (!is_same_kind(own, *kind) ||
                      !bytes_equal(resource_name(request->messages[i]->topic), send->topic)))
            return error_set(&bad->why, "the messages of one send need the same topic, type, "
                                        "message group and priority");
        send->body_bytes += record.body.size;
        INVARIANT(send_add(send, &record, &within_the_limit));
    }
    return true;
}

struct throttled_call {
    struct turn_waiter waiter;
    struct grpc_job *job;
    struct refusal refusal;
};

static void serve_send(struct grpc_job *job, enum send_pace pace);

/* Python's SDK gives up at TOO_MANY_REQUESTS, and tries again after any other code. */
static void end_wait(struct turn_waiter *waiter)
{
    struct throttled_call *throttled = CONTAINER_OF(waiter, struct throttled_call, waiter);
    struct grpc_call *call = throttled->job->call;
    if (waiter->turn.is_granted && !grpc_is_cancelled(call))
        serve_send(throttled->job, PACE_HAS_WAITED);
    else if (bytes_equal(call->language, BYTES("PYTHON")))
        grpc_refuse(call, CODE_HA_NOT_AVAILABLE, "%s", throttled->refusal.why.text);
    else
        job_refuse(throttled->job, &throttled->refusal);
}

static void refuse_send(struct grpc_job *job, const struct refusal *refusal, int64_t began_ns)
{
    const struct send_turn *turn = &job->adapter->send.turn;
    bool is_throttled = refusal->reason == REASON_OVER_QUOTA;
    if (!is_throttled || !turn->is_granted)
        note_latency(job, false, began_ns);
    if (!is_throttled) {
        job_refuse(job, refusal);
        return;
    }
    struct throttled_call *throttled = grpc_allocate(job->call, sizeof *throttled);
    *throttled = (struct throttled_call){{end_wait, *turn}, job, *refusal};
    broker_await_turn(job->adapter->uses.broker, &throttled->waiter);
}

static void serve_send(struct grpc_job *job, enum send_pace pace)
{
    struct grpc_adapter *adapter = job->adapter;
    adapter->send.pace = pace;
    int64_t began_ns = latencies_send_begins(adapter->uses.latencies);
    struct sent_kind kind = {0};
    struct bad_message bad;
    struct refusal refusal;
    const Pb__SendMessageRequest *request = job->call->request;
    /* First, since reading the messages may inflate megabytes. */
    if (request->n_messages > 0 &&
        !authorize_topic(adapter->uses.access, &job->caller,
                         resource_name(request->messages[0]->topic), RIGHT_PUB, &refusal)) {
        refuse_send(job, &refusal, began_ns);
    } else if (!read_send(job, &adapter->send, &kind, &bad)) {
        note_latency(job, false, began_ns);
        grpc_refuse(job->call, bad.code, "%s", bad.why.text);
    } else if (!broker_send_typed(adapter->uses.broker, &job->caller, &adapter->send, kind,
                                  &refusal)) {
        refuse_send(job, &refusal, began_ns);
    } else {
        struct unconfirmed_send *send = grpc_allocate_lasting(job->call, sizeof *send);
        *send = (struct unconfirmed_send){{answer_send, adapter->send.new_route}, job, began_ns};
        write_results(job, &adapter->send);
        grpc_drop_request(job->call);
        broker_confirm_send(adapter->uses.broker, &send->waiter);
    }
}

void grpc_handle_send(struct grpc_job *job)
{
    serve_send(job, PACE_MAY_WAIT);
}

void grpc_handle_end_transaction(struct grpc_job *job)
{
    const Pb__EndTransactionRequest *request = job->call->request;
    struct transaction_end end = {.producer_group = resource_name(request->topic),
                                  .transaction_id = bytes_of_pb(request->message_id),
                                  .commit = request->resolution == RESOLUTION_COMMIT};
    if (!parse_transaction_id(bytes_of_pb(request->transaction_id), &end.half))
        grpc_refuse(job->call, CODE_INVALID_TRANSACTION_ID, "no send gave that transaction id");
    else if (end.commit || request->resolution == RESOLUTION_ROLLBACK)
        broker_end_transaction(job->adapter->uses.broker, &job->caller, &end, job_answer_status,
                               job);
    else /* A checker does not know yet. */
        grpc_reply_ok(job->call);
}

static void answer_recall(void *arg, struct bytes message_id, const struct refusal *refusal)
{
    struct grpc_job *job = arg;
    if (refusal) {
        job_refuse(job, refusal);
        return;
    }
    Pb__RecallMessageResponse response = PB__RECALL_MESSAGE_RESPONSE__INIT;
    response.status = pb_status_ok();
    PB_SET(response, message_id, grpc_text(job->call, message_id));
    grpc_reply(job->call, &response.base);
}

void grpc_handle_recall(struct grpc_job *job)
{
    const Pb__RecallMessageRequest *request = job->call->request;
    broker_recall(job->adapter->uses.broker, &job->caller, resource_name(request->topic),
                  bytes_of_pb(request->recall_handle), answer_recall, job);
}
