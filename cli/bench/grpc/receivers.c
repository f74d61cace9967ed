/* Simple consumers as the load. A message counts once its ack is answered. */
#include "cli/bench/grpc/load.h"
#include "common/clock.h"
#include "common/memory.h"

#define FILTER_BY_TAG 1
#define INVISIBLE_MS 60000
/* The least that Apache's proxy takes. */
#define POLL_MS 5000

/* One receive, or the acks of its messages, in flight. */
struct bench_receiver {
    struct consumer *consumer;
    size_t unanswered_acks;
    int64_t asked_ns;
    uint64_t bytes;
    uint64_t count;
};

struct consumer {
    struct receivers *receivers;
    struct channel *channel;
    const struct target *target;
    struct bench_receiver *slots;
};

struct receivers {
    struct bench *bench;
    struct consumer *all;
    size_t unanswered;
    uint64_t backlog;
    Pb__Resource topic;
    Pb__Resource group;
    Pb__FilterExpression filter;
    Pb__Time poll;
};

static void fail(struct receivers *receivers, struct error *err, const char *what)
{
    error_context(err, "cannot %s", what);
    bench_fail(receivers->bench, err);
}

static void received(void *arg, struct bytes messages, const struct error *failure);

static void receive(struct bench_receiver *slot)
{
    struct receivers *receivers = slot->consumer->receivers;
    const struct bench *bench = receivers->bench;
    uint64_t limit = (uint64_t)bench->options.messages;
    if (bench->stopping || (limit > 0 && bench->messages >= limit))
        return;
    Pb__Broker broker = PB__BROKER__INIT;
    PB_SET(broker, name, pb_bytes(bytes_of(slot->consumer->target->broker_name)));
    Pb__MessageQueue queue = PB__MESSAGE_QUEUE__INIT;
    queue.topic = &receivers->topic;
    queue.broker = &broker;
    Pb__Time invisible = pb_time(INVISIBLE_MS);
    Pb__ReceiveMessageRequest request = PB__RECEIVE_MESSAGE_REQUEST__INIT;
    request.group = &receivers->group;
    request.message_queue = &queue;
    request.filter_expression = &receivers->filter;
    request.invisible_duration = &invisible;
    request.long_polling_timeout = &receivers->poll;
    PB_SET(request, batch_size, (int32_t)bench->options.batch);
    *slot = (struct bench_receiver){slot->consumer, .asked_ns = steady_ns()};
    receivers->unanswered++;
    channel_call(slot->consumer->channel, "ReceiveMessage", &request.base, received, slot);
}

static void acked(void *arg, struct bytes messages, const struct error *failure)
{
    struct bench_receiver *slot = arg;
    struct receivers *receivers = slot->consumer->receivers;
    struct error err;
    receivers->unanswered--;
    if (!grpc_check_answer(messages, failure, &err)) {
        fail(receivers, &err, "acknowledge a message");
    } else if (--slot->unanswered_acks == 0) {
        receivers->bench->messages += slot->count;
        receivers->bench->bytes += slot->bytes;
        receive(slot);
    }
}

static void ack(struct bench_receiver *slot, const Pb__Message *message)
{
    struct receivers *receivers = slot->consumer->receivers;
    Pb__AckMessageEntry entry = PB__ACK_MESSAGE_ENTRY__INIT;
    PB_SET(entry, message_id, message->system_properties->message_id);
    PB_SET(entry, receipt_handle, message->system_properties->receipt_handle);
    Pb__AckMessageEntry *entries[] = {&entry};
    Pb__AckMessageRequest request = PB__ACK_MESSAGE_REQUEST__INIT;
    request.group = &receivers->group;
    request.topic = &receivers->topic;
    request.n_entries = COUNT_OF(entries);
    request.entries = entries;
    slot->count++;
    slot->bytes += message->body.len;
    slot->unanswered_acks++;
    receivers->unanswered++;
    channel_call(slot->consumer->channel, "AckMessage", &request.base, acked, slot);
}

static bool take_messages(struct bench_receiver *slot, struct bytes messages, struct error *err)
{
    bool ok = true;
    while (ok && messages.size > 0) {
        Pb__ReceiveMessageResponse *part =
            channel_next_message(&messages, &pb__receive_message_response__descriptor, err);
        ok = part && (!part->status || part->status->code == CODE_MESSAGE_NOT_FOUND ||
                      check_status(part->status, err));
        if (ok && part->message && part->message->system_properties)
            ack(slot, part->message);
        pb__receive_message_response__free_unpacked(part, NULL);
    }
    return ok;
}

/* After an empty poll, this slot has nothing more to do. */
static void received(void *arg, struct bytes messages, const struct error *failure)
{
    struct bench_receiver *slot = arg;
    struct receivers *receivers = slot->consumer->receivers;
    struct error err;
    receivers->unanswered--;
    if (failure)
        err = *failure;
    if (failure || !take_messages(slot, messages, &err))
        fail(receivers, &err, "receive");
    else if (slot->count > 0 && slot->asked_ns >= receivers->bench->start.ns)
        histogram_add(&receivers->bench->latency, steady_ns() - slot->asked_ns);
}

static void subscribed(void *arg, struct bytes messages, const struct error *failure)
{
    struct consumer *consumer = arg;
    struct receivers *receivers = consumer->receivers;
    struct error err;
    receivers->unanswered--;
    if (!grpc_check_answer(messages, failure, &err))
        fail(receivers, &err, "subscribe");
    for (int64_t i = 0; i < receivers->bench->options.in_flight; i++) {
        consumer->slots[i].consumer = consumer;
        receive(&consumer->slots[i]);
    }
}

/* Apache's proxy serves no receive before it has the client's settings. */
static void subscribe(struct consumer *consumer)
{
    struct receivers *receivers = consumer->receivers;
    Pb__SubscriptionEntry entry = PB__SUBSCRIPTION_ENTRY__INIT;
    entry.topic = &receivers->topic;
    entry.expression = &receivers->filter;
    Pb__SubscriptionEntry *entries[] = {&entry};
    Pb__Subscription subscription = PB__SUBSCRIPTION__INIT;
    subscription.group = &receivers->group;
    subscription.n_subscriptions = COUNT_OF(entries);
    subscription.subscriptions = entries;
    subscription.long_polling_timeout = &receivers->poll;
    Pb__Settings settings = PB__SETTINGS__INIT;
    PB_SET(settings, client_type, CLIENT_SIMPLE_CONSUMER);
    settings.subscription = &subscription;
    Pb__TelemetryCommand command = PB__TELEMETRY_COMMAND__INIT;
    command.settings = &settings;
    receivers->unanswered++;
    channel_call(consumer->channel, "Telemetry", &command.base, subscribed, consumer);
}

struct receivers *receivers_start(struct bench *bench)
{
    struct receivers *receivers = NEW(struct receivers);
    *receivers = (struct receivers){.bench = bench,
                                    .topic = pb_resource(bytes_of(bench->options.topic)),
                                    .group = pb_resource(BYTES(BENCH_GRPC_GROUP)),
                                    .filter = PB__FILTER_EXPRESSION__INIT,
                                    .poll = pb_time(POLL_MS)};
    PB_SET(receivers->filter, type, FILTER_BY_TAG);
    PB_SET(receivers->filter, expression, pb_bytes(BYTES("*")));
    for (size_t i = 0; i < bench->target_count; i++)
        receivers->backlog += bench->targets[i].backlog;
    if (receivers->backlog == 0) {
        struct error err;
        error_set(&err, "all of topic '%s' has been received; fill it by running without --pull",
                  bench->options.topic);
        bench_fail(bench, &err);
    }
    receivers->all = allocate_zeroed((size_t)bench->options.connections, sizeof *receivers->all);
    for (size_t i = 0; i < (size_t)bench->options.connections; i++) {
        struct consumer *consumer = &receivers->all[i];
        consumer->receivers = receivers;
        consumer->target = &bench->targets[i % bench->target_count];
        consumer->slots =
            allocate_zeroed((size_t)bench->options.in_flight, sizeof *consumer->slots);
        consumer->channel = channel_open(bench, consumer->target->grpc_address, NULL, NULL);
        subscribe(consumer);
    }
    return receivers;
}

/* The last polls of a drained topic would only add their wait to the time. */
bool receivers_done(const struct receivers *receivers)
{
    return receivers->unanswered == 0 || receivers->bench->messages >= receivers->backlog;
}

void receivers_free(struct receivers *receivers)
{
    if (!receivers)
        return;
    for (int64_t i = 0; i < receivers->bench->options.connections; i++) {
        channel_close(receivers->all[i].channel);
        free(receivers->all[i].slots);
    }
    free(receivers->all);
    free(receivers);
}
