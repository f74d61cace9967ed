/* Compares this machine's clock with its replicas', steers wall_ms by the verdict, and warns. */
#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "ha/driver.h"

/* Vitals that were held up on their way look like a slow clock until the next ones come. */
#define WARN_AFTER_MS 1500
/* After a start, the slaves that are running reconnect within this. */
#define FIRST_VOTE_MS 3000
#define WARN_EVERY_MS (10 * 60 * 1000)

static size_t count_silent(const struct replica *replica)
{
    const char *listed[REPLICA_LIST_MAX];
    size_t silent = 0;
    for (size_t i = 0, count = peers_listed(replica, listed); i < count; i++) {
        const struct link *link = peers_link_to(replica, listed[i]);
        silent += !link || (link->version >= WIRE_VITALS_VERSION && !link->peer.vitals_at_ms);
    }
    return silent;
}

static void warn_of_difference(struct clock_keeper *keeper, const struct replica_peer *odd)
{
    int64_t now_ms = steady_ms();
    if (!odd) {
        if (keeper->warned_ms)
            log_info("no linked node's clock differs from this machine's any more");
        keeper->odd_since_ms = keeper->warned_ms = 0;
        return;
    }
    if (!keeper->odd_since_ms)
        keeper->odd_since_ms = now_ms;
    if (now_ms - keeper->odd_since_ms < WARN_AFTER_MS ||
        (keeper->warned_ms && now_ms - keeper->warned_ms < WARN_EVERY_MS))
        return;
    keeper->warned_ms = now_ms;
    log_warn("the clock of %s is %lld s %s this machine's%s%s; set the wrong one", odd->address,
             llabs(odd->clock_ahead_ms) / 1000, odd->clock_ahead_ms > 0 ? "ahead of" : "behind",
             keeper->verdict.differs_since_ms ? ", so this node goes by its group's time" : "",
             odd->is_master || keeper->verdict.is_trusted ? "" : ", and no message expires");
}

void clock_keeper_update(struct replica *replica)
{
    struct clock_readings readings = {
        .uptime_ms = uptime_ms(), .count = 1, .silent = count_silent(replica)};
    readings.clocks[0] = machine_ms() - readings.uptime_ms;
    readings.log_clock =
        store_time_reached_ms(replica->store, CLOCK_PROVEN_MS) - readings.uptime_ms;
    struct replica_peer peers[REPLICA_PEERS_MAX];
    const struct replica_peer *odd = NULL;
    for (size_t i = 0, count = replica_peers(replica, peers); i < count; i++) {
        const struct replica_peer *peer = &peers[i];
        int64_t received_ms = readings.uptime_ms - peer->age_ms;
        readings.clocks[readings.count++] = peer->vitals.machine_ms - received_ms;
        if (peer->is_master && peer->vitals.time_is_agreed) {
            readings.is_told = true;
            readings.told = peer->vitals.group_ms - received_ms;
        }
        if (peer->vitals.time_was_agreed) {
            readings.is_recalled = true;
            readings.recalled = peer->vitals.group_ms - received_ms;
        }
        if (llabs(peer->clock_ahead_ms) > CLOCK_TOLERANCE_MS)
            odd = peer;
    }
    struct clock_verdict *verdict = &replica->clock.verdict;
    int64_t before = verdict->is_known ? verdict->clock : readings.clocks[0];
    clocks_judge(verdict, &readings);
    int64_t jump_ms = verdict->clock - before;
    if (llabs(jump_ms) > CLOCK_TOLERANCE_MS)
        log_warn("this node's time has jumped %lld s %s", llabs(jump_ms) / 1000,
                 jump_ms > 0 ? "forward" : "back");
    wall_clock_steer(verdict->clock);
    if (verdict->is_certain)
        store_set_time_back(replica->store, wall_ms());
    warn_of_difference(&replica->clock, odd);
}

bool replica_trusts_clock(const struct replica *replica)
{
    const struct clock_verdict *verdict = &replica->clock.verdict;
    /* The clock may have jumped since the verdict. */
    return verdict->is_trusted &&
           llabs(machine_ms() - uptime_ms() - verdict->clock) <= CLOCK_TOLERANCE_MS;
}

bool replica_knows_time(const struct replica *replica)
{
    const struct clock_verdict *verdict = &replica->clock.verdict;
    if (verdict->was_agreed || verdict->is_trusted)
        return true;
    /* What needs a slave's copy loses nothing by waiting for that slave's clock. */
    bool awaits_slave = !verdict->has_compared && replica->status->copies > 1;
    return !awaits_slave && uptime_ms() - verdict->held_since_ms >= FIRST_VOTE_MS;
}

int64_t replica_clock_difference_ms(const struct replica *replica)
{
    struct replica_peer peers[REPLICA_PEERS_MAX];
    int64_t widest_ms = 0;
    for (size_t i = 0, count = replica_peers(replica, peers); i < count; i++)
        widest_ms = MAX_OF(widest_ms, llabs(peers[i].clock_ahead_ms));
    return widest_ms;
}
