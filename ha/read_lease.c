#include "ha/read_lease.h"

#include "common/clock.h"
#include "common/log.h"
#include "ha/driver.h"

#define DUE_AFTER_MS 2000
#define LOST_AFTER_MS 2000
/* Vitals come twice in this time. */
#define RECENT_MS 1000
/* What waited in a socket during a pause has been read by then. */
#define BACKLOG_MS 250
#define LOST                                                                                       \
    "it serves no messages, as neither its group nor half of the nameservers can tell it what "    \
    "was deleted; start the missing servers, or if they are gone for good, "

/* It has no replica to be replaced by, or acknowledges sends without one all the same. */
static bool leads_alone(const struct replica *replica)
{
    const struct decider_status *status = replica->status;
    if (status->role != HA_MASTER)
        return false;
    return replica->settings->controller_mode
               ? status->record.member_count <= 1
               : status->copies <= 1 || replica->replica_list.count <= 1;
}

static bool was_renewed_within(const struct replica *replica, int64_t span_ms)
{
    int64_t renewed_ms = replica->read_lease.renewed_ms;
    return leads_alone(replica) || (renewed_ms && uptime_ms() - renewed_ms < span_ms);
}

/* No nameserver hears of what Apache's master deletes. */
static bool is_exempt(const struct replica *replica)
{
    return !replica->decider_settings.has_nameservers || replica->status->under_apache;
}

bool read_lease_holds(const struct replica *replica)
{
    return is_exempt(replica) ||
           (replica->read_lease.is_registered && read_lease_is_renewed(replica));
}

bool read_lease_is_renewed(const struct replica *replica)
{
    return was_renewed_within(replica, READ_LEASE_MS);
}

bool read_lease_is_due(const struct replica *replica)
{
    return !was_renewed_within(replica, DUE_AFTER_MS);
}

bool read_lease_is_lost(const struct replica *replica)
{
    return replica->read_lease.is_lost;
}

const char *read_lease_trouble(const struct replica *replica)
{
    if (!is_exempt(replica) && !replica->read_lease.is_registered)
        return "it serves no messages, as no nameserver has registered it; its log says why";
    if (!read_lease_is_lost(replica))
        return NULL;
    const struct decider_status *status = replica->status;
    bool is_master = status->role == HA_MASTER;
    /* So it is after a recovery, and another would change nothing. */
    bool lacks_only_slaves = status->role == HA_ESTABLISHING && !status->doubts_log;
    if (replica->settings->controller_mode)
        return is_master || lacks_only_slaves ? LOST "start a new node" : LOST "run gantry recover";
    return is_master ? LOST "run gantry broker forget for its slaves" : LOST "run gantry promote";
}

void read_lease_set_registered(struct replica *replica, bool is_registered)
{
    replica->read_lease.is_registered = is_registered;
}

void read_lease_renew(struct replica *replica, int64_t as_of_ms)
{
    struct read_lease *lease = &replica->read_lease;
    bool was_renewed = read_lease_is_renewed(replica);
    lease->renewed_ms = MAX_OF(lease->renewed_ms, as_of_ms);
    if (was_renewed || !read_lease_is_renewed(replica))
        return;
    lease->is_lost = false;
    loop_defer(replica->loop, &replica->notify);
}

static bool hears_master(const struct replica *replica, int64_t since_ms)
{
    uint64_t applied = store_ends(replica->store).applied;
    const struct link *link;
    TAILQ_FOREACH (link, &replica->links, entry)
        if (link->dialled && link->peer.vitals_at_ms > since_ms && link->peer.vitals.has_lease &&
            link->peer.vitals.fresh_end <= applied)
            return true;
    return false;
}

static bool hears_slaves(const struct replica *replica, int64_t since_ms)
{
    const char *listed[REPLICA_LIST_MAX];
    size_t count = peers_listed(replica, listed), heard = 0;
    int64_t to_uptime_ms = uptime_ms() - steady_ms();
    for (size_t i = 0; i < count; i++) {
        const struct link *link = peers_link_to(replica, listed[i]);
        heard += link && link->counts.read_ms + to_uptime_ms > since_ms;
    }
    return heard == count ||
           (!replica->settings->controller_mode && heard + 1 >= replica->status->copies);
}

static void note_loss(struct replica *replica, int64_t now_ms)
{
    struct read_lease *lease = &replica->read_lease;
    if (read_lease_holds(replica) || !lease->is_registered || !lease->held_ms)
        lease->held_ms = now_ms;
    bool is_lost = now_ms - lease->held_ms >= LOST_AFTER_MS;
    bool is_news = is_lost && !lease->is_lost;
    lease->is_lost = is_lost;
    if (is_news)
        log_warn("this node has lost its read lease: %s", read_lease_trouble(replica));
}

void read_lease_review(struct replica *replica)
{
    struct read_lease *lease = &replica->read_lease;
    int64_t now_ms = uptime_ms();
    if (lease->reviewed_ms && now_ms - lease->reviewed_ms > DUE_AFTER_MS) {
        lease->trusts_links_from_ms = now_ms + BACKLOG_MS;
        lease->held_ms = lease->is_lost ? lease->held_ms : now_ms;
    }
    lease->reviewed_ms = now_ms;
    int64_t since_ms = MAX_OF(now_ms - RECENT_MS, lease->trusts_links_from_ms);
    if (replica->status->role == HA_MASTER ? hears_slaves(replica, since_ms)
                                           : hears_master(replica, since_ms))
        read_lease_renew(replica, now_ms - RECENT_MS);
    note_loss(replica, now_ms);
}

void read_lease_note_role(struct replica *replica)
{
    bool is_master = replica->status->role == HA_MASTER;
    if (is_master && !replica->read_lease.was_master)
        read_lease_review(replica);
    replica->read_lease.was_master = is_master;
}
