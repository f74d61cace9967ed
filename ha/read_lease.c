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

/* Nobody else could be elected, or must be waited for. */
static bool leads_alone(const struct decider_status *status)
{
    return status->role == HA_MASTER && status->copies <= 1 && status->record.member_count <= 1;
}

static bool was_assured_within(const struct replica *replica, int64_t span_ms)
{
    int64_t assured_ms = replica->read_lease.assured_ms;
    return leads_alone(replica->status) || (assured_ms && uptime_ms() - assured_ms < span_ms);
}

bool read_lease_holds(const struct replica *replica)
{
    /* No nameserver hears of what Apache's master deletes. */
    if (!replica->decider_settings.has_nameservers || replica->status->under_apache)
        return true;
    return replica->read_lease.is_registered && was_assured_within(replica, READ_LEASE_MS);
}

bool read_lease_is_lost(const struct replica *replica)
{
    return replica->read_lease.is_lost;
}

bool read_lease_is_due(const struct replica *replica)
{
    return !was_assured_within(replica, DUE_AFTER_MS);
}

void read_lease_set_registered(struct replica *replica, bool is_registered)
{
    replica->read_lease.is_registered = is_registered;
}

void read_lease_renew(struct replica *replica, int64_t asked_ms)
{
    struct read_lease *lease = &replica->read_lease;
    lease->assured_ms = MAX_OF(lease->assured_ms, asked_ms);
    lease->is_lost = lease->is_lost && !read_lease_holds(replica);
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
    for (size_t i = 0; i < count; i++) {
        const struct link *link = peers_link_to(replica, listed[i]);
        heard += link && link->peer.vitals_at_ms > since_ms;
    }
    return replica->settings->controller_mode ? heard == count
                                              : heard + 1 >= replica->status->copies;
}

static void note_loss(struct replica *replica, int64_t now_ms)
{
    struct read_lease *lease = &replica->read_lease;
    if (read_lease_holds(replica) || !lease->is_registered || !lease->held_ms)
        lease->held_ms = now_ms;
    bool is_lost = now_ms - lease->held_ms >= LOST_AFTER_MS;
    if (is_lost && !lease->is_lost)
        log_warn("this node serves no messages: %s; start them, or promote it", READ_LEASE_LOST);
    lease->is_lost = is_lost;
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

/* An election, a promotion and a master's start have each just checked this log. */
void read_lease_note_role(struct replica *replica)
{
    bool is_master = replica->status->role == HA_MASTER;
    if (is_master && !replica->read_lease.was_master)
        read_lease_renew(replica, uptime_ms());
    replica->read_lease.was_master = is_master;
}
