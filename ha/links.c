/* The replica's links: frames become events, and effects become frames. */
#include <errno.h>

#include "common/clock.h"
#include "common/log.h"
#include "ha/codec.h"
#include "ha/driver.h"
#include "ha/stream/sender.h"
#include "store/archive/archive.h"
#include "store/space.h"

#define MAX_LINKS (4 * HA_MAX_FOLLOWERS)
#define INTRODUCTION_MS 5000
#define STRANGER_LOG_EVERY_MS 5000
/* Past this many bytes on their way to the disk, the master feels it on its socket. */
#define MAX_UNWRITTEN_BYTES (16u << 20)

struct link *links_find(struct replica *replica, link_id id)
{
    struct link *link;
    TAILQ_FOREACH (link, &replica->links, entry)
        if (link->id == id)
            return link;
    return NULL;
}

/* With why, the decider hears of it. */
static void close_link(struct replica *replica, struct link *link, const struct error *why)
{
    link_id id = link->id;
    bool had_job = jobs_leave_link(replica, link);
    if (replica->paused == link)
        replica->paused = NULL;
    if (link->sender)
        log_sender_free(link->sender);
    TAILQ_REMOVE(&replica->links, link, entry);
    link_close(link);
    if (why)
        driver_feed(replica, (struct ha_event){.kind = EV_LINK_DOWN,
                                               .link = id,
                                               .refused = why->system_code == ECONNREFUSED,
                                               .text = why->text});
    if (had_job)
        driver_feed(replica, (struct ha_event){.kind = EV_JOB_FAILED, .text = "the link closed"});
}

/* The decider knows nothing of a link before its HELLO, so it cannot name what was wrong. */
static void log_stranger(struct replica *replica, const struct link *link, const struct error *why)
{
    int64_t now_ms = steady_ms();
    if (replica->stranger_logged_ms && now_ms - replica->stranger_logged_ms < STRANGER_LOG_EVERY_MS)
        return;
    replica->stranger_logged_ms = now_ms;
    log_warn("refused %s on the HA port: %s", link->address, why->text);
}

static void on_down(void *arg, struct link *link, const struct error *why)
{
    if ((link->broke_protocol || why->system_code == EPROTO) && !link->dialled && !link->introduced)
        log_stranger(arg, link, why);
    close_link(arg, link, why);
}

static bool take_message(struct replica *replica, struct link *link,
                         const struct wire_header *header, struct bytes payload, struct error *err)
{
    struct received_message received;
    if (!wire_get_message(header, payload, &received, err))
        return false;
    link->introduced |= header->kind == MSG_HELLO;
    if (header->kind == MSG_HELLO || header->kind == MSG_WELCOME)
        peers_note_hello(link, &received.message);
    replica->incoming = payload;
    replica->incoming_link = link->id;
    driver_feed(replica, (struct ha_event){
                             .kind = EV_MESSAGE, .link = link->id, .message = &received.message});
    replica->incoming = NO_BYTES;
    if (header->kind == MSG_WELCOME && link->dialled && !link->closed)
        peers_note_welcome(replica, link);
    hello_free(&received.hello);
    return true;
}

static bool on_frame(void *arg, struct link *link, const struct wire_header *header,
                     struct bytes payload, struct error *err)
{
    switch (header->kind) {
    case FRAME_WANT_DIGEST:
    case FRAME_WANT_SNAPSHOT:
        if (!link->sender)
            return error_set(err, "it asked for the log before it was welcomed");
        return log_sender_answer(link->sender, header, err);
    case FRAME_DIGEST:
    case FRAME_SNAPSHOT:
        return jobs_take_answer(arg, link, header) ||
               error_set(err, "it sent an answer that was not asked for");
    case FRAME_VITALS:
        return peers_take_vitals(arg, link, payload, err);
    default:
        return take_message(arg, link, header, payload, err);
    }
}

static void on_drained(void *arg, struct link *link)
{
    (void)arg;
    if (link->sender)
        log_sender_wake(link->sender);
}

static void on_apache(void *arg, struct link *link, uint64_t reported_end)
{
    struct connection *connection = link->connection;
    link_id id = link->id;
    link->connection = NULL;
    close_link(arg, link, NULL);
    apache_slaves_accept(arg, connection, id, reported_end);
}

static const struct link_events link_events = {on_frame, on_down, on_drained, on_apache};

static void on_accepted(void *arg, struct connection *connection)
{
    struct replica *replica = arg;
    size_t count = 0;
    struct link *link;
    struct link *oldest_stranger = NULL;
    TAILQ_FOREACH (link, &replica->links, entry) {
        count++;
        if (!oldest_stranger && !link->dialled && !link->introduced)
            oldest_stranger = link;
    }
    if (count >= MAX_LINKS && !oldest_stranger) {
        connection_close(connection);
        return;
    }
    connection_accept_tls(connection, true);
    /* Connections that say nothing must not keep slaves out. */
    if (count >= MAX_LINKS)
        close_link(replica, oldest_stranger, NULL);
    link = link_accept(connection, replica->next_accepted_id, &link_events, replica);
    link->access = replica->identity.access;
    replica->next_accepted_id += 2;
    TAILQ_INSERT_TAIL(&replica->links, link, entry);
}

bool links_listen(struct replica *replica, struct error *err)
{
    replica->next_accepted_id = 1;
    replica->listener = listener_open(replica->loop, replica->identity.bind_name,
                                      replica->identity.ha_port, on_accepted, replica, err);
    return replica->listener || error_context(err, "cannot open the HA port (haListenPort)");
}

static void send_message(struct replica *replica, struct link *link, const struct message *message)
{
    wire_put_message(link_output(link), message);
    if (message->kind == MSG_HELLO)
        link->peer.purpose = message->purpose;
    if (message->kind == MSG_WELCOME && !link->sender) {
        peers_note_welcome(replica, link);
        link->sender = log_sender_new(replica->loop, replica->store, link, replica->status);
        driver_note_new_follower(replica);
    }
}

bool links_disk_is_behind(const struct replica *replica)
{
    struct store_ends ends = store_ends(replica->store);
    return ends.appended - ends.durable > MAX_UNWRITTEN_BYTES;
}

bool links_append(struct replica *replica, struct bytes data, struct error *err)
{
    if (!store_append_raw(replica->store, data, err))
        return error_context(err, "cannot take its log");
    return true;
}

/* The record that would make room may be among the bytes that there is no room for. So may a
 * manifest, and without that a segment's kept messages would be lost if this node led next. */
static void release_as_master_did(struct store *store, const struct vitals *master)
{
    uint64_t archived = archive_status(store).end;
    store_release(store, archived < master->archived ? MIN_OF(archived, master->released)
                                                     : master->released);
}

static void append_incoming(struct replica *replica)
{
    struct link *link = links_find(replica, replica->incoming_link);
    struct error err;
    if (!links_append(replica, replica->incoming, &err)) {
        if (link && err.system_code == ENOSPC)
            release_as_master_did(replica->store, &link->peer.vitals);
        if (link)
            close_link(replica, link, &err);
    } else if (link && !replica->paused && links_disk_is_behind(replica)) {
        replica->paused = link;
        connection_pause(link->connection, true);
    }
}

void links_carry_out(struct replica *replica, const struct ha_effect *effect)
{
    if (effect->kind == DO_APPEND) {
        append_incoming(replica);
        return;
    }
    if (effect->kind == DO_CONNECT) {
        struct link *dialled =
            link_dial(replica->loop, effect->link, effect->address, &link_events, replica);
        dialled->access = replica->identity.access;
        TAILQ_INSERT_TAIL(&replica->links, dialled, entry);
        return;
    }
    struct link *link = links_find(replica, effect->link);
    if (!link)
        return;
    if (effect->kind == DO_SEND)
        send_message(replica, link, &effect->message);
    else if (effect->kind == DO_STREAM)
        log_sender_stream_from(link->sender, effect->offset);
    else
        close_link(replica, link, NULL);
}

void links_on_progress(struct replica *replica)
{
    struct link *link;
    TAILQ_FOREACH (link, &replica->links, entry)
        on_drained(replica, link);
    /* The master must hear of a full disk before its sends have used up the reserve here. */
    if (replica->status->following)
        peers_send_vitals(replica, steady_ms());
    if (replica->paused && !links_disk_is_behind(replica)) {
        connection_pause(replica->paused->connection, false);
        replica->paused = NULL;
    }
}

void links_drop_unintroduced(struct replica *replica, int64_t now_ms)
{
    struct link *link;
    struct error why;
    TAILQ_FOREACH (link, &replica->links, entry) {
        if ((link->dialled ? link->admission.step == ADMITTED : link->introduced) ||
            now_ms - link->opened_ms < INTRODUCTION_MS)
            continue;
        error_set(&why, "no GantryMQ node answered there within %d ms", INTRODUCTION_MS);
        close_link(replica, link, &why);
        return; /* The step may have changed the list. */
    }
}

void links_close_all(struct replica *replica)
{
    if (replica->listener)
        listener_close(replica->listener);
    replica->listener = NULL;
    while (!TAILQ_EMPTY(&replica->links))
        close_link(replica, TAILQ_FIRST(&replica->links), NULL);
}
