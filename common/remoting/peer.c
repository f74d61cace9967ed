/* One client of a server: its frames in, and when it is not read. */
#include "common/remoting/peer.h"

#include <errno.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/budget.h"
#include "common/net/tls/tls.h"
#include "common/remoting/auditor.h"
#include "common/remoting/framing.h"
#include "common/remoting/origin.h"
#include "common/remoting/waiting.h"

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
    free(peer->attachment);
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

const struct host *peer_local_host(const struct peer *peer)
{
    return &peer->local_host;
}

struct peer_login *peer_login(struct peer *peer)
{
    return &peer->login;
}

void **peer_attachment(struct peer *peer)
{
    return &peer->attachment;
}

bool reply_unless_member(struct request *request)
{
    if (request->to.peer->certified || !tls_demands_members())
        return false;
    reply_error(request, RES_NO_PERMISSION,
                "this %s needs the TLS certificate of a member of the cluster; "
                "tls.server.memberNames says which those are",
                request->type->name);
    return true;
}

static void end_silence(struct peer *peer)
{
    peer->has_spoken = true;
    TAILQ_REMOVE(&peer->server->silent_peers, peer, silent_link);
}

static struct request *take_held(struct peer *peer)
{
    struct request *request = peer->held;
    peer->held = NULL;
    budget_count_input(peer->server->budget, peer->held_bytes, 0);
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
    if (!peer->has_spoken)
        end_silence(peer);

    for (size_t i = 0; i < server->watcher_count; i++)
        server->watchers[i].closed(server->watchers[i].arg, peer);
    struct error why;
    error_from_errno(&why, ECONNRESET, "the client left before it answered");
    calls_fail_now(&peer->calls, &why);
    peer_unpin(peer);
}

static bool is_waiting(const struct peer *peer)
{
    return peer->held || peer->backed_up || peer->pauses;
}

void peer_pause(struct peer *peer)
{
    peer_pin(peer);
    peer->pauses++;
}

void peer_resume(struct peer *peer)
{
    peer->pauses--;
    if (peer->connection)
        connection_pause(peer->connection, is_waiting(peer));
    peer_unpin(peer);
}

void peer_make_expendable(struct peer *peer)
{
    if (!peer->connection || !peer->has_spoken)
        return;
    peer->has_spoken = false;
    TAILQ_INSERT_TAIL(&peer->server->silent_peers, peer, silent_link);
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
    request->to = (struct reply_to){peer, frame->opaque, frame->binary,
                                    (frame->flags & FRAME_ONEWAY) != 0, refusal_style_for(frame)};
    request->is_authenticated = false;
    request->has_forwarding_fields = frame_has_forwarding_fields(frame);
    request->kept = false;
    const struct route *route = server_route(server, &request->frame);
    if (!route && server->refusal) {
        reply_error(request, RES_SERVICE_NOT_AVAILABLE, "%s", server->refusal);
        return;
    }
    if (!route) {
        reply_error(request, RES_REQUEST_CODE_NOT_SUPPORTED, "request type %d not supported",
                    frame->code);
        return;
    }
    request->type = route->type;
    request->module = route->module;
    if (route->type->needs == NEEDS_ADMIN || route->type->needs == NEEDS_RIGHT)
        request_begin_audit(request);
    if ((route->type->flags & REQUEST_MEMBERS_ONLY) && reply_unless_member(request))
        return;
    if (reply_if_too_much_waits(request))
        return;
    /* Behind those that already wait, so that a busy peer cannot starve them. */
    bool must_wait = server->holds_appends || !TAILQ_EMPTY(&server->held_peers);
    if (must_wait && (route->type->flags & REQUEST_APPENDS)) {
        peer->held_bytes = frame_copy_size(frame);
        budget_count_input(server->budget, 0, peer->held_bytes);
        peer->held = request_keep(request);
        TAILQ_INSERT_TAIL(&server->held_peers, peer, held_link);
    } else {
        server_dispatch(server, request);
    }
}

void peer_close_for(struct peer *peer, const char *reason)
{
    if (server_may_warn(peer->server)) {
        char address[ADDRESS_MAX_BYTES];
        host_format(&peer->host, address);
        log_warn("closing the connection from %s: %s", address, reason);
    }
    peer_close(peer);
}

static void take_frame(struct peer *peer, struct request *request)
{
    if (!peer->has_spoken) {
        end_silence(peer);
        peer->certified = connection_is_certified(peer->connection);
    }
    if (request->frame.flags & FRAME_RESPONSE)
        calls_answer(&peer->calls, &request->frame);
    else
        take_request(peer, request);
}

/* Returns the frame's size, or 0 if there is no good and whole one. */
static size_t take_bytes(struct peer *peer, uint8_t *data, size_t size)
{
    struct request request;
    struct field room[FRAME_MAX_FIELDS];
    size_t used;
    struct error err;
    if (!frame_decode(data, size, &request.frame, room, &used, &err))
        peer_close_for(peer, err.text);
    else if (used > 0)
        take_frame(peer, &request);
    return used;
}

static size_t take_decoded(struct peer *peer, void *data)
{
    struct decoded *item = data;
    if (item->bad) {
        char *reason = bytes_duplicate(item->request.frame.remark);
        peer_close_for(peer, reason);
        free(reason);
    } else {
        take_frame(peer, &item->request);
    }
    return item->size;
}

static size_t received(void *arg, uint8_t *data, size_t size)
{
    struct peer *peer = arg;
    bool decoded = peer->server->network_loops != NULL;
    peer->active = true;
    peer_pin(peer);
    size_t total = 0;
    for (size_t used = 1; used > 0 && total < size && peer->connection; total += used) {
        peer->backed_up = connection_is_backed_up(peer->connection);
        if (is_waiting(peer))
            break;
        used = decoded ? take_decoded(peer, data + total)
                       : take_bytes(peer, data + total, size - total);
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
    if (why->system_code == EPROTO || why->system_code == ENOBUFS)
        peer_close_for(arg, why->text);
    else
        peer_close(arg);
}

void peer_accept(struct server *server, struct connection *connection)
{
    static const struct connection_events events = {
        .received = received, .closed = closed, .drained = drained};
    struct peer *peer = NEW(struct peer);
    peer->server = server;
    peer->connection = connection;
    peer->host = *connection_remote(connection);
    peer->local_host = connection_local(connection);
    peer->pins = 1;
    peer->active = true;
    calls_init(&peer->calls, peer->server->loop, "the client");
    TAILQ_INSERT_TAIL(&peer->server->peers, peer, link);
    peer->server->peer_count++;
    peer->server->pins++;
    peer->accepted_ms = steady_ms();
    TAILQ_INSERT_TAIL(&server->silent_peers, peer, silent_link);
    connection_set_events(connection, &events, peer);
    connection_accept_tls(connection, false);
    connection_limit(connection, server->budget, &remoting_framing);
    if (server->network_loops)
        connection_move(connection, server->network_loops);
}

bool peer_is_idle(struct peer *peer, int64_t now_ms)
{
    size_t unsent = connection_unsent_bytes(peer->connection);
    if (peer->active || peer->held || peer->pauses || unsent < peer->unsent_when_checked)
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
