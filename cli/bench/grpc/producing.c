/* A gRPC producer's calls: the route, and sends. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/bench/grpc/load.h"
#include "common/clock.h"
#include "common/memory.h"
#include "common/message_type.h"
#include "common/net/address.h"

#define SCHEME_NAME 3
#define ENCODING_PLAIN 1
/* A new topic takes a moment to reach the routes. */
#define ROUTE_AGAIN_MS 100

struct route_query {
    struct bench *bench;
    bool is_answered;
    bool may_change;
    struct error why;
};

static void take_queue(struct bench *bench, const Pb__Broker *broker)
{
    if (!broker || broker->id != 0 || !broker->endpoints || broker->endpoints->n_addresses == 0)
        return;
    const Pb__Address *address = broker->endpoints->addresses[0];
    struct bytes host = bytes_of_pb(address->host);
    bool is_ipv6 = host.size > 0 && memchr(host.data, ':', host.size);
    for (struct target *t = bench->targets; t < bench->targets + bench->target_count; t++)
        if (!t->grpc_address && bytes_equal(bytes_of_pb(broker->name), bytes_of(t->broker_name)))
            t->grpc_address = text_format("%s%.*s%s:%d", is_ipv6 ? "[" : "", BYTES_ARG(host),
                                          is_ipv6 ? "]" : "", address->port);
}

static void routed(void *arg, struct bytes messages, const struct error *failure)
{
    struct route_query *query = arg;
    query->is_answered = true;
    if (failure) {
        query->why = *failure;
        return;
    }
    Pb__QueryRouteResponse *route =
        channel_next_message(&messages, &pb__query_route_response__descriptor, &query->why);
    if (!route)
        return;
    query->may_change = check_status(route->status, &query->why) ||
                        (route->status && route->status->code == CODE_TOPIC_NOT_FOUND);
    for (size_t i = 0; i < route->n_message_queues; i++)
        take_queue(query->bench, route->message_queues[i]->broker);
    pb__query_route_response__free_unpacked(route, NULL);
}

static const struct target *first_unrouted(const struct bench *bench)
{
    for (size_t i = 0; i < bench->target_count; i++)
        if (!bench->targets[i].grpc_address)
            return &bench->targets[i];
    return NULL;
}

static void wake(void *arg)
{
    (void)arg;
}

static bool ask_until_routed(struct bench *bench, struct channel *channel,
                             const Pb__QueryRouteRequest *request, struct route_query *query)
{
    int64_t deadline_ms = steady_ms() + REMOTE_TIMEOUT_MS;
    for (;;) {
        *query = (struct route_query){bench};
        error_set(&query->why, "no answer names %s", first_unrouted(bench)->broker_name);
        channel_call(channel, "QueryRoute", &request->base, routed, query);
        while (!query->is_answered && !bench->failed && steady_ms() < deadline_ms)
            loop_wait(bench->loop);
        if (!first_unrouted(bench) || !query->may_change || steady_ms() >= deadline_ms)
            return !first_unrouted(bench);
        remote_pause(bench->remote, ROUTE_AGAIN_MS);
    }
}

bool grpc_find_targets(struct bench *bench, struct error *err)
{
    char host[ADDRESS_MAX_BYTES];
    uint16_t port;
    if (!address_split(bench->options.grpc, host, &port, err))
        return error_context(err, "--grpc");
    /* Apache's proxy makes its routes from the address by which it was reached. */
    Pb__Address address = PB__ADDRESS__INIT;
    PB_SET(address, host, pb_bytes(bytes_of(host)));
    PB_SET(address, port, port);
    Pb__Address *addresses[] = {&address};
    Pb__Endpoints endpoints = PB__ENDPOINTS__INIT;
    PB_SET(endpoints, scheme, SCHEME_NAME);
    endpoints.n_addresses = COUNT_OF(addresses);
    endpoints.addresses = addresses;
    Pb__Resource topic = pb_resource(bytes_of(bench->options.topic));
    Pb__QueryRouteRequest request = PB__QUERY_ROUTE_REQUEST__INIT;
    request.topic = &topic;
    request.endpoints = &endpoints;

    struct timer *deadline = timer_new(bench->loop, wake, NULL);
    timer_every(deadline, ROUTE_AGAIN_MS);
    struct channel *channel = channel_open(bench, bench->options.grpc, NULL, NULL);
    struct route_query query;
    bool ok = ask_until_routed(bench, channel, &request, &query);
    channel_close(channel);
    timer_free(deadline);
    if (ok)
        return true;
    *err = bench->failed ? bench->error : query.why;
    return error_context(err, "cannot get the gRPC route of '%s'", bench->options.topic);
}

struct sent_message {
    Pb__Message message;
    Pb__SystemProperties system;
    ProtobufCBinaryData key;
    char key_text[sizeof "key-00000000"];
    char id[sizeof "01" + 32];
};

static void describe(struct sent_message *out, uint64_t run_id, uint64_t number)
{
    (void)snprintf(out->key_text, sizeof out->key_text, "key-%08" PRIX32, (uint32_t)number);
    (void)snprintf(out->id, sizeof out->id, "01%016" PRIX64 "%016" PRIX64, run_id, number);
    out->key = pb_bytes(bytes_of(out->key_text));
    pb__system_properties__init(&out->system);
    out->system.n_keys = 1;
    out->system.keys = &out->key;
    PB_SET(out->system, tag, pb_bytes(BYTES("TagA")));
    PB_SET(out->system, message_id, pb_bytes(bytes_of(out->id)));
    PB_SET(out->system, body_encoding, ENCODING_PLAIN);
    PB_SET(out->system, message_type, MESSAGE_NORMAL);
    PB_SET(out->system, born_host, pb_bytes(BYTES("gantry-bench")));
    pb__message__init(&out->message);
    out->message.system_properties = &out->system;
}

void grpc_send(struct channel *channel, struct send_template *template,
               const struct bench_send *send, int64_t born_ms, channel_callback done, void *arg)
{
    size_t size = template->bodies->size;
    uint8_t *body = buffer_reserve(&template->body, template->batch * size);
    Pb__Resource topic = pb_resource(bytes_of(template->topic));
    Pb__Time born = pb_time(born_ms);
    struct sent_message *all = reallocate(NULL, template->batch, sizeof *all);
    Pb__SendMessageRequest request = PB__SEND_MESSAGE_REQUEST__INIT;
    request.n_messages = template->batch;
    request.messages = reallocate(NULL, template->batch, sizeof(Pb__Message *));
    for (size_t i = 0; i < template->batch; i++, body += size) {
        describe(&all[i], template->run_id, send->number + i);
        body_write(template->bodies, send->number + i, send->due_ns, body);
        PB_SET(all[i].message, body, pb_bytes((struct bytes){body, size}));
        all[i].message.topic = &topic;
        all[i].system.born_timestamp = &born;
        request.messages[i] = &all[i].message;
    }
    channel_call(channel, "SendMessage", &request.base, done, arg);
    free(request.messages);
    free(all);
}

bool grpc_check_answer(struct bytes messages, const struct error *failure, struct error *err)
{
    if (failure) {
        *err = *failure;
        return false;
    }
    Pb__StatusResponse *answer =
        channel_next_message(&messages, &pb__status_response__descriptor, err);
    bool ok = answer && check_status(answer->status, err);
    pb__status_response__free_unpacked(answer, NULL);
    return ok;
}
