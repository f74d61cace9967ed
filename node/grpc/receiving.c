/* ReceiveMessage, which is a pop of all the topic's queues. A simple consumer goes through the
 * queue ids in turn, and would otherwise wait on an empty one. */
#include "common/clock.h"
#include "common/grpc/relay.h"
#include "node/broker/state/names.h"
#include "node/grpc/filters.h"
#include "node/grpc/handlers.h"
#include "node/grpc/tokens.h"
#include "store/properties.h"

/* An empty answer must arrive before the client's deadline, which Rust's sets to the poll's end. */
#define ANSWER_AHEAD_MS 500
/* About what a message takes beside its record. */
#define MESSAGE_EXTRA_BYTES 256

static struct position position_of(const Pb__ReceiveMessageRequest *request)
{
    return (struct position){resource_name(request->message_queue->topic),
                             resource_name(request->group), -1};
}

static struct position popped_position(const Pb__ReceiveMessageRequest *request,
                                       const struct pop_result *result)
{
    struct position position = position_of(request);
    if (result->retry_topic.size)
        position.topic = result->retry_topic;
    return position;
}

/* An application knows a retry by the topic where it failed, and its SDK acknowledges it there. */
static struct bytes origin_of(const Pb__ReceiveMessageRequest *request, const struct record *retry)
{
    struct bytes origin = properties_get(retry->properties, BYTES("RETRY_TOPIC"));
    struct refusal unused;
    return check_topic_name(origin, &unused) ? origin : position_of(request).topic;
}

static bool add_message(struct grpc_job *job, const struct record *record,
                        const struct delivery_token *token, bool is_first)
{
    struct grpc_call *call = job->call;
    char handle[TOKEN_MAX_BYTES];
    struct delivered_message delivered;
    delivered_message_init(&delivered, call, job->adapter->digester, record);
    PB_SET(delivered.system, receipt_handle, pb_bytes(format_delivery_token(token, handle)));
    Pb__ReceiveMessageResponse response = PB__RECEIVE_MESSAGE_RESPONSE__INIT;
    response.message = &delivered.message;
    bool fits = is_first || call->answer.size + delivered.message.body.len <= DELIVERED_MAX_BYTES;
    if (fits)
        grpc_encode(&call->answer, &response.base);
    delivered_message_release(&delivered);
    return fits;
}

static void add_messages(struct grpc_job *job, const struct pop_result *result)
{
    struct delivery_token token = {{popped_position(job->call->request, result),
                                    .pop_ms = result->pop_ms, .ordered = result->ordered},
                                   .is_retry = result->retry_topic.size > 0};
    struct bytes rest = result->records;
    bool has_room = true;
    for (size_t i = 0; i < result->count; i++) {
        struct record record;
        struct error err;
        INVARIANT(record_decode(rest, &record, &err));
        rest = bytes_after(rest, record.size);
        token.handle.position.queue_id = result->messages[i].queue_id;
        token.handle.queue_offset = result->messages[i].queue_offset;
        token.log_offset = record.offset;
        if (token.is_retry)
            record.topic = origin_of(job->call->request, &record);
        has_room = has_room && add_message(job, &record, &token, i == 0);
        /* Inflated bodies have filled the answer, so the rest go to the next poll. */
        if (!has_room)
            broker_take_back(job->adapter->uses.broker, &token.handle);
    }
}

static void answer_pop(void *arg, const struct pop_result *result, const struct refusal *refusal)
{
    struct grpc_job *job = arg;
    struct grpc_call *call = job->call;
    const Pb__ReceiveMessageRequest *request = call->request;
    if (refusal) {
        job_refuse(job, refusal);
        return;
    }
    /* A lease would hide for hours what never reached its consumer. */
    if (request->auto_renew && !grpc_is_cancelled(call))
        broker_lease(job->adapter->uses.broker, job_client_key(job), &call->origin,
                     popped_position(request, result), result);
    buffer_reserve(&call->answer, result->records.size + (result->count + 1) * MESSAGE_EXTRA_BYTES);
    Pb__ReceiveMessageResponse response = PB__RECEIVE_MESSAGE_RESPONSE__INIT;
    response.status = pb_status_ok();
    grpc_encode(&call->answer, &response.base);
    add_messages(job, result);
    Pb__Time now = pb_time(wall_ms());
    response.status = NULL;
    response.delivery_timestamp = &now;
    grpc_reply(call, &response.base);
}

static void charge(void *job, size_t bytes)
{
    grpc_charge(((struct grpc_job *)job)->call, bytes);
}

static int64_t wait_of(const struct grpc_call *call, const Pb__ReceiveMessageRequest *request)
{
    int64_t left_ms = call->deadline_ms ? call->deadline_ms - steady_ms() : INT32_MAX;
    left_ms -= MIN_OF(ANSWER_AHEAD_MS, left_ms / 2);
    if (request->long_polling_timeout)
        return MIN_OF(ms_of_pb(request->long_polling_timeout), left_ms);
    return call->deadline_ms ? left_ms : 0;
}

void grpc_handle_receive(struct grpc_job *job)
{
    struct grpc_call *call = job->call;
    struct broker *broker = job->adapter->uses.broker;
    const Pb__ReceiveMessageRequest *request = call->request;
    int64_t invisible_ms = request->auto_renew ? LEASE_MS : ms_of_pb(request->invisible_duration);
    if (!request->message_queue || request->batch_size < 1) {
        grpc_refuse(call, CODE_BAD_REQUEST, "a receive needs a queue and a batch size above 0");
        return;
    }
    if (invisible_ms <= 0) {
        grpc_refuse(call, CODE_ILLEGAL_INVISIBLE_TIME, "a receive needs an invisible time");
        return;
    }
    struct position position = position_of(request);
    struct pop_request pop = {.position = position,
                              .filter = filter_of_pb(request->filter_expression),
                              .max_messages = (size_t)MIN_OF(request->batch_size, POP_MAX_MESSAGES),
                              .invisible_ms = invisible_ms,
                              .wait_ms = wait_of(call, request),
                              .ordered = broker_group_is_fifo(broker, position.group),
                              .attempt_id = bytes_of_pb(request->attempt_id),
                              .with_retries = true};
    broker_pop(broker, &job->caller, &pop,
               (struct pop_listener){.done = answer_pop, .charge = charge, .arg = job});
}

static void ask_master_to_show(const struct grpc_job *job, ProtobufCBinaryData handle)
{
    const struct grpc_call *call = job->call;
    const Pb__ReceiveMessageRequest *receive = call->request;
    Pb__ChangeInvisibleDurationRequest request = PB__CHANGE_INVISIBLE_DURATION_REQUEST__INIT;
    request.group = receive->group;
    request.topic = receive->message_queue->topic;
    PB_SET(request, receipt_handle, handle);
    struct buffer encoded = {0};
    grpc_encode(&encoded, &request.base);
    struct grpc_call change = {.method = grpc_method_named(BYTES("ChangeInvisibleDuration")),
                               .message = bytes_after(buffer_bytes(&encoded), GRPC_PREFIX_BYTES),
                               .client_id = call->client_id,
                               .account = call->account,
                               .origin = call->origin,
                               .is_made_by_slave = true};
    grpc_relay_one_way(job->adapter->master, &change);
    buffer_free(&encoded);
}

/* The master does not hear of the cancel, so it may have leased them to a client that never got
 * them, and whose heartbeats would hide them for hours. */
void grpc_undo_forwarded_receive(const struct grpc_job *job, struct bytes answer)
{
    while (job->adapter->master && answer.size >= GRPC_PREFIX_BYTES) {
        size_t size = MIN_OF(load_be32(answer.data + 1), answer.size - GRPC_PREFIX_BYTES);
        Pb__ReceiveMessageResponse *part =
            pb__receive_message_response__unpack(NULL, size, answer.data + GRPC_PREFIX_BYTES);
        if (part && part->message && part->message->system_properties)
            ask_master_to_show(job, part->message->system_properties->receipt_handle);
        pb__receive_message_response__free_unpacked(part, NULL);
        answer = bytes_after(answer, GRPC_PREFIX_BYTES + size);
    }
}
