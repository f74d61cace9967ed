/* From the socket to the owner. Reads go to the loop's one room, so only a remainder takes memory.
 */
#include <errno.h>
#include <event2/event.h>
#include <sys/socket.h>

#include "common/memory.h"
#include "common/net/connection/state.h"

/* Unread input up to this size is copied to the shared read room; more grows where it is. */
#define CARRY_MAX_BYTES (32u << 10)

void reading_update(struct connection *connection)
{
    bool reading = !connection->paused && !connection->starved;
    if (connection->reading == reading)
        return;
    connection->reading = reading;
    if (reading)
        event_add(connection->readable, NULL);
    else
        event_del(connection->readable);
}

static void resize(struct buffer *input, size_t capacity)
{
    input->data = reallocate(input->data, capacity, 1);
    input->capacity = capacity;
}

static void keep_remainder(struct connection *connection, struct bytes rest, bool in_place)
{
    struct buffer *input = &connection->input;
    if (rest.size == 0) {
        if (input->data)
            buffer_free(input);
        return;
    }
    if (!in_place && input->capacity < rest.size)
        resize(input, rest.size);
    bool moves = rest.data != input->data;
    if (moves)
        memmove(input->data, rest.data, rest.size);
    input->size = rest.size;
    size_t slack = buffer_usage_is_tight(connection) ? 0 : 2 * READ_ROOM_BYTES;
    if (moves && input->capacity > input->size + slack)
        resize(input, input->size);
}

/* data is the connection's own input, or the read room while that input is empty. */
static void deliver(struct connection *connection, uint8_t *data, size_t size)
{
    size_t used = 0;
    /* The owner may have paused on hearing that a handshake ended, in this very read. */
    if (!connection->paused && !connection_hand_in(connection, data, size, &used))
        return;
    keep_remainder(connection, (struct bytes){data + used, size - used},
                   data == connection->input.data);
    if (!connection->buffer_usage.budget)
        return;
    buffer_usage_note_input(connection, used);
    if (output_heap_bytes(&connection->output) > PROMPT_OUTPUT_BYTES)
        connection_flush(connection);
}

void reading_deliver_unread(void *arg)
{
    struct connection *connection = arg;
    if (connection->paused)
        return;
    if (connection->io_thread_link) {
        io_thread_link_deliver(connection->io_thread_link);
        return;
    }
    buffer_usage_note_input(connection, 0);
    if (connection->input.size > 0)
        deliver(connection, connection->input.data, connection->input.size);
}

/* Doubles, but not far past the end of the frame. */
static uint8_t *make_room(struct connection *connection, size_t size)
{
    struct buffer *input = &connection->input;
    if (input->capacity - input->size < size) {
        const struct framing *framing = connection->buffer_usage.framing;
        size_t useful = framing ? framing->measure(input->data) + size : SIZE_MAX;
        size_t doubled = MIN_OF(2 * input->capacity, useful);
        resize(input, MAX_OF(doubled, input->size + size));
    }
    return input->data + input->size;
}

/* *size is 0 if nothing has come for the owner. */
static bool receive(struct connection *connection, uint8_t *room, size_t wanted, size_t *size)
{
    bool sealed = connection->security.session != NULL;
    uint8_t *landing = sealed ? spares_sealed_room(connection->spares) : room;
    ssize_t got = recv(connection->fd, landing, wanted, 0);
    *size = got > 0 ? (size_t)got : 0;
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    if (got <= 0)
        return connection_fail_by_code(connection, got == 0 ? connection->write_error : errno);
    connection->unanswered = false;
    connection->buffer_usage.in.moved += *size;
    return !sealed || security_open(connection, (struct bytes){landing, *size}, room, size);
}

void reading_on_readable(struct connection *connection)
{
    struct buffer *input = &connection->input;
    /* Input held back by a pause comes first, or an end of stream would overtake it. */
    if (connection->deliver_task.waiting)
        return;
    if (connection->security.stage == STAGE_FIRST_BYTE &&
        (!security_check_first_byte(connection) || connection->security.stage == STAGE_FIRST_BYTE))
        return;
    size_t allowance = buffer_usage_allowance(connection);
    if (allowance == 0)
        return;

    size_t carried = input->size;
    bool shared = carried <= CARRY_MAX_BYTES;
    size_t slack = connection->security.session ? TLS_RECORD_BYTES : 0;
    size_t wanted = MIN_OF(allowance, READ_ROOM_BYTES - slack - (shared ? carried : 0));
    uint8_t *room = shared ? spares_read_room(connection->spares) + carried
                           : make_room(connection, wanted + slack);
    size_t got;
    if (!receive(connection, room, wanted, &got))
        return;
    if (got == 0) {
        buffer_usage_note_input(connection, 0);
        return;
    }
    if (shared && carried > 0)
        memcpy(room - carried, input->data, carried);
    input->size = shared ? 0 : carried + got;
    deliver(connection, room - carried, carried + got);
}
