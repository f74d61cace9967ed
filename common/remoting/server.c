#include "common/remoting/server.h"

#include "common/clock.h"
#include "common/memory.h"
#include "common/net/budget.h"
#include "common/net/descriptors.h"
#include "common/net/network_loops.h"
#include "common/net/proxy/balancers.h"
#include "common/remoting/peer.h"
#include "common/remoting/settings.h"

#define IDLE_CHECKS_PER_LIMIT 12

static void close_idle_peers(void *arg)
{
    struct server *server = arg;
    int64_t now_ms = steady_ms();
    server->pins++;
    /* A close watcher may close the server, and with it the next peer. */
    for (struct peer *peer = TAILQ_FIRST(&server->peers), *next; peer && server->peer_count > 0;
         peer = next) {
        next = TAILQ_NEXT(peer, link);
        if (peer_is_idle(peer, now_ms))
            peer_close(peer);
    }
    server_unpin(server);
}

static void release_held_peers(void *arg)
{
    struct server *server = arg;
    server->pins++;
    while (!server->holds_appends && !TAILQ_EMPTY(&server->held_peers))
        peer_release(TAILQ_FIRST(&server->held_peers));
    server_unpin(server);
}

struct server *server_new(struct loop *loop)
{
    struct server *server = NEW(struct server);
    server->loop = loop;
    server->pins = 1;
    TAILQ_INIT(&server->peers);
    TAILQ_INIT(&server->held_peers);
    server->release_task = (struct task){.run = release_held_peers, .arg = server};
    server->idle_timer = timer_new(loop, close_idle_peers, server);
    server_set_idle_limit(server, DEFAULT_IDLE_SECONDS * INT64_C(1000));
    TAILQ_INIT(&server->silent_peers);
    server->max_connections = DEFAULT_MAX_CONNECTIONS;
    server->budget = budget_new(DEFAULT_MAX_BUFFERED_BYTES);
    return server;
}

void server_configure(struct server *server, const struct server_settings *settings)
{
    INVARIANT(server->listener_count == 0 && !server->network_loops);
    descriptors_raise_limit();
    server->max_connections = (size_t)settings->max_connections;
    server->balancer_addresses = settings->balancers;
    budget_free(server->budget);
    server->budget = budget_new((size_t)settings->max_buffered_bytes);
    server_set_idle_limit(server, settings->idle_seconds * 1000);
    size_t loops =
        settings->network_loops < 0 ? network_loops_advised() : (size_t)settings->network_loops;
    if (loops > 0)
        server->network_loops = network_loops_new(server->loop, loops);
}

void server_set_idle_limit(struct server *server, int64_t limit_ms)
{
    server->idle_limit_ms = limit_ms;
    if (limit_ms > 0)
        timer_every(server->idle_timer, limit_ms / IDLE_CHECKS_PER_LIMIT);
    else
        timer_stop(server->idle_timer);
}

bool server_listen(struct server *server, const char *bind_name, uint16_t port, struct error *err)
{
    INVARIANT(server->listener_count < COUNT_OF(server->listeners));
    if (!server->balancers && server->balancer_addresses && *server->balancer_addresses)
        server->balancers =
            balancers_new(server->loop, server->balancer_addresses, server_admit, server);
    struct listener *listener =
        server->balancers
            ? listener_open(server->loop, bind_name, port, balancers_accept, server->balancers, err)
            : listener_open(server->loop, bind_name, port, server_admit, server, err);
    if (listener)
        server->listeners[server->listener_count++] = listener;
    return listener != NULL;
}

uint16_t server_port(const struct server *server)
{
    return server->listener_count > 0 ? listener_port(server->listeners[0]) : 0;
}

void server_close(struct server *server)
{
    while (server->listener_count > 0)
        listener_close(server->listeners[--server->listener_count]);
    balancers_free(server->balancers);
    server->balancers = NULL;
    while (!TAILQ_EMPTY(&server->peers))
        peer_close(TAILQ_FIRST(&server->peers));
    network_loops_hurry(server->network_loops);
}

void server_unpin(struct server *server)
{
    if (--server->pins == 0)
        free(server);
}

void server_free(struct server *server)
{
    if (!server)
        return;
    server_close(server);
    loop_cancel(server->loop, &server->release_task);
    timer_free(server->idle_timer);
    network_loops_free(server->network_loops);
    server->network_loops = NULL;
    budget_free(server->budget);
    server->freed = true;
    server_unpin(server);
}

/* The slot that holds the code's low 16 bits, or else the free one where they belong. */
static size_t find_slot(const struct server *server, int code)
{
    size_t slot = (uint16_t)code % ROUTE_SLOTS;
    while (server->routes[slot].type && (uint16_t)server->routes[slot].type->code != (uint16_t)code)
        slot = (slot + 1) % ROUTE_SLOTS;
    return slot;
}

void server_add_handlers(struct server *server, const struct request_type *rows, void *module)
{
    for (const struct request_type *row = rows; row->name; row++) {
        struct route *route = &server->routes[find_slot(server, row->code)];
        INVARIANT(!route->type && server->route_count < ROUTE_SLOTS / 2);
        *route = (struct route){row, module};
        server->route_count++;
    }
}

const struct route *server_route(const struct server *server, struct frame *frame)
{
    const struct route *route = &server->routes[find_slot(server, frame->code)];
    if (!route->type || (route->type->code != frame->code && !frame->binary))
        return NULL;
    frame->code = route->type->code;
    return route;
}

void server_dispatch(struct server *server, struct request *request)
{
    if (server->freed) {
        reply_error(request, RES_SERVICE_NOT_AVAILABLE, "the server has stopped");
        return;
    }
    for (size_t i = 0; i < server->gate_count; i++)
        if (!server->gates[i].admits(server->gates[i].arg, request))
            return;
    request->type->handle(request->module, request);
}

void server_refuse_others(struct server *server, const char *why)
{
    server->refusal = why;
}

void server_add_gate(struct server *server, bool (*gate)(void *arg, struct request *request),
                     void *arg)
{
    INVARIANT(server->gate_count < COUNT_OF(server->gates));
    server->gates[server->gate_count].admits = gate;
    server->gates[server->gate_count++].arg = arg;
}

void server_watch_closes(struct server *server, void (*closed)(void *arg, struct peer *peer),
                         void *arg)
{
    INVARIANT(server->watcher_count < COUNT_OF(server->watchers));
    server->watchers[server->watcher_count].closed = closed;
    server->watchers[server->watcher_count++].arg = arg;
}

void server_hold_appends(struct server *server, bool held)
{
    server->holds_appends = held;
    if (!held && !TAILQ_EMPTY(&server->held_peers))
        loop_defer(server->loop, &server->release_task);
}

size_t server_peer_count(const struct server *server)
{
    return server->peer_count + server->guest_count;
}

size_t server_guest_count(const struct server *server)
{
    return server->guest_count;
}

struct server_resources server_resources(const struct server *server)
{
    return (struct server_resources){server->loop, server->budget, server->network_loops,
                                     server->idle_limit_ms, server->balancer_addresses};
}
