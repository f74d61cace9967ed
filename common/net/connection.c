#include "common/net/connection.h"

#include <errno.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/net/output.h"
#include "common/net/socket.h"

/* Unread input up to this size is copied to the shared read room; more grows where it is. */
#define CARRY_MAX_BYTES (32u << 10)

struct connection {
    struct loop *loop;
    struct spares *spares;
    struct connection_events events;
    void *arg;
    struct host remote;

    struct dial *dial;
    int fd; /* -1 while dialling, and once broken. */
    struct event *readable;
    struct event *writable;
    bool awaits_room;
    bool paused;
    bool broken;
    int write_error;

    struct buffer input;
    struct task deliver_task;
    struct output output;
    struct task flush_task;

    bool delivering;
    bool released; /* Closed by its owner while delivering. */
};

static void shut(struct connection *connection)
{
    connection->broken = true;
    if (connection->dial)
        dial_cancel(connection->dial);
    connection->dial = NULL;
    if (connection->fd >= 0) {
        event_free(connection->readable);
        event_free(connection->writable);
        close(connection->fd);
    }
    connection->fd = -1;
    connection->awaits_room = false;
    loop_cancel(connection->loop, &connection->deliver_task);
    loop_cancel(connection->loop, &connection->flush_task);
    output_clear(&connection->output, connection->spares);
}

static void destroy(struct connection *connection)
{
    spares_take_back(connection->spares, &connection->input);
    free(connection);
}

/* The owner may free the connection in here, so callers return straight after. */
static void fail(struct connection *connection, int code)
{
    char address[ADDRESS_MAX_BYTES];
    host_format(&connection->remote, address);
    struct error why = {0};
    if (code == 0)
        error_set(&why, "%s closed the connection", address);
    else
        error_from_errno(&why, code, "lost the connection with %s", address);
    shut(connection);
    connection->events.closed(connection->arg, &why);
}

static void await_room(struct connection *connection, bool awaits)
{
    if (connection->awaits_room == awaits)
        return;
    connection->awaits_room = awaits;
    if (awaits)
        event_add(connection->writable, NULL);
    else
        event_del(connection->writable);
}

static void flush(void *arg)
{
    struct connection *connection = arg;
    if (connection->dial)
        return;
    if (connection->broken || connection->write_error) {
        output_clear(&connection->output, connection->spares);
        return;
    }
    int code = output_send(&connection->output, connection->fd);
    await_room(connection, code == EAGAIN);
    if (code == EAGAIN)
        return;
    output_clear(&connection->output, connection->spares);
    if (code == 0) {
        if (connection->events.drained)
            connection->events.drained(connection->arg);
    } else if ((code == EPIPE || code == ECONNRESET) && !connection->paused) {
        /* The other side's last words may say why it left, so the reader reports this. */
        connection->write_error = code;
    } else {
        fail(connection, code);
    }
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct connection *connection = arg;
    loop_defer(connection->loop, &connection->flush_task);
}

/* data is the connection's own input, or the read room while that input is empty. */
static void deliver(struct connection *connection, uint8_t *data, size_t size)
{
    connection->delivering = true;
    size_t used = connection->events.received(connection->arg, data, size);
    connection->delivering = false;
    if (connection->released) {
        destroy(connection);
        return;
    }
    INVARIANT(used <= size);
    if (used == size)
        spares_take_back(connection->spares, &connection->input);
    else if (data != connection->input.data)
        buffer_add(&connection->input, (struct bytes){data + used, size - used});
    else if (used > 0)
        buffer_consume(&connection->input, used);
}

static void deliver_unread(void *arg)
{
    struct connection *connection = arg;
    if (!connection->paused && connection->input.size > 0)
        deliver(connection, connection->input.data, connection->input.size);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct connection *connection = arg;
    struct buffer *input = &connection->input;
    /* Input held back by a pause comes first, or an end of stream would overtake it. */
    if (connection->deliver_task.waiting)
        return;
    size_t carried = input->size;
    bool shared = carried <= CARRY_MAX_BYTES;
    uint8_t *room = shared ? spares_read_room(connection->spares) + carried
                           : buffer_reserve(input, READ_ROOM_BYTES);
    ssize_t got = recv(fd, room, shared ? READ_ROOM_BYTES - carried : input->capacity - carried, 0);
    if (got <= 0) {
        if (got == 0 || (errno != EAGAIN && errno != EINTR))
            fail(connection, got == 0 ? connection->write_error : errno);
        return;
    }
    if (shared && carried > 0)
        memcpy(room - carried, input->data, carried);
    input->size = shared ? 0 : carried + (size_t)got;
    deliver(connection, room - carried, carried + (size_t)got);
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
    if (!connection->paused)
        event_add(connection->readable, NULL);
}

static struct connection *new_connection(struct loop *loop)
{
    struct connection *connection = NEW(struct connection);
    connection->loop = loop;
    connection->spares = loop_spares(loop);
    connection->fd = -1;
    connection->deliver_task = (struct task){.run = deliver_unread, .arg = connection};
    connection->flush_task = (struct task){.run = flush, .arg = connection};
    return connection;
}

struct connection *connection_adopt(struct loop *loop, int fd, const struct host *remote)
{
    struct connection *connection = new_connection(loop);
    attach(connection, fd, remote);
    return connection;
}

static void dialled(void *arg, int fd, const struct host *remote, const struct error *err)
{
    struct connection *connection = arg;
    connection->dial = NULL;
    if (fd < 0) {
        shut(connection);
        connection->events.closed(connection->arg, err);
        return;
    }
    attach(connection, fd, remote);
    if (connection_unsent_bytes(connection) > 0)
        loop_defer(connection->loop, &connection->flush_task);
    if (connection->events.connected)
        connection->events.connected(connection->arg);
}

struct connection *connection_dial(struct loop *loop, const char *address, int64_t timeout_ms,
                                   const struct connection_events *events, void *arg)
{
    struct connection *connection = new_connection(loop);
    connection_set_events(connection, events, arg);
    connection->dial = dial_start(loop, address, timeout_ms, dialled, connection);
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
    if (connection->fd >= 0 && !connection->write_error)
        (void)output_send(&connection->output, connection->fd);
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

static struct output *prepare_output(struct connection *connection)
{
    if (!connection->flush_task.waiting && !connection->awaits_room)
        loop_defer(connection->loop, &connection->flush_task);
    return &connection->output;
}

struct buffer *connection_output(struct connection *connection)
{
    struct buffer *own = &prepare_output(connection)->own;
    if (!own->data)
        spares_lend(connection->spares, own);
    return own;
}

void connection_send_slice(struct connection *connection, struct slice slice)
{
    output_add_slice(prepare_output(connection), connection->spares, slice);
}

void connection_send_file(struct connection *connection, int fd, uint64_t offset, size_t size,
                          struct slice pin)
{
    output_add_file(prepare_output(connection), connection->spares, fd, offset, size, pin);
}

size_t connection_unsent_bytes(const struct connection *connection)
{
    return output_unsent_bytes(&connection->output);
}

void connection_pause(struct connection *connection, bool paused)
{
    if (connection->paused == paused)
        return;
    connection->paused = paused;
    if (connection->fd < 0)
        return;
    if (paused) {
        event_del(connection->readable);
    } else {
        event_add(connection->readable, NULL);
        loop_defer(connection->loop, &connection->deliver_task);
    }
}
