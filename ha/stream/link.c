#include "ha/stream/link.h"

#include <errno.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/memory.h"
#include "ha/stream/apache_wire.h"

#define DIAL_TIMEOUT_MS 3000

static void release_if_admitted(struct link *link)
{
    if (link->admission.step != ADMITTED || link->held.size == 0)
        return;
    buffer_add(connection_output(link->connection), buffer_bytes(&link->held));
    buffer_free(&link->held);
}

/* Each take_ function sets *used to 0 while it needs more input. */

static bool take_greeting(struct link *link, struct bytes input, size_t *used, struct error *err)
{
    if (input.size < WIRE_GREETING_BYTES)
        return true;
    int version = 0;
    bool ok = wire_check_greeting(input.data, link->dialled, &version, err);
    /* A release with another version gets our greeting too, so that it can name the mismatch. */
    if (!link->dialled && (ok || err->system_code == EPROTONOSUPPORT))
        wire_put_greeting(connection_output(link->connection), version);
    if (!ok)
        return false;
    link->greeted = true;
    link->version = version;
    link->admission = (struct link_admission){.access = link->access,
                                              .other_end = *connection_remote(link->connection),
                                              .dialled = link->dialled};
    admission_begin(&link->admission, connection_output(link->connection));
    release_if_admitted(link);
    *used = WIRE_GREETING_BYTES;
    return true;
}

static bool take_apache_report(struct link *link, struct bytes input, size_t *used)
{
    if (input.size >= APACHE_REPORT_BYTES) {
        *used = APACHE_REPORT_BYTES;
        link->events->apache(link->arg, link, load_be64(input.data));
    }
    return true;
}

uint64_t link_bytes_per_second(const struct link *link)
{
    int64_t age = steady_ms() / 1000 - link->counts.second;
    return age > 1 ? 0 : link->counts.log_bytes[age == 0];
}

void link_count_log(struct link *link, uint64_t next_offset, size_t bytes)
{
    struct link_counts *counts = &link->counts;
    int64_t second = steady_ms() / 1000;
    if (second != counts->second) {
        counts->log_bytes[1] = second == counts->second + 1 ? counts->log_bytes[0] : 0;
        counts->log_bytes[0] = 0;
        counts->second = second;
    }
    counts->log_bytes[0] += bytes;
    counts->next_offset = next_offset;
}

static bool take_data(struct link *link, struct bytes input, size_t *used, struct error *err)
{
    struct wire_header piece = link->data;
    piece.size = (uint32_t)MIN_OF(input.size, piece.size);
    link->data.size -= piece.size;
    link->data.offset += piece.size;
    *used = piece.size;
    link_count_log(link, link->data.offset, piece.size);
    return link->events->frame(link->arg, link, &piece, (struct bytes){input.data, piece.size},
                               err);
}

/* Gathered here and not in the connection, so that the store can have it without a copy. */
static bool take_snapshot(struct link *link, struct bytes input, size_t *used, struct error *err)
{
    *used = MIN_OF(input.size, link->data.size);
    buffer_add(&link->snapshot, (struct bytes){input.data, *used});
    link->data.size -= (uint32_t)*used;
    if (link->data.size > 0)
        return true;
    struct wire_header header = link->data;
    header.size = (uint32_t)link->snapshot.size;
    bool ok = link->events->frame(link->arg, link, &header, buffer_bytes(&link->snapshot), err);
    buffer_free(&link->snapshot);
    return ok;
}

static bool take_credentials(struct link *link, uint32_t kind, struct bytes payload,
                             struct error *err)
{
    if (!admission_take(&link->admission, kind, payload, connection_output(link->connection), err))
        return false;
    release_if_admitted(link);
    return true;
}

static bool take_frame(struct link *link, struct bytes input, size_t *used, struct error *err)
{
    struct wire_header header;
    if (input.size < WIRE_HEADER_BYTES)
        return true;
    if (!wire_get_header(input.data, &header, err))
        return false;
    if (!admission_screen(&link->admission, header.kind, connection_output(link->connection), err))
        return false;
    if (!link->dialled && (header.kind == MSG_DATA || header.kind == FRAME_SNAPSHOT))
        return error_set(err, "it sent log bytes that were not asked for");
    if (header.kind == MSG_DATA || (header.kind == FRAME_SNAPSHOT && header.size > 0)) {
        link->data = header;
        *used = WIRE_HEADER_BYTES;
    } else if (input.size - WIRE_HEADER_BYTES >= header.size) {
        *used = WIRE_HEADER_BYTES + header.size;
        struct bytes payload = {input.data + WIRE_HEADER_BYTES, header.size};
        if (admission_takes(header.kind))
            return take_credentials(link, header.kind, payload, err);
        return link->events->frame(link->arg, link, &header, payload, err);
    }
    return true;
}

static bool take(struct link *link, struct bytes input, size_t *used, struct error *err)
{
    *used = 0;
    if (!link->greeted && !link->dialled && input.data[0] == 0)
        return take_apache_report(link, input, used);
    if (!link->greeted)
        return take_greeting(link, input, used, err);
    if (link->data.size == 0)
        return take_frame(link, input, used, err);
    if (link->data.kind == FRAME_SNAPSHOT)
        return take_snapshot(link, input, used, err);
    return take_data(link, input, used, err);
}

static size_t on_received(void *arg, uint8_t *data, size_t size)
{
    struct link *link = arg;
    struct bytes rest = {data, size};
    size_t used = 1;
    link->receiving = true;
    link->counts.read_ms = steady_ms();
    while (rest.size > 0 && used > 0 && !link->closed) {
        struct error err;
        if (!take(link, rest, &used, &err)) {
            link->broke_protocol = true;
            link->events->down(link->arg, link, &err);
            break;
        }
        rest = bytes_after(rest, used);
    }
    link->receiving = false;
    if (link->closed)
        free(link);
    return size - rest.size;
}

static void on_closed(void *arg, const struct error *why)
{
    struct link *link = arg;
    link->events->down(link->arg, link, why);
}

static void on_drained(void *arg)
{
    struct link *link = arg;
    link->events->drained(link->arg, link);
}

static const struct connection_events connection_events = {
    .received = on_received,
    .closed = on_closed,
    .drained = on_drained,
};

static struct link *link_new(link_id id, const struct link_events *events, void *arg)
{
    struct link *link = NEW(struct link);
    *link = (struct link){.id = id, .opened_ms = steady_ms(), .events = events, .arg = arg};
    return link;
}

struct link *link_dial(struct loop *loop, link_id id, const char *address,
                       const struct link_events *events, void *arg)
{
    struct link *link = link_new(id, events, arg);
    link->dialled = true;
    snprintf(link->address, sizeof link->address, "%s", address);
    link->connection = connection_dial(loop, address, DIAL_TIMEOUT_MS, &connection_events, link);
    wire_put_greeting(connection_output(link->connection), WIRE_NEWEST_VERSION);
    return link;
}

struct link *link_accept(struct connection *connection, link_id id,
                         const struct link_events *events, void *arg)
{
    struct link *link = link_new(id, events, arg);
    host_format(connection_remote(connection), link->address);
    link->connection = connection;
    connection_set_events(connection, &connection_events, link);
    return link;
}

struct buffer *link_output(struct link *link)
{
    link->counts.written_ms = steady_ms();
    return link->admission.step == ADMITTED ? connection_output(link->connection) : &link->held;
}

void link_close(struct link *link)
{
    if (link->connection)
        connection_close(link->connection);
    buffer_free(&link->held);
    buffer_free(&link->snapshot);
    link->closed = true;
    if (!link->receiving)
        free(link);
}
