#include "nameserver/grpc/service.h"

#include <stdio.h>

#include "common/grpc/client_settings.h"
#include "common/memory.h"
#include "nameserver/grpc/checks.h"
#include "nameserver/grpc/routes.h"
#include "nameserver/nameserver.h"

#define USUAL_PORT 8081
/* A node's default. Each node holds a send to its own setting. */
#define USUAL_BODY_BYTES (4 << 20)

struct access_point {
    const struct registry *registry;
    struct grpc_server *server;
    struct forwarder *forwarder;
    struct check_streams streams;
};

/* Only Rust's SDK sends its settings here. Groups are the nodes', so it gets the defaults. */
static void answer_settings(struct access_point *point, struct grpc_call *call)
{
    const Pb__Settings *settings = ((const Pb__TelemetryCommand *)call->request)->settings;
    if (settings && !grpc_check_settings(call, settings))
        return;
    if (settings && settings->publishing) {
        grpc_answer_producer(call, *settings, USUAL_BODY_BYTES);
    } else if (settings) {
        struct retry_policy retries;
        retry_policy_read(NULL, &retries);
        grpc_answer_consumer(call, *settings, &retries, false);
    }
    if (settings && settings->publishing && call->peer)
        check_streams_add(&point->streams, call);
    else
        grpc_finish(call);
}

static void handle(void *module, struct grpc_call *call)
{
    struct access_point *point = module;
    switch (call->method->id) {
    case GRPC_QUERY_ROUTE:
        grpc_answer_route(point->registry, call);
        break;
    case GRPC_QUERY_ASSIGNMENT:
        grpc_answer_assignment(point->registry, call);
        break;
    case GRPC_RECALL_MESSAGE:
        forwarder_take_recall(point->forwarder, call);
        break;
    case GRPC_END_TRANSACTION:
        forwarder_take_decision(point->forwarder, call);
        break;
    case GRPC_TELEMETRY:
        answer_settings(point, call);
        break;
    case GRPC_HEARTBEAT:
    case GRPC_NOTIFY_TERMINATION:
        grpc_reply_ok(call);
        break;
    default:
        grpc_refuse(call, CODE_NOT_IMPLEMENTED,
                    "this is a nameserver; %s goes to the endpoints in the topic's route",
                    call->method->name);
    }
}

static void print_address(const char *bind_name, uint16_t port)
{
    bool bare_ipv6 = strchr(bind_name, ':') && *bind_name != '[';
    printf(GRPC_WORDS "%s%s%s:%u\n", bare_ipv6 ? "[" : "", bind_name, bare_ipv6 ? "]" : "", port);
}

struct access_point *access_point_open(struct loop *loop, struct server *server,
                                       struct access *access, const struct routes *routes,
                                       struct error *err)
{
    const struct nameserver_settings *settings = routes->settings;
    struct access_point *point = NEW(struct access_point);
    point->registry = &routes->registry;
    point->forwarder = forwarder_new(loop, point->registry);
    point->streams = (struct check_streams){loop, point->registry, point->forwarder};
    point->server = grpc_server_new(
        server, (struct grpc_service){access, USUAL_BODY_BYTES, handle, .module = point});
    if (!grpc_server_listen(point->server, settings->bind_address, settings->grpc_port, USUAL_PORT,
                            err)) {
        access_point_close(point);
        return NULL;
    }
    if (grpc_server_port(point->server))
        print_address(settings->bind_address, grpc_server_port(point->server));
    return point;
}

void access_point_close(struct access_point *point)
{
    if (!point)
        return;
    forwarder_free(point->forwarder);
    check_streams_close(&point->streams);
    grpc_server_free(point->server);
    free(point);
}
