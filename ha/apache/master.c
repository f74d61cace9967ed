/* Follows an Apache master. Its HA port is dialled only once the decider has found our log to be a
 * prefix of its own, since the first report already counts there as an acknowledgement. */

#include "common/memory.h"
#include "common/net/tls/tls.h"
#include "ha/apache/poller.h"
#include "ha/apache/seed.h"
#include "ha/driver.h"
#include "ha/stream/apache_wire.h"

#define DIAL_TIMEOUT_MS 3000

struct apache_master {
    struct replica *replica;
    link_id link;
    struct apache_peer *peer;
    bool owes_job;
    struct seed *seed;
    bool quarantines;
    struct poller *poller;
    uint32_t earlier_copies; /* At the catch-up before the last. */

    struct connection *connection;
    struct apache_stream stream;
    bool lacks_first_byte;
    bool paused;
    struct bytes incoming;
};

/* With why, the decider hears of it. */
static void close_link(struct apache_master *master, const struct error *why)
{
    struct replica *replica = master->replica;
    link_id link = master->link;
    bool owed_job = master->owes_job;
    replica->apache.master = NULL;
    apache_peer_free(master->peer);
    seed_free(master->seed);
    poller_free(master->poller);
    if (master->connection)
        connection_close(master->connection);
    free(master);
    if (why)
        driver_feed(replica,
                    (struct ha_event){.kind = EV_LINK_DOWN, .link = link, .text = why->text});
    if (owed_job)
        driver_feed(replica, (struct ha_event){.kind = EV_JOB_FAILED, .text = "the link closed"});
}

static void on_failed(void *arg, const struct error *why)
{
    struct apache_master *master = arg;
    master->replica->apache.group.copies = 0;
    close_link(master, why);
}

/* False if the link has closed meanwhile. */
static bool tell_decider(struct apache_master *master, struct message message)
{
    struct replica *replica = master->replica;
    link_id link = master->link;
    driver_feed(replica, (struct ha_event){.kind = EV_MESSAGE, .link = link, .message = &message});
    return replica->apache.master && replica->apache.master->link == link;
}

static void describe(struct apache_master *master, enum message_kind kind,
                     struct apache_broker broker)
{
    struct error why;
    if (broker.is_master) {
        tell_decider(master, (struct message){.kind = kind, .hello = &broker.hello});
        return;
    }
    error_set(&why, "it is not the master");
    close_link(master, &why);
}

static void on_first_look(void *arg, const struct error *err)
{
    struct apache_master *master = arg;
    if (err)
        close_link(master, err);
    else
        describe(master, MSG_WELCOME, *apache_peer_broker(master->peer));
}

static void open_link(struct replica *replica, const struct ha_effect *effect)
{
    struct apache_master *master = replica->apache.master = NEW(struct apache_master);
    *master = (struct apache_master){replica, effect->link,
                                     apache_peer_new(replica->loop, effect->address)};
    struct error why;
    if (tls_dials()) {
        error_set(&why, "its HA port has no TLS, and tls.enable=true forbids plain connections");
        close_link(master, &why);
    } else {
        apache_peer_look(master->peer, on_first_look, master);
    }
}

/* Nothing is known of what a master has acknowledged until our log has caught up with it. */
static void note_master(struct apache_master *master, bool keeps_log)
{
    const struct hello *hello = &apache_peer_broker(master->peer)->hello;
    struct apache_group *group = &master->replica->apache.group;
    if (!keeps_log || strcmp(group->master, hello->member.address) != 0)
        *group = (struct apache_group){0};
    master->earlier_copies = group->copies = MIN_OF(group->copies, hello->copies);
    memcpy(group->master, hello->member.address, HA_ADDRESS_BYTES);
}

static void on_matched(void *arg, const struct error *err)
{
    struct apache_master *master = arg;
    if (err && err->system_code != CAUSE_LOGS_DIFFER) {
        close_link(master, err);
        return;
    }
    master->owes_job = false;
    uint64_t same_end = err ? 0 : store_ends(master->replica->store).appended;
    driver_feed(master->replica, (struct ha_event){.kind = EV_JOB_DONE, .offset = same_end});
}

static void on_life(void *arg)
{
    tell_decider(arg, (struct message){.kind = MSG_PING});
}

static void on_seed(void *arg, struct bytes snapshot, const struct error *err)
{
    struct apache_master *master = arg;
    if (err) {
        close_link(master, err);
        return;
    }
    master->owes_job = false;
    struct buffer copy = {0};
    buffer_add(&copy, snapshot);
    jobs_reseed(master->replica, apache_peer_broker(master->peer)->hello.history.first, &copy,
                master->quarantines);
}

static void start_job(struct apache_master *master, const struct ha_effect *effect)
{
    static const struct seed_events seed_events = {on_life, on_seed};
    struct store *store = master->replica->store;
    note_master(master, effect->kind == DO_COMPARE);
    master->owes_job = true;
    master->quarantines = effect->quarantine;
    if (effect->kind == DO_COMPARE)
        apache_peer_match(master->peer, store, effect->end, on_matched, master);
    else
        master->seed = seed_start(master->peer, store, &seed_events, master);
}

static void on_document(void *arg, int code, struct bytes body)
{
    const struct apache *apache = &((struct apache_master *)arg)->replica->apache;
    if (apache->polled)
        apache->polled(apache->polled_arg, code, body);
}

/* A send that was under way when the master began to wait for copies may not have waited. So a
 * higher count holds only from the next catch-up on. */
static void on_caught_up(void *arg, const struct apache_broker *broker)
{
    struct apache_master *master = arg;
    struct apache *apache = &master->replica->apache;
    apache->group.copies = MAX_OF(1, MIN_OF(master->earlier_copies, broker->hello.copies));
    apache->group.others = apache->listed;
    node_set_add(&apache->group.others, apache->group.master);
    master->earlier_copies = broker->hello.copies;
}

static void on_looked(void *arg, const struct apache_broker *broker)
{
    struct apache_master *master = arg;
    struct apache_group *group = &master->replica->apache.group;
    group->copies = MIN_OF(group->copies, broker->hello.copies);
    describe(master, MSG_PING, *broker);
}

static bool take_data(struct apache_master *master, uint64_t offset, struct bytes data)
{
    master->incoming = data;
    return tell_decider(master,
                        (struct message){.kind = MSG_DATA, .offset = offset, .size = data.size});
}

/* Asked for offset 0, Apache sends only its last segment. So we ask for 1, and supply the byte that
 * this skips: the top one of a record's size, which is 0 for any message that fits a frame. */
static bool take_piece(struct apache_master *master, uint64_t offset, struct bytes data)
{
    if (data.size == 0)
        return master->stream.left > 0 || tell_decider(master, (struct message){.kind = MSG_PING});
    bool lacked_first_byte = master->lacks_first_byte;
    master->lacks_first_byte = false;
    return (!lacked_first_byte || take_data(master, 0, BYTES("\0"))) &&
           take_data(master, offset, data);
}

static size_t on_received(void *arg, uint8_t *bytes, size_t size)
{
    struct apache_master *master = arg;
    struct bytes rest = {bytes, size}, data;
    struct error err;
    uint64_t offset;
    for (size_t before = 0; rest.size > 0 && rest.size != before;) {
        before = rest.size;
        if (!apache_take(&master->stream, &rest, &offset, &data, &err)) {
            close_link(master, &err);
            break;
        }
        if (rest.size != before && !take_piece(master, offset, data))
            break;
    }
    return size - rest.size;
}

static void on_closed(void *arg, const struct error *err)
{
    struct error why = *err;
    error_context(&why, "its HA port");
    close_link(arg, &why);
}

static void report(struct apache_master *master, uint64_t end)
{
    if (master->connection)
        apache_put_report(connection_output(master->connection), MAX_OF(end, 1));
}

static void start_stream(struct apache_master *master, uint64_t offset)
{
    static const struct connection_events connection_events = {on_received, on_closed};
    static const struct poller_events poller_events = {on_document, on_caught_up, on_looked,
                                                       on_failed};
    struct replica *replica = master->replica;
    const struct apache_broker *broker = apache_peer_broker(master->peer);
    const char *given = replica->settings->master_ha_address;
    note_master(master, true);
    master->connection =
        connection_dial(replica->loop, *given ? given : broker->hello.member.ha_address,
                        DIAL_TIMEOUT_MS, &connection_events, master);
    master->lacks_first_byte = offset == 0;
    master->poller = poller_start(replica->loop, replica->store, broker, &poller_events, master);
    report(master, offset);
}

static void append(struct apache_master *master)
{
    struct error err;
    if (!links_append(master->replica, master->incoming, &err)) {
        close_link(master, &err);
    } else if (!master->paused && links_disk_is_behind(master->replica)) {
        master->paused = true;
        connection_pause(master->connection, true);
    }
}

bool apache_master_carry_out(struct replica *replica, const struct ha_effect *effect)
{
    struct apache_master *master = replica->apache.master;
    if (effect->kind == DO_CONNECT && effect->apache)
        open_link(replica, effect);
    else if (!master || effect->link != master->link)
        return false;
    else if (effect->kind == DO_APPEND)
        append(master);
    else if (effect->kind == DO_COMPARE || effect->kind == DO_RESEED)
        start_job(master, effect);
    else if (effect->kind == DO_CLOSE)
        close_link(master, NULL);
    else if (effect->kind == DO_SEND && effect->message.kind == MSG_FOLLOW)
        start_stream(master, effect->message.offset);
    else if (effect->kind == DO_SEND && effect->message.kind == MSG_ACK)
        report(master, effect->message.offset);
    return true;
}

void apache_master_on_progress(struct replica *replica)
{
    struct apache_master *master = replica->apache.master;
    if (!master || !master->paused || links_disk_is_behind(replica))
        return;
    master->paused = false;
    connection_pause(master->connection, false);
}

void apache_master_on_lookup(struct replica *replica, const struct lookup_result *found)
{
    struct apache *apache = &replica->apache;
    apache->listed = *found->listed;
    apache->foreign = *found->foreign;
    for (size_t i = 0; apache->master && i < apache->listed.count; i++)
        node_set_add(&apache->group.others, apache->listed.items[i]);
}

void apache_master_close(struct replica *replica)
{
    if (replica->apache.master)
        close_link(replica->apache.master, NULL);
}
