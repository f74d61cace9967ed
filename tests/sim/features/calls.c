/* The simulator's adapter: it turns the models' questions into operations of broker.h. */
#include "common/memory.h"
#include "tests/sim/features/model.h"

struct pending_call {
    struct sim_call call;
    struct sim_host *host;
    struct sim_answer answer;
    struct send_waiter waiter;
    struct buffer token;
    bool *is_answered; /* For a pull. */
};

static struct broker *broker_of(struct sim_call call)
{
    return call.pair->master->broker;
}

static struct caller caller_for(struct sim_call call)
{
    return (struct caller){.session = &call.pair->master->usual.session,
                           .request_name = "simulated",
                           .forward_id = call.forward_id};
}

static struct pending_call *begin(struct sim_call call)
{
    struct pending_call *pending = NEW(struct pending_call);
    *pending = (struct pending_call){call, call.pair->master};
    return pending;
}

static void finish(void *arg, const struct refusal *refusal)
{
    struct pending_call *pending = arg;
    pending->answer.ok = !refusal;
    pending->answer.refusal = refusal;
    if (!pending->host->is_up)
        pending->answer = (struct sim_answer){0};
    if (pending->call.answered)
        pending->call.answered(pending->call.pair, pending->call.number, &pending->answer);
    buffer_free(&pending->token);
    free(pending);
}

void ask_put_topic(struct sim_call call, const char *topic, const char *attributes)
{
    struct caller caller = caller_for(call);
    struct topic wanted = {bytes_of(topic), 1, 1, PERM_READ | PERM_WRITE};
    wanted.attributes = bytes_of(attributes);
    broker_put_topics(broker_of(call), &caller, &wanted, 1, finish, begin(call));
    pair_settle(call.pair);
}

void ask_put_group(struct sim_call call, const char *config)
{
    struct caller caller = caller_for(call);
    struct error err;
    const struct json *document = json_parse(bytes_of(config), &err);
    assert_non_null(document);
    broker_put_groups(broker_of(call), &caller, document, finish, begin(call));
    json_free(document);
    pair_settle(call.pair);
}

void ask_delete(struct sim_call call, enum deleted_kind kind, const char *name)
{
    struct caller caller = caller_for(call);
    if (kind == DELETED_TOPIC)
        broker_delete_topic(broker_of(call), &caller, bytes_of(name), finish, begin(call));
    else
        broker_delete_group(broker_of(call), &caller, bytes_of(name), finish, begin(call));
    pair_settle(call.pair);
}

static void confirmed(struct send_waiter *waiter, const struct refusal *doubt)
{
    finish(CONTAINER_OF(waiter, struct pending_call, waiter), doubt);
}

void ask_send(struct sim_call call, const char *topic, const char *properties, size_t copies)
{
    char digits[DECIMAL_MAX_BYTES];
    struct record message = {.born_ms = wall_ms(),
                             .body = {(uint8_t *)digits, format_decimal(digits, call.number)},
                             .properties = bytes_of(properties)};
    struct send send = {.producer_group = BYTES(GROUP),
                        .topic = bytes_of(topic),
                        .template_topic = BYTES("TBW102"),
                        .template_queues = 1,
                        .max_reconsumes = -1,
                        .batch = copies > 1,
                        .body_bytes = copies * message.body.size};
    struct refusal refusal;
    while (send.count < copies)
        assert_true(send_add(&send, &message, &refusal));
    struct caller caller = caller_for(call);
    struct pending_call *pending = begin(call);
    if (broker_send(broker_of(call), &caller, &send, &refusal)) {
        buffer_add(&pending->token, send.token);
        pending->answer =
            (struct sim_answer){.queue_offset = (int64_t)send.records[0].queue_offset,
                                .log_offset = (int64_t)send.records[copies - 1].offset,
                                .token = buffer_bytes(&pending->token)};
        pending->waiter.done = confirmed;
        broker_confirm_send(broker_of(call), &pending->waiter);
    } else {
        finish(pending, &refusal);
    }
    send_free(&send);
    pair_settle(call.pair);
}

void ask_end_transaction(struct sim_call call, int64_t queue_offset, int64_t log_offset,
                         bool commit)
{
    struct caller caller = caller_for(call);
    struct transaction_end end = {.half = {(uint64_t)queue_offset, (uint64_t)log_offset},
                                  .producer_group = BYTES(GROUP),
                                  .commit = commit};
    broker_end_transaction(broker_of(call), &caller, &end, finish, begin(call));
    pair_settle(call.pair);
}

static void recalled(void *pending, struct bytes message_id, const struct refusal *refusal)
{
    (void)message_id;
    finish(pending, refusal);
}

void ask_recall(struct sim_call call, const char *topic, const char *handle)
{
    struct caller caller = caller_for(call);
    broker_recall(broker_of(call), &caller, bytes_of(topic), bytes_of(handle), recalled,
                  begin(call));
    pair_settle(call.pair);
}

void ask_send_back(struct sim_call call, const char *group, int64_t log_offset, int delay_level)
{
    struct caller caller = caller_for(call);
    struct failed_message failed = {bytes_of(group), (uint64_t)log_offset, delay_level, -1};
    broker_send_back(broker_of(call), &caller, &failed, finish, begin(call));
    pair_settle(call.pair);
}

static void pulled(void *arg, const struct pull_result *result, const struct refusal *refusal)
{
    struct pending_call *pending = arg;
    *pending->is_answered = true;
    pending->answer.pulled = result;
    finish(pending, refusal);
    for (size_t i = 0; i < result->count; i++)
        slice_release(&result->records[i]);
}

static void *keep_pull(void *pending, size_t bytes)
{
    (void)bytes;
    return pending;
}

void ask_pull(struct sim_call call, struct sim_session *session, const struct pull_request *pull)
{
    struct caller caller = {.session = &session->session, .request_name = "simulated"};
    struct pending_call *pending = begin(call);
    bool is_answered = false;
    pending->host = session->host;
    pending->is_answered = &is_answered;
    broker_pull(session->host->broker, &caller, pull,
                (struct pull_listener){pulled, keep_pull, pending});
    pair_await(call.pair, &is_answered);
}

void ask_commit_one_way(struct sim_call call, struct position position, int64_t offset)
{
    struct caller caller = caller_for(call);
    struct offset_commit commit = {position, offset, .is_one_way = true};
    broker_commit_offset(broker_of(call), &caller, &commit, finish, begin(call));
    pair_settle(call.pair);
}

static void offset_found(void *arg, int64_t offset, const struct refusal *refusal)
{
    struct pending_call *pending = arg;
    pending->answer.queue_offset = offset;
    finish(pending, refusal);
}

void ask_query_offset(struct sim_call call, struct position position)
{
    struct caller caller = caller_for(call);
    broker_query_offset(broker_of(call), &caller, position, false, offset_found, begin(call));
    pair_settle(call.pair);
}

static void locked(void *arg, const bool *granted, const struct refusal *refusal)
{
    struct pending_call *pending = arg;
    pending->answer.granted = !refusal && granted[0];
    finish(pending, refusal);
}

void ask_lock(struct sim_call call, struct position position, const char *client_id)
{
    struct caller caller = caller_for(call);
    struct topic_queue queue = {position.topic, position.queue_id};
    struct lock_request request = {position.group, bytes_of(client_id), &queue, 1};
    broker_lock(broker_of(call), &caller, &request, locked, begin(call));
    pair_settle(call.pair);
}

void ask_unlock(struct sim_call call, struct position position, const char *client_id)
{
    struct caller caller = caller_for(call);
    struct topic_queue queue = {position.topic, position.queue_id};
    struct lock_request request = {position.group, bytes_of(client_id), &queue, 1};
    broker_unlock(broker_of(call), &caller, &request, finish, begin(call));
    pair_settle(call.pair);
}

static void popped(void *arg, const struct pop_result *result, const struct refusal *refusal)
{
    struct pending_call *pending = arg;
    pending->answer.popped = result;
    finish(pending, refusal);
}

void ask_pop(struct sim_call call, struct position position, int most, int64_t invisible_ms)
{
    struct caller caller = caller_for(call);
    struct pop_request request = {.position = position,
                                  .max_messages = (size_t)most,
                                  .invisible_ms = invisible_ms,
                                  .from_start = true};
    broker_pop(broker_of(call), &caller, &request,
               (struct pop_listener){.done = popped, .arg = begin(call)});
    pair_settle(call.pair);
}

void ask_ack(struct sim_call call, struct receipt_handle handle)
{
    struct caller caller = caller_for(call);
    broker_ack(broker_of(call), &caller, &handle, finish, begin(call));
    pair_settle(call.pair);
}
