/* A connection's life, and its output. The folder beside this file has the rest. */
#include "common/net/connection.h"

#include <errno.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/net/connection/state.h"
#include "common/net/loop_reads.h"
#include "common/net/socket.h"

/* Past this, a client's requests wait until it has read our answers. */
#define BACKED_UP_BYTES (4u << 20)

int connection_detach(struct connection *connection)
{
    int fd = connection->fd;
    event_free(connection->readable);
    event_free(connection->writable);
    connection->fd = -1;
    connection->awaits_room = false;
    return fd;
}

static void shut(struct connection *connection)
{
    connection->broken = true;
    if (connection->dial)
        dial_cancel(connection->dial);
    connection->dial = NULL;
    if (connection->io_thread_link)
        io_thread_link_close(connection->io_thread_link);
    connection->io_thread_link = NULL;
    if (connection->fd >= 0)
        close(connection_detach(connection));
    loop_cancel(connection->loop, &connection->deliver_task);
    loop_cancel(connection->loop, &connection->flush_task);
    output_clear(&connection->output, connection->spares);
    security_release(connection);
    buffer_usage_release(connection);
    if (!connection->delivering)
        buffer_free(&connection->input);
}

static void destroy(struct connection *connection)
{
    buffer_free(&connection->input);
    free(connection);
}

bool connection_fail(struct connection *connection, const struct error *why)
{
    loop_note_close(connection->loop);
    shut(connection);
    connection->events.closed(connection->arg, why);
    return false;
}

bool connection_fail_by_code(struct connection *connection, int code)
{
    char address[ADDRESS_MAX_BYTES];
    host_format(&connection->remote, address);
    struct error why = {0};
    if (code == 0)
        error_set(&why, "%s closed the connection", address);
    else
        error_from_errno(&why, code, "lost the connection with %s", address);
    if (connection->unanswered)
        error_hint(&why, "if it enforces TLS, turn TLS on here");
    else if (connection->security.stage == STAGE_HANDSHAKE && connection->security.dialled_name)
        error_hint(&why, "is TLS disabled there?");
    return connection_fail(connection, &why);
}

static bool survives_callback(struct connection *connection)
{
    connection->delivering = false;
    if (!connection->released)
        return true;
    destroy(connection);
    return false;
}

bool connection_announce(struct connection *connection)
{
    connection->delivering = true;
    if (connection->events.connected)
        connection->events.connected(connection->arg);
    return survives_callback(connection);
}

bool connection_hand_in(struct connection *connection, uint8_t *data, size_t size, size_t *used)
{
    connection->delivering = true;
    *used = connection->events.received(connection->arg, data, size);
    INVARIANT(*used <= size);
    return survives_callback(connection);
}

static void await_room(struct connection *connection, bool awaits)
{
    connection->has_room = false;
    if (connection->awaits_room == awaits)
        return;
    connection->awaits_room = awaits;
    if (awaits)
        event_add(connection->writable, NULL);
    else
        event_del(connection->writable);
}

static int send_output(struct connection *connection)
{
    if (connection->security.session)
        return security_send(connection);
    return output_send(&connection->output, connection->fd);
}

static void write_to_socket(struct connection *connection)
{
    size_t unsent = connection_unsent_bytes(connection);
    int code = send_output(connection);
    await_room(connection, code == EAGAIN);
    if (code == EAGAIN) {
        connection->buffer_usage.out.moved +=
            unsent - MIN_OF(unsent, connection_unsent_bytes(connection));
        (void)buffer_usage_note_output(connection);
        return;
    }
    if (code == 0 && connection->security.stage != STAGE_OPEN)
        return;
    output_clear(&connection->output, connection->spares);
    if (!buffer_usage_note_output(connection))
        return;
    if (code == 0) {
        if (connection->events.drained)
            connection->events.drained(connection->arg);
    } else if ((code == EPIPE || code == ECONNRESET) && connection->reading) {
        /* The other side's last words may say why it left, so the reader reports this. */
        connection->write_error = code;
    } else {
        connection_fail_by_code(connection, code);
    }
}

void connection_flush(void *arg)
{
    struct connection *connection = arg;
    loop_cancel(connection->loop, &connection->flush_task);
    if (connection->dial || connection->security.stage == STAGE_FIRST_BYTE)
        return;
    if (connection->write_error && connection->paused)
        connection_fail_by_code(connection, connection->write_error);
    else if (connection->broken || connection->write_error)
        output_clear(&connection->output, connection->spares);
    else if (connection->io_thread_link)
        io_thread_link_flush(connection->io_thread_link);
    else if (connection->awaits_room && !connection->has_room)
        (void)buffer_usage_note_output(connection);
    else
        write_to_socket(connection);
}

void connection_defer_flush(struct connection *connection)
{
    if (!connection->flush_task.waiting)
        loop_defer(connection->loop, &connection->flush_task);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct connection *connection = arg;
    connection->has_room = true;
    connection_defer_flush(connection);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct connection *connection = arg;
    loop_note_read(connection->loop);
    reading_on_readable(connection);
}

static void attach(struct connection *connection, int fd, const struct host *remote)
{
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct event_base *base = loop_base(connection->loop);
    connection->fd = fd;
    connection->remote = *remote;
    connection->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, connection);
    connection->writable = event_new(base, fd, EV_WRITE | EV_PERSIST, on_writable, connection);
    INVARIANT(connection->readable && connection->writable);
    reading_update(connection);
}

static struct connection *new_connection(struct loop *loop)
{
    struct connection *connection = NEW(struct connection);
    connection->loop = loop;
    connection->spares = loop_spares(loop);
    connection->fd = -1;
    connection->deliver_task = (struct task){.run = reading_deliver_unread, .arg = connection};
    connection->flush_task = (struct task){.run = connection_flush, .arg = connection};
    return connection;
}

struct connection *connection_adopt(struct loop *loop, int fd, const struct host *remote)
{
    struct connection *connection = new_connection(loop);
    attach(connection, fd, remote);
    return connection;
}

struct host connection_local(const struct connection *connection)
{
    union socket_address address = {0};
    socklen_t size = sizeof address;
    if (getsockname(connection->fd, &address.any, &size) != 0)
        return (struct host){0};
    return host_from_socket(&address.any);
}

static void dialled(void *arg, int fd, const struct host *remote, const struct error *err)
{
    struct connection *connection = arg;
    connection->dial = NULL;
    if (fd < 0) {
        connection_fail(connection, err);
        return;
    }
    attach(connection, fd, remote);
    if (connection->security.stage == STAGE_HANDSHAKE) {
        security_greet(connection);
        return;
    }
    connection->unanswered = true;
    if (connection_unsent_bytes(connection) > 0)
        connection_defer_flush(connection);
    (void)connection_announce(connection);
}

struct connection *connection_dial(struct loop *loop, const char *address, int64_t timeout_ms,
                                   const struct connection_events *events, void *arg)
{
    struct connection *connection = new_connection(loop);
    connection_set_events(connection, events, arg);
    connection->dial = dial_start(loop, address, timeout_ms, dialled, connection);
    if (tls_dials())
        security_dial(connection, address, timeout_ms);
    return connection;
}

void connection_set_events(struct connection *connection, const struct connection_events *events,
                           void *arg)
{
    connection->events = *events;
    connection->arg = arg;
    /* A new owner gets the input that the old one left. */
    if (!connection->broken && (connection->delivering || connection->input.size > 0))
        loop_defer(connection->loop, &connection->deliver_task);
}

void connection_close(struct connection *connection)
{
    if (!connection)
        return;
    if (connection->io_thread_link)
        io_thread_link_flush(connection->io_thread_link);
    if (connection->fd >= 0 && !connection->write_error &&
        connection->security.stage == STAGE_OPEN && send_output(connection) == 0)
        security_say_goodbye(connection);
    shut(connection);
    if (connection->delivering)
        connection->released = true;
    else
        destroy(connection);
}

const struct host *connection_remote(const struct connection *connection)
{
    return &connection->remote;
}

int connection_descriptor(const struct connection *connection)
{
    return connection->fd;
}

struct buffer *connection_output(struct connection *connection)
{
    connection_defer_flush(connection);
    struct buffer *own = &connection->output.own;
    if (!own->data)
        spares_lend(connection->spares, own);
    return own;
}

void connection_send_slice(struct connection *connection, struct slice slice)
{
    connection_defer_flush(connection);
    output_add_slice(&connection->output, connection->spares, slice);
}

void connection_send_file(struct connection *connection, int fd, uint64_t offset, size_t size,
                          struct slice pin)
{
    connection_defer_flush(connection);
    output_add_file(&connection->output, connection->spares, fd, offset, size, pin);
}

size_t connection_unsent_bytes(const struct connection *connection)
{
    return output_unsent_bytes(&connection->output) + connection->security.sealed.size +
           (connection->io_thread_link ? io_thread_link_unsent_bytes(connection->io_thread_link)
                                       : 0);
}

bool connection_is_backed_up(const struct connection *connection)
{
    size_t unsent = connection_unsent_bytes(connection);
    if (unsent <= PROMPT_OUTPUT_BYTES || connection->broken)
        return false;
    return unsent > BACKED_UP_BYTES || budget_output_is_tight(connection->buffer_usage.budget);
}

void connection_pause(struct connection *connection, bool paused)
{
    if (connection->paused == paused)
        return;
    connection->paused = paused;
    if (connection->io_thread_link && paused)
        io_thread_link_pause(connection->io_thread_link);
    else if (connection->fd >= 0)
        reading_update(connection);
    if (!paused && (connection->io_thread_link || connection->fd >= 0))
        loop_defer(connection->loop, &connection->deliver_task);
}
