/* Serves Apache's slaves. One says nothing but where its log ends, and would append to a log that
 * has parted from ours. So it gets nothing, and counts for nothing, until a registered broker is
 * found whose log ends there, with the same record as ours. */
#include <inttypes.h>

#include "common/auth/access.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "ha/apache/peer.h"
#include "ha/driver.h"
#include "ha/stream/apache_wire.h"
#include "ha/stream/reader.h"

/* Long enough for a look-up to have seen it. */
#define SEARCH_MS 2500
#define SEARCH_AGAIN_MS 250
#define UNSENT_MAX_BYTES (1u << 20)

struct apache_slave {
    struct replica *replica;
    link_id link;
    struct connection *connection;
    LIST_ENTRY(apache_slave) entry;
    struct timer *timer;

    /* Finding out who it is. */
    int64_t deadline_ms;
    struct node_set candidates;
    struct apache_peer *peer;
    struct error why_not;
    struct member member; /* Zeroed until the decider has been told of it. */

    bool welcomed;
    struct epoch epoch;
    struct log_reader *reader; /* Set once the stream runs. */
    struct task task;
    uint64_t next;
    uint64_t frame_end; /* Past next only inside a record too large for a frame. */
};

static void slave_free(struct apache_slave *slave)
{
    LIST_REMOVE(slave, entry);
    connection_close(slave->connection);
    timer_free(slave->timer);
    apache_peer_free(slave->peer);
    loop_cancel(slave->replica->loop, &slave->task);
    if (slave->reader)
        log_reader_free(slave->reader);
    free(slave);
}

/* It tries again every five seconds. */
static void log_refusal(struct apache_slave *slave, const char *why)
{
    struct error *last = &slave->replica->apache.last_refusal;
    char address[ADDRESS_MAX_BYTES];
    if (strcmp(last->text, why) == 0)
        return;
    error_set(last, "%s", why);
    host_format(connection_remote(slave->connection), address);
    log_warn("refused a classic slave from %s: %s", address, why);
}

static void drop(void *arg, const struct error *why)
{
    struct apache_slave *slave = arg;
    struct replica *replica = slave->replica;
    struct error kept = *why;
    struct ha_event down = {.kind = EV_LINK_DOWN, .link = slave->link, .text = kept.text};
    slave_free(slave);
    driver_feed(replica, down);
}

static void refuse(struct apache_slave *slave, const struct error *why)
{
    log_refusal(slave, why->text);
    drop(slave, why);
}

/* The slave may be gone afterwards. */
static void tell_decider(struct apache_slave *slave, struct message message)
{
    message.epoch = slave->epoch;
    message.incarnation = slave->member.incarnation;
    driver_feed(slave->replica,
                (struct ha_event){.kind = EV_MESSAGE, .link = slave->link, .message = &message});
}

static void introduce(struct apache_slave *slave)
{
    struct apache_broker broker = *apache_peer_broker(slave->peer);
    apache_peer_free(slave->peer);
    slave->peer = NULL;
    slave->member = broker.hello.member;
    tell_decider(
        slave,
        (struct message){.kind = MSG_HELLO, .hello = &broker.hello, .broker_id = broker.broker_id});
}

static void try_next_candidate(struct apache_slave *slave);

static void on_matched(void *arg, const struct error *err)
{
    struct apache_slave *slave = arg;
    if (!err) {
        introduce(slave);
        return;
    }
    slave->why_not = *err;
    error_context(&slave->why_not, "%s", apache_peer_broker(slave->peer)->hello.member.address);
    if (err->system_code == CAUSE_LOGS_DIFFER)
        error_hint(&slave->why_not, "start it with an empty store");
    try_next_candidate(slave);
}

static void on_looked(void *arg, const struct error *err)
{
    struct apache_slave *slave = arg;
    const struct apache_broker *broker = apache_peer_broker(slave->peer);
    const struct history *theirs = &broker->hello.history;
    struct store_ends ours = store_ends(slave->replica->store);
    if (err || broker->is_master || theirs->end != slave->next) {
        if (err)
            error_set(&slave->why_not, "cannot ask %s about its log: %s",
                      slave->candidates.items[slave->candidates.count], err->text);
        try_next_candidate(slave);
    } else if (theirs->end == 0 || (theirs->first == theirs->end && theirs->end == ours.first)) {
        slave->next = ours.first;
        introduce(slave);
    } else if (theirs->end <= ours.first || theirs->end > ours.written) {
        error_set(&slave->why_not,
                  "the log of %s ends at %" PRIu64 ", outside the one here; start it with an empty "
                  "store",
                  broker->hello.member.address, theirs->end);
        try_next_candidate(slave);
    } else {
        apache_peer_match(slave->peer, slave->replica->store, theirs->end, on_matched, slave);
    }
}

static void try_next_candidate(struct apache_slave *slave)
{
    apache_peer_free(slave->peer);
    slave->peer = NULL;
    if (slave->candidates.count > 0) {
        const char *address = slave->candidates.items[--slave->candidates.count];
        slave->peer = apache_peer_new(slave->replica->loop, address);
        apache_peer_look(slave->peer, on_looked, slave);
    } else if (steady_ms() < slave->deadline_ms) {
        timer_once(slave->timer, SEARCH_AGAIN_MS);
    } else {
        refuse(slave, &slave->why_not);
    }
}

static bool is_linked(const struct apache *apache, const char *address)
{
    const struct apache_slave *slave;
    LIST_FOREACH (slave, &apache->slaves, entry)
        if (strcmp(slave->member.address, address) == 0)
            return true;
    return false;
}

/* Those that have a link are tried last: a new link under the same name replaces the old. */
static void search(struct apache_slave *slave)
{
    const struct apache *apache = &slave->replica->apache;
    for (size_t i = 0; i < apache->foreign.count; i++)
        if (is_linked(apache, apache->foreign.items[i]))
            node_set_add(&slave->candidates, apache->foreign.items[i]);
    for (size_t i = 0; i < apache->foreign.count; i++)
        node_set_add(&slave->candidates, apache->foreign.items[i]);
    try_next_candidate(slave);
}

static void on_timer(void *arg)
{
    struct apache_slave *slave = arg;
    if (slave->welcomed)
        tell_decider(slave, (struct message){.kind = MSG_FOLLOW, .offset = slave->next});
    else
        search(slave);
}

static bool may_send(const struct apache_slave *slave)
{
    return slave->reader && slave->next < store_ends(slave->replica->store).written &&
           connection_unsent_bytes(slave->connection) < UNSENT_MAX_BYTES;
}

/* It appends whole frames, so frames of whole batches leave it no half of one when a link breaks.
 */
static void send_frames(void *arg)
{
    struct apache_slave *slave = arg;
    while (may_send(slave)) {
        struct log_range range;
        struct error err;
        enum read_status status =
            log_reader_range(slave->reader, slave->next, APACHE_FRAME_MAX_BYTES, &range, &err);
        if (status != READ_OK) {
            if (status != READ_COLD)
                drop(slave, &err);
            return;
        }
        struct bytes *frame = &range.slice.bytes;
        if (slave->frame_end <= slave->next &&
            !apache_frame_end(*frame, slave->next, store_segment_bytes(slave->replica->store),
                              &slave->frame_end, &err)) {
            slice_release(&range.slice);
            refuse(slave, &err);
            return;
        }
        frame->size = MIN_OF(frame->size, slave->frame_end - slave->next);
        apache_put_header(connection_output(slave->connection), slave->next, (uint32_t)frame->size);
        slave->next += frame->size;
        connection_send_slice(slave->connection, range.slice);
    }
}

static void wake(void *arg)
{
    struct apache_slave *slave = arg;
    if (may_send(slave))
        loop_defer(slave->replica->loop, &slave->task);
}

static size_t on_received(void *arg, uint8_t *data, size_t size)
{
    struct apache_slave *slave = arg;
    size_t used = size - size % APACHE_REPORT_BYTES;
    if (used == 0 || !slave->reader)
        return used;
    uint64_t end = load_be64(data + used - APACHE_REPORT_BYTES);
    struct error why;
    if (end <= slave->next) {
        tell_decider(slave, (struct message){.kind = MSG_ACK, .offset = end});
    } else {
        error_set(&why, "it acknowledges more than it was sent");
        refuse(slave, &why);
    }
    return used;
}

static bool may_join(const struct apache_slave *slave, struct error *why)
{
    const struct replica *replica = slave->replica;
    size_t count = 0;
    const struct apache_slave *other;
    LIST_FOREACH (other, &replica->apache.slaves, entry)
        count++;
    if (!access_admits_apache_slave(replica->identity.access, connection_remote(slave->connection),
                                    why))
        return false;
    if (replica->settings->controller_mode)
        return error_set(why, "Apache RocketMQ can follow only a master on fixed roles");
    if (count > HA_MAX_FOLLOWERS)
        return error_set(why, "%d are connected, which is the limit", HA_MAX_FOLLOWERS);
    return true;
}

void apache_slaves_accept(struct replica *replica, struct connection *connection, link_id id,
                          uint64_t reported_end)
{
    static const struct connection_events events = {on_received, drop, .drained = wake};
    struct apache_slave *slave = NEW(struct apache_slave);
    struct error why;
    slave->replica = replica;
    slave->link = id;
    slave->connection = connection;
    slave->timer = timer_new(replica->loop, on_timer, slave);
    slave->task = (struct task){.run = send_frames, .arg = slave};
    slave->deadline_ms = steady_ms() + SEARCH_MS;
    slave->next = reported_end;
    LIST_INSERT_HEAD(&replica->apache.slaves, slave, entry);
    connection_set_events(connection, &events, slave);
    error_set(&slave->why_not,
              "the nameservers list no Apache RocketMQ slave of %s whose log ends at %" PRIu64,
              replica->identity.broker_name, reported_end);
    if (may_join(slave, &why))
        search(slave);
    else
        refuse(slave, &why);
}

static void take_message(struct apache_slave *slave, const struct message *message)
{
    if (message->kind == MSG_WELCOME) {
        slave->welcomed = true;
        slave->epoch = message->epoch;
        slave->replica->apache.last_refusal.text[0] = '\0';
        driver_note_new_follower(slave->replica);
        timer_once(slave->timer, 0);
    } else if (message->kind == MSG_REFUSE && message->verdict == VERDICT_NOT_MASTER) {
        log_refusal(slave, "this node is not the master");
    } else if (message->kind == MSG_PING && slave->reader) {
        apache_put_header(connection_output(slave->connection), slave->next, 0);
    }
}

bool apache_slaves_carry_out(struct replica *replica, const struct ha_effect *effect)
{
    struct apache_slave *slave;
    LIST_FOREACH (slave, &replica->apache.slaves, entry)
        if (slave->link == effect->link)
            break;
    if (!slave)
        return false;
    if (effect->kind == DO_SEND) {
        take_message(slave, &effect->message);
    } else if (effect->kind == DO_STREAM) {
        slave->reader = log_reader_new(replica->store, send_frames, slave);
        wake(slave);
    } else {
        slave_free(slave);
    }
    return true;
}

void apache_slaves_on_progress(struct replica *replica)
{
    struct apache_slave *slave;
    LIST_FOREACH (slave, &replica->apache.slaves, entry)
        wake(slave);
}

void apache_slaves_close(struct replica *replica)
{
    for (struct apache_slave *slave = LIST_FIRST(&replica->apache.slaves), *next; slave;
         slave = next) {
        next = LIST_NEXT(slave, entry);
        slave_free(slave);
    }
}
