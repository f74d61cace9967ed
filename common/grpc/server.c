#include "common/grpc/server.h"

#include "common/auth/managed.h"
#include "common/grpc/peer.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/proxy/balancers.h"

static void dispatch(struct grpc_server *server, struct grpc_call *call)
{
    if (grpc_is_cancelled(call))
        grpc_finish(call);
    else
        server->service.handle(server->service.module, call);
}

static void release_held(void *arg)
{
    struct grpc_server *server = arg;
    for (struct grpc_call *call; !server->holds_appends && (call = STAILQ_FIRST(&server->held));) {
        STAILQ_REMOVE_HEAD(&server->held, held_link);
        dispatch(server, call);
    }
}

void grpc_server_take(struct grpc_server *server, struct grpc_call *call)
{
    if (!grpc_gate_admits(server->service.access, &call->peer->login, call))
        return;
    if (call->method->id == GRPC_SYNC_LITE_SUBSCRIPTION)
        grpc_refuse(call, CODE_NOT_IMPLEMENTED, "lite topics are not supported");
    else if (call->method->appends && (server->holds_appends || !STAILQ_EMPTY(&server->held)))
        STAILQ_INSERT_TAIL(&server->held, call, held_link);
    else
        dispatch(server, call);
}

void grpc_server_hold_appends(struct grpc_server *server, bool held)
{
    server->holds_appends = held;
    if (!held && !STAILQ_EMPTY(&server->held))
        loop_defer(server->resources.loop, &server->release_task);
}

static void close_revoked(void *arg)
{
    struct grpc_server *server = arg;
    for (struct grpc_peer *peer = LIST_FIRST(&server->peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, link);
        if (access_has_revoked(server->service.access, &peer->login))
            grpc_peer_close(peer);
    }
}

struct grpc_server *grpc_server_new(struct server *host, struct grpc_service service)
{
    struct grpc_server *server = NEW(struct grpc_server);
    server->host = host;
    server->resources = server_resources(host);
    server->service = service;
    server->limits.budget = server->resources.budget;
    server->limits.send_max_bytes = service.send_max_bytes;
    server->pins = 1;
    STAILQ_INIT(&server->held);
    server->release_task = (struct task){.run = release_held, .arg = server};
    server_add_handlers(host, grpc_relay_requests, server);
    access_on_revoke(service.access, PORT_GRPC, close_revoked, server);
    return server;
}

static void admit(void *arg, struct connection *connection)
{
    struct grpc_server *server = arg;
    if (server_admit_guest(server->host, connection))
        grpc_peer_accept(server, connection);
}

static void accepted(void *arg, struct connection *connection)
{
    struct grpc_server *server = arg;
    if (server->balancers)
        balancers_accept(server->balancers, connection);
    else
        admit(server, connection);
}

bool grpc_server_listen(struct grpc_server *server, const char *bind_name, int64_t setting,
                        uint16_t usual_port, struct error *err)
{
    struct loop *loop = server->resources.loop;
    const char *balancers = server->resources.balancer_addresses;
    if (setting < 0)
        return true;
    if (balancers && *balancers)
        server->balancers = balancers_new(loop, balancers, admit, server);
    server->listener = listener_open(loop, bind_name, setting ? (uint16_t)setting : usual_port,
                                     accepted, server, err);
    /* Settings that say nothing of gRPC must start. */
    if (!server->listener && setting == 0) {
        server->listener = listener_open(loop, bind_name, 0, accepted, server, err);
        if (server->listener)
            log_info("gRPC is on port %u, since %u is taken; grpcServerPort chooses one",
                     listener_port(server->listener), usual_port);
    }
    return server->listener || error_context(err, "grpcServerPort");
}

uint16_t grpc_server_port(const struct grpc_server *server)
{
    return server->listener ? listener_port(server->listener) : 0;
}

void grpc_server_close(struct grpc_server *server)
{
    access_on_revoke(server->service.access, PORT_GRPC, NULL, NULL);
    listener_close(server->listener);
    server->listener = NULL;
    balancers_free(server->balancers);
    server->balancers = NULL;
    while (!LIST_EMPTY(&server->peers))
        grpc_peer_close(LIST_FIRST(&server->peers));
    /* They are all cancelled by now. */
    server->holds_appends = false;
    release_held(server);
    loop_cancel(server->resources.loop, &server->release_task);
}

void grpc_server_unpin(struct grpc_server *server)
{
    if (--server->pins == 0)
        free(server);
}

void grpc_server_free(struct grpc_server *server)
{
    if (!server)
        return;
    grpc_server_close(server);
    grpc_server_unpin(server);
}
