/* Disk space as the group's matter: tells retention who decides, by which clock and for which
 * disks, and refuses sends that too few replicas have room for. */
#include "ha/driver.h"
#include "store/space.h"

static size_t copies_for_a_send(const struct replica *replica)
{
    return replica->settings->controller_mode ? replica->status->record.min_in_sync
                                              : replica->status->copies;
}

/* What the group has given up since the slave measured its disk is as good as free. */
static struct disk_space disk_of(const struct vitals *vitals, uint64_t released)
{
    uint64_t coming = released - MIN_OF(vitals->disk_measured_first, released);
    return (struct disk_space){vitals->disk_total_bytes,
                               MIN_OF(vitals->disk_free_bytes + coming, vitals->disk_total_bytes)};
}

static enum retention_role role_of(const struct replica *replica, size_t reporting_peers)
{
    if (replica->status->may_append)
        return RETENTION_DECIDES;
    bool master_is_silent =
        replica_is_under_apache(replica) ||
        (replica->status->following && reporting_peers == 0 && store_format(replica->store) < 2);
    return master_is_silent ? RETENTION_EXPIRES_ONLY : RETENTION_OBEYS;
}

static enum clock_trust trust_of(const struct replica *replica, size_t reporting_peers)
{
    const struct clock_verdict *verdict = &replica->clock.verdict;
    if (replica_trusts_clock(replica))
        return verdict->was_agreed ? CLOCK_TRUSTED : CLOCK_ALONE;
    if (reporting_peers > 0 || verdict->differs_since_ms)
        return CLOCK_DISPUTED;
    /* The time that it goes by is steered, so a jump since the others agreed does not reach it. */
    return verdict->was_agreed ? CLOCK_TRUSTED : CLOCK_UNCHECKED;
}

static void view_group(void *arg, struct group_view *view)
{
    const struct replica *replica = arg;
    struct replica_peer peers[REPLICA_PEERS_MAX];
    size_t count = replica_peers(replica, peers);
    *view = (struct group_view){
        .role = role_of(replica, count),
        .clock = trust_of(replica, count),
        .clock_held_ms = uptime_ms() - replica->clock.verdict.held_since_ms,
        .copies = copies_for_a_send(replica),
    };
    for (size_t i = 0; i < count && view->slave_count < GROUP_VIEW_MAX_SLAVES; i++)
        if (!peers[i].is_master)
            view->slave_disks[view->slave_count++] =
                disk_of(&peers[i].vitals, store_released(replica->store));
}

void space_keeper_start(struct replica *replica)
{
    store_set_group_viewer(replica->store, view_group, replica);
}

bool replica_has_room(const struct replica *replica, struct error *why)
{
    if (!store_is_writable(replica->store, why))
        return false;
    const struct link *link, *full = NULL;
    size_t with_room = 1;
    TAILQ_FOREACH (link, &replica->links, entry) {
        if (link->dialled || !link->peer.replicates)
            continue;
        if (link->peer.vitals_at_ms && !link->peer.vitals.has_room)
            full = link;
        else
            with_room++;
    }
    if (!full || with_room >= copies_for_a_send(replica))
        return true;
    error_set(why, "the disk of its slave %s is full, and a send needs that copy",
              full->peer.address);
    error_hint(why, "free disk space there, lower fileReservedTime, or purge a kept topic");
    return false;
}
