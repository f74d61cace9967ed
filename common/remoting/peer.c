/* One client of a server: its frames in, and when it is not read. */
#include "common/remoting/peer.h"

#include <errno.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"

/* Past this, a peer's requests wait until it has read our answers. */
#define BACKED_UP_BYTES (4u << 20)
#define WARN_EVERY_MS 1000

void peer_pin(struct peer *peer)
{
    peer->pins++;
}

void peer_unpin(struct peer *peer)
{
    if (--peer->pins > 0)
        return;
    struct error why;
    error_from_errno(&why, ENOTCONN, "the client has gone");
    peer->pins = 1; /* The callbacks may pin and unpin it. */
    calls_fail_now(&peer->calls, &why);
    if (--peer->pins > 0)
        return;
    server_unpin(peer->server);
    free(peer);
}

bool peer_is_open(const struct peer *peer)
{
    return peer->connection != NULL;
}

const struct host *peer_host(const struct peer *peer)
{
    return &peer->host;
}

static struct request *take_held(struct peer *peer)
{
    struct request *request = peer->held;
    peer->held = NULL;
    TAILQ_REMOVE(&peer->server->held_peers, peer, held_link);
    return request;
}

void peer_close(struct peer *peer)
{
    struct server *server = peer->server;
    if (peer->held)
        reply_error(take_held(peer), RES_SERVICE_NOT_AVAILABLE, "the connection is closing");
    connection_close(peer->connection);
    peer->connection = NULL;
    TAILQ_REMOVE(&server->peers, peer, link);
    server->peer_count--;

    for (size_t i = 0; i < server->watcher_count; i++)
        server->watchers[i].closed(server->watchers[i].arg, peer);
    struct error why;
    error_from_errno(&why, ECONNRESET, "the client left before it answered");
    calls_fail_now(&peer->calls, &why);
    peer_unpin(peer);
}

static bool is_waiting(const struct peer *peer)
{
    return peer->held || peer->backed_up;
}

void peer_release(struct peer *peer)
{
    struct request *request = take_held(peer);
    connection_pause(peer->connection, is_waiting(peer));
    server_dispatch(peer->server, request);
}

static void take_request(struct peer *peer, struct request *request)
{
    struct server *server = peer->server;
    const struct frame *frame = &request->frame;
    peer_pin(peer);
    request->to =
        (struct reply_to){peer, frame->opaque, frame->binary, (frame->flags & FRAME_ONEWAY) != 0};
    request->kept = false;
    const struct route *route = server_route(server, &request->frame);
    if (!route) {
        reply_error(request, RES_REQUEST_CODE_NOT_SUPPORTED, "request type %d not supported",
                    frame->code);
        return;
    }
    request->type = route->type;
    request->module = route->module;
    /* Behind those that already wait, so that a busy peer cannot starve them. */
    bool must_wait = server->holds_appends || !TAILQ_EMPTY(&server->held_peers);
    if (must_wait && (route->type->flags & REQUEST_APPENDS)) {
        peer->held = request_keep(request);
        TAILQ_INSERT_TAIL(&server->held_peers, peer, held_link);
    } else {
        server_dispatch(server, request);
    }
}

static void close_for_bad_frame(struct peer *peer, const struct error *why)
{
    if (steady_ms() >= peer->server->next_warning_ms) {
        peer->server->next_warning_ms = steady_ms() + WARN_EVERY_MS;
        char address[ADDRESS_MAX_BYTES];
        host_format(&peer->host, address);
        log_warn("closing the connection from %s: %s", address, why->text);
    }
    peer_close(peer);
}

/* Returns the frame's size, or 0 if there is no good and whole one. */
static size_t take_frame(struct peer *peer, uint8_t *data, size_t size)
{
    struct request request;
    struct field room[FRAME_MAX_FIELDS];
    size_t used;
    struct error err;
    if (!frame_decode(data, size, &request.frame, room, &used, &err))
        close_for_bad_frame(peer, &err);
    else if (used > 0 && (request.frame.flags & FRAME_RESPONSE))
        calls_answer(&peer->calls, &request.frame);
    else if (used > 0)
        take_request(peer, &request);
    return used;
}

static size_t received(void *arg, uint8_t *data, size_t size)
{
    struct peer *peer = arg;
    peer->active = true;
    peer_pin(peer);
    size_t total = 0;
    for (size_t used = 1; used > 0 && total < size && peer->connection; total += used) {
        peer->backed_up = connection_unsent_bytes(peer->connection) > BACKED_UP_BYTES;
        used = is_waiting(peer) ? 0 : take_frame(peer, data + total, size - total);
    }
    if (peer->connection && is_waiting(peer))
        connection_pause(peer->connection, true);
    peer_unpin(peer);
    return total;
}

static void drained(void *arg)
{
    struct peer *peer = arg;
    peer->active = true;
    peer->backed_up = false;
    connection_pause(peer->connection, is_waiting(peer));
}

static void closed(void *arg, const struct error *why)
{
    (void)why;
    peer_close(arg);
}

void peer_accept(void *server, struct connection *connection)
{
    static const struct connection_events events = {
        .received = received, .closed = closed, .drained = drained};
    struct peer *peer = NEW(struct peer);
    peer->server = server;
    peer->connection = connection;
    peer->host = *connection_remote(connection);
    peer->pins = 1;
    peer->active = true;
    calls_init(&peer->calls, peer->server->loop, "the client");
    TAILQ_INSERT_TAIL(&peer->server->peers, peer, link);
    peer->server->peer_count++;
    peer->server->pins++;
    connection_set_events(connection, &events, peer);
}

bool peer_is_idle(struct peer *peer, int64_t now_ms)
{
    size_t unsent = connection_unsent_bytes(peer->connection);
    if (peer->active || peer->held || unsent < peer->unsent_when_checked)
        peer->active_ms = now_ms;
    peer->active = false;
    peer->unsent_when_checked = unsent;
    return now_ms - peer->active_ms >= peer->server->idle_limit_ms;
}

void peer_call(struct peer *peer, int code, const struct fields *fields, struct bytes body,
               int64_t timeout_ms, response_callback done, void *arg)
{
    struct frame request = outgoing_frame(code, fields, body);
    calls_send(&peer->calls, peer->connection, &request, timeout_ms, done, arg);
}

void peer_notify(struct peer *peer, int code, const struct fields *fields, struct bytes body)
{
    peer_call(peer, code, fields, body, 0, NULL, NULL);
}
