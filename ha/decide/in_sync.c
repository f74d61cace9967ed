/* The master's changes to the in-sync set (rules 10 and 11). */
#include "ha/decide/internal.h"

#define LAGGARD_MEMORY_MS 60000

bool in_sync_holds(const struct group_record *record, const struct member *member)
{
    const struct member *found = group_record_member(record, member->node_id);
    return found && same_member(found, member);
}

void in_sync_remove(struct group_record *record, uint64_t node_id)
{
    size_t kept = 0;
    for (size_t i = 0; i < record->member_count; i++)
        if (record->members[i].node_id != node_id)
            record->members[kept++] = record->members[i];
    record->member_count = kept;
}

static bool is_awaited(const struct decider *d, uint64_t node_id)
{
    if (d->now_ms - d->lead.opened_ms > d->settings.lag_ms)
        return false;
    for (size_t i = 0; i < HA_MAX_MEMBERS; i++)
        if (d->lead.awaited[i] == node_id)
            return true;
    return false;
}

static bool is_failing(const struct decider *d, const struct member *member)
{
    if (member->node_id == d->state.node_id || d->lead.phase != LEAD_OPEN)
        return false;
    const struct downstream *down = downstream_of(d, member);
    return down ? downstream_is_late(d, down) : !is_awaited(d, member->node_id);
}

static size_t count_failing(const struct decider *d)
{
    size_t count = 0;
    for (size_t i = 0; i < d->status.record.member_count; i++)
        count += is_failing(d, &d->status.record.members[i]);
    return count;
}

const char *in_sync_obstacle(const struct decider *d)
{
    const struct group_record *set = &d->status.record;
    size_t failing = count_failing(d);
    if (set->member_count - failing < set->min_in_sync && !WEAKENED(WEAK_NO_FLOOR))
        return "fewer nodes are in sync than minInSyncReplicas asks for; start or repair a slave";
    if (failing && d->control.swapping && d->now_ms - d->control.proposed_ms > d->settings.lag_ms)
        return "a slave is down, and no nameserver can take it out of the in-sync set";
    return NULL;
}

/* A node that keeps falling behind stalls the group each time, so it waits longer each time, unless
 * the group cannot do without it. */
static bool is_held_back(const struct decider *d, const struct downstream *down)
{
    if (d->lead.laggard.node_id != down->member.node_id || d->lead.laggard.count < 2)
        return false;
    int64_t wait_ms = (int64_t)250 << MIN_OF(d->lead.laggard.count, 7);
    return d->now_ms - d->lead.laggard.at_ms < wait_ms && !in_sync_obstacle(d);
}

static size_t count_working(const struct decider *d)
{
    return d->status.record.member_count - count_failing(d);
}

static bool sits_out(const struct decider *d, const struct downstream *down)
{
    return down->windows_out && count_working(d) >= pace_fewest_members(d) &&
           !WEAKENED(WEAK_READMIT_SLOW_SLAVE);
}

static bool may_join(const struct decider *d, const struct downstream *down)
{
    uint64_t needed = d->status.confirm;
    if (!WEAKENED(WEAK_EXPAND_BEFORE_EPOCH))
        needed = MAX_OF(needed, d->lead.epoch_end);
    return down->phase == DOWN_STREAMING && down->acked >= needed && !fitness_crowds_out(d, down) &&
           !in_sync_holds(&d->status.record, &down->member) && !downstream_is_late(d, down) &&
           !is_held_back(d, down) && !sits_out(d, down);
}

/* Where it goes: in place of its former self if that is there, and otherwise at the end. */
static size_t place_for(const struct decider *d, const struct member *joiner)
{
    const struct group_record *set = &d->status.record;
    const struct member *former = group_record_member(set, joiner->node_id);
    if (former)
        return (size_t)(former - set->members);
    for (size_t i = 0; i < set->member_count; i++)
        if (strcmp(set->members[i].ha_address, joiner->ha_address) == 0 &&
            set->members[i].node_id != d->state.node_id)
            return i;
    return set->member_count;
}

static bool expand(struct decider *d)
{
    for (size_t i = 0; i < d->downstream_count; i++) {
        const struct downstream *down = &d->downstreams[i];
        size_t place = may_join(d, down) ? place_for(d, &down->member) : HA_MAX_MEMBERS;
        if (place == HA_MAX_MEMBERS)
            continue;
        struct group_record next = d->status.record;
        next.members[place] = down->member;
        next.member_count = MAX_OF(next.member_count, place + 1);
        emit_note(d, step_text(d, "adding %s to the in-sync set", down->member.address));
        control_propose(d, &next);
        return true;
    }
    return false;
}

static void remember_laggard(struct decider *d, uint64_t node_id)
{
    bool again =
        d->lead.laggard.node_id == node_id && d->now_ms - d->lead.laggard.at_ms < LAGGARD_MEMORY_MS;
    d->lead.laggard.count = again ? d->lead.laggard.count + 1 : 1;
    d->lead.laggard.node_id = node_id;
    d->lead.laggard.at_ms = d->now_ms;
}

/* Why the set is better off without a member that works, or NULL. */
static const char *burden_of(const struct decider *d, const struct downstream *down)
{
    if (fitness_crowds_out(d, down) && count_working(d) > d->status.record.min_in_sync)
        return "full";
    if (down->windows_out && count_working(d) > pace_fewest_members(d))
        return "far slower than the others";
    return NULL;
}

static bool shrink(struct decider *d)
{
    const struct group_record *set = &d->status.record;
    if (set->member_count <= set->min_in_sync && !WEAKENED(WEAK_NO_FLOOR))
        return false;
    for (size_t i = 0; i < set->member_count; i++) {
        const struct member *member = &set->members[i];
        const struct downstream *down = downstream_of(d, member);
        const char *burden = down ? burden_of(d, down) : NULL;
        if (!burden && !is_failing(d, member))
            continue;
        if (down && !burden)
            remember_laggard(d, member->node_id);
        const char *fault = down ? "late" : "not connected";
        emit_note(d, step_text(d, "taking %s out of the in-sync set: it is %s", member->address,
                               burden ? burden : fault));
        struct group_record next = *set;
        in_sync_remove(&next, member->node_id);
        control_propose(d, &next);
        return true;
    }
    return false;
}

/* The master's settings are the group's. */
static void record_settings(struct decider *d)
{
    const struct group_record *set = &d->status.record;
    if (set->min_in_sync == d->settings.min_in_sync && set->sync_flush == d->settings.sync_flush)
        return;
    struct group_record next = *set;
    next.min_in_sync = d->settings.min_in_sync;
    next.sync_flush = d->settings.sync_flush;
    emit_note(d, step_text(d, "recording minInSyncReplicas=%u and %s for the group",
                           next.min_in_sync, next.sync_flush ? "SYNC_FLUSH" : "ASYNC_FLUSH"));
    control_propose(d, &next);
}

void in_sync_advance(struct decider *d)
{
    /* A change now would only spoil the successor's swap. */
    bool invited = d->command.successor && d->command.begun;
    if (!d->control.swapping && !invited && !shrink(d) && !expand(d))
        record_settings(d);
}
