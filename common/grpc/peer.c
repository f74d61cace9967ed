#include "common/grpc/peer.h"

#include <errno.h>
#include <semaphore.h>

#include "common/memory.h"

#define CHECK_EVERY_MS 1000
#define PING_EVERY_MS 5000
/* Connections that never call must not keep real clients out. */
#define FIRST_CALL_MS 10000
/* Frames are made only this far ahead of the socket, and past it the client is not read. */
#define UNSENT_MAX_BYTES (256u << 10)
#define HTTP2_FRAME_MAX_BYTES (9 + (16u << 10))

static void post(struct mailbox *mailbox, void (*open)(struct letter *), struct grpc_peer *peer,
                 void *item)
{
    struct letter letter = {.open = open, .about = peer, .item = item};
    if (mailbox)
        mailbox_post(mailbox, &letter);
    else
        open(&letter);
}

static void post_out(struct grpc_peer *peer, void (*open)(struct letter *), void *item)
{
    post(peer->channel ? peer->channel->outward : NULL, open, peer, item);
}

static void post_home(struct grpc_peer *peer, void (*open)(struct letter *), void *item)
{
    struct loop_channel *channel = peer->socket.channel;
    post(channel ? channel->homeward : NULL, open, peer, item);
}

/* The socket's side. */

static void call_came(struct letter *letter);
static void ping_answer_came(struct letter *letter);
static void end_came(struct letter *letter);

static bool write_frames(struct peer_socket *socket, size_t room, struct error *why)
{
    return http2_send(socket->http2, connection_output(socket->connection), room, why);
}

/* why is logged unless it is empty. */
static void close_socket(struct grpc_peer *peer, const char *why)
{
    struct peer_socket *socket = &peer->socket;
    char *reason = *why ? text_duplicate(why) : NULL;
    connection_close(socket->connection);
    socket->connection = NULL;
    http2_close(socket->http2);
    loop_cancel(socket->loop, &socket->send_task);
    timer_free(socket->timer);
    post_home(peer, end_came, reason);
}

static void close_politely(struct grpc_peer *peer, const char *why)
{
    struct error ignored;
    (void)write_frames(&peer->socket, UNSENT_MAX_BYTES, &ignored);
    http2_say_goodbye(peer->socket.http2);
    (void)write_frames(&peer->socket, UNSENT_MAX_BYTES, &ignored);
    close_socket(peer, why);
}

static size_t room_for_frames(const struct peer_socket *socket)
{
    size_t unsent = connection_unsent_bytes(socket->connection);
    return UNSENT_MAX_BYTES - MIN_OF(unsent, UNSENT_MAX_BYTES);
}

static void send_frames(void *arg)
{
    struct grpc_peer *peer = arg;
    struct peer_socket *socket = &peer->socket;
    struct error why;
    if (!write_frames(socket, room_for_frames(socket), &why)) {
        close_socket(peer, why.text);
        return;
    }
    socket->is_backed_up = connection_unsent_bytes(socket->connection) >= UNSENT_MAX_BYTES;
    connection_pause(socket->connection, socket->is_backed_up);
}

static void has_output(void *arg)
{
    struct peer_socket *socket = &((struct grpc_peer *)arg)->socket;
    if (!socket->send_task.waiting)
        loop_defer(socket->loop, &socket->send_task);
}

static void drained(void *arg)
{
    struct peer_socket *socket = &((struct grpc_peer *)arg)->socket;
    if (!socket->is_backed_up)
        return;
    socket->is_backed_up = false;
    socket->quiet_ms = 0;
    connection_pause(socket->connection, false);
    has_output(arg);
}

static size_t received(void *arg, uint8_t *data, size_t size)
{
    struct grpc_peer *peer = arg;
    struct error why;
    peer->socket.quiet_ms = peer->socket.has_called ? 0 : peer->socket.quiet_ms;
    if (!http2_receive(peer->socket.http2, (struct bytes){data, size}, &why))
        close_socket(peer, why.text);
    return size;
}

static void closed(void *arg, const struct error *why)
{
    close_socket(arg, why->system_code == EPROTO || why->system_code == ENOBUFS ? why->text : "");
}

static void called(void *arg, struct grpc_call *call)
{
    struct grpc_peer *peer = arg;
    peer->socket.has_called = true;
    peer->socket.quiet_ms = 0;
    post_home(peer, call_came, call);
}

static void ping_answered(void *peer)
{
    post_home(peer, ping_answer_came, NULL);
}

static void ping_if_due(struct peer_socket *socket)
{
    socket->unpinged_ms += CHECK_EVERY_MS;
    if (!socket->is_pinged || socket->unpinged_ms < PING_EVERY_MS)
        return;
    socket->unpinged_ms = 0;
    http2_ping(socket->http2);
}

static void check_socket(void *arg)
{
    struct grpc_peer *peer = arg;
    struct peer_socket *socket = &peer->socket;
    int64_t limit_ms = socket->has_called ? peer->server->resources.idle_limit_ms : FIRST_CALL_MS;
    struct error why;
    socket->quiet_ms += CHECK_EVERY_MS;
    if (!http2_check_progress(socket->http2, &why))
        close_socket(peer, why.text);
    else if (limit_ms > 0 && socket->quiet_ms > limit_ms)
        close_politely(peer, "");
    else
        ping_if_due(socket);
}

/* nghttp2 takes all input as it comes, so the connection never holds part of a frame for long. */
static size_t measure_frame(const uint8_t *data)
{
    (void)data;
    return HTTP2_FRAME_MAX_BYTES;
}

static void open_socket(void *arg, struct connection *connection)
{
    static const struct connection_events events = {
        .received = received, .closed = closed, .drained = drained};
    static const struct framing framing = {measure_frame};
    struct grpc_peer *peer = arg;
    struct peer_socket *socket = &peer->socket;
    socket->connection = connection;
    socket->send_task = (struct task){.run = send_frames, .arg = peer};
    socket->http2 = http2_new(socket->loop, &peer->server->limits,
                              (struct http2_events){called, has_output, ping_answered, peer});
    socket->timer = timer_new(socket->loop, check_socket, peer);
    timer_every(socket->timer, CHECK_EVERY_MS);
    connection_set_events(connection, &events, peer);
    connection_accept_tls(connection, false);
    connection_offer_http2(connection);
    connection_limit(connection, peer->server->resources.budget, &framing);
}

static void answer_came(struct letter *letter)
{
    struct peer_socket *socket = &((struct grpc_peer *)letter->about)->socket;
    http2_give_back(socket->http2, letter->item);
    /* One fsync releases dozens of answers. If each is framed at once, nghttp2 has no queue of
     * streams to sort, and the next answer reuses memory that is still in the cache. */
    if (socket->connection)
        http2_make_frames(socket->http2, connection_output(socket->connection),
                          room_for_frames(socket));
}

struct pushed_messages {
    const struct grpc_call *call;
    struct buffer messages;
};

static void push_came(struct letter *letter)
{
    struct grpc_peer *peer = letter->about;
    struct pushed_messages *pushed = letter->item;
    http2_push(peer->socket.http2, pushed->call, &pushed->messages);
    free(pushed);
}

static void ping_order_came(struct letter *letter)
{
    ((struct grpc_peer *)letter->about)->socket.is_pinged = true;
}

static void close_came(struct letter *letter)
{
    struct grpc_peer *peer = letter->about;
    sem_t *done = letter->item;
    if (peer->socket.connection)
        close_politely(peer, "");
    sem_post(done);
}

static void release_came(struct letter *letter)
{
    struct grpc_peer *peer = letter->about;
    http2_free(peer->socket.http2);
    grpc_server_unpin(peer->server);
    free(peer);
}

/* The server's side. */

static void unpin(struct grpc_peer *peer)
{
    if (--peer->pins == 0)
        post_out(peer, release_came, NULL);
}

static void give_back(struct grpc_call *call)
{
    struct grpc_peer *peer = call->peer;
    post_out(peer, answer_came, call);
    unpin(peer);
}

void grpc_push(struct grpc_call *call, struct bytes messages)
{
    struct pushed_messages *pushed = NEW(struct pushed_messages);
    pushed->call = call;
    buffer_add(&pushed->messages, messages);
    post_out(call->peer, push_came, pushed);
}

static void call_came(struct letter *letter)
{
    struct grpc_peer *peer = letter->about;
    struct grpc_call *call = letter->item;
    peer->pins++;
    call->peer = peer;
    call->origin = peer->host;
    call->give_back = give_back;
    /* Only the socket's loop could use the memory again. */
    call->keeps_request = peer->channel != NULL;
    if (peer->is_open)
        grpc_server_take(peer->server, call);
    else
        grpc_finish(call);
}

void grpc_peer_keep_pinging(struct grpc_peer *peer)
{
    post_out(peer, ping_order_came, NULL);
}

static void ping_answer_came(struct letter *letter)
{
    struct grpc_peer *peer = letter->about;
    const struct grpc_service *service = &peer->server->service;
    if (peer->is_open)
        service->ping_answered(service->module, peer);
}

static void leave_server(struct grpc_peer *peer, const char *why)
{
    struct grpc_server *server = peer->server;
    if (!peer->is_open)
        return;
    peer->is_open = false;
    LIST_REMOVE(peer, link);
    if (peer->socket.channel)
        peer->socket.channel->connections--;
    server_drop_guest(server->host, &peer->host, why);
    if (server->service.peer_closed)
        server->service.peer_closed(server->service.module, peer);
}

static void end_came(struct letter *letter)
{
    leave_server(letter->about, letter->item);
    free(letter->item);
    unpin(letter->about);
}

void grpc_peer_close(struct grpc_peer *peer)
{
    sem_t done;
    sem_init(&done, 0, 0);
    peer->pins++;
    post_out(peer, close_came, &done);
    if (peer->channel)
        mailbox_hurry(peer->channel->outward);
    while (sem_wait(&done) != 0)
        INVARIANT(errno == EINTR);
    sem_destroy(&done);
    /* The network loop has opened all its letters and is done with it, and may be gone before the
     * last call comes back. */
    peer->channel = NULL;
    leave_server(peer, NULL);
    unpin(peer);
}

void grpc_peer_accept(struct grpc_server *server, struct connection *connection)
{
    struct network_loops *loops = server->resources.network_loops;
    struct loop_channel *channel = loops ? network_loops_least_busy(loops) : NULL;
    struct grpc_peer *peer = NEW(struct grpc_peer);
    *peer =
        (struct grpc_peer){.server = server,
                           .host = *connection_remote(connection),
                           .socket = {channel, channel ? channel->loop : server->resources.loop},
                           .channel = channel,
                           .is_open = true,
                           .pins = 1};
    server->pins++;
    LIST_INSERT_HEAD(&server->peers, peer, link);
    if (!channel) {
        open_socket(peer, connection);
        return;
    }
    channel->connections++;
    connection_hand_over(connection, channel, open_socket, peer);
}

void **grpc_peer_attachment(struct grpc_peer *peer)
{
    return &peer->attachment;
}
