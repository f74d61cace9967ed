/* Which nodes are fit to lead, and a master that makes way for one (rules 13 and 24). */
#include "ha/decide/internal.h"

/* Disks that hold the same log fill up together, and each is measured once a second. */
#define FULL_MS 2000
#define SLOW_SYNC_MS 1000
#define PROMPT_ACK_MS 300
#define SLOW_MEMORY_MS 15000
/* Between one attempt to make way and the next. */
#define CALM_MS 10000

int fitness_compare(struct condition a, struct condition b)
{
    if (WEAKENED(WEAK_IGNORE_FITNESS))
        return 0;
    if (a.full != b.full)
        return a.full ? -1 : 1;
    if (a.damaged != b.damaged)
        return a.damaged ? -1 : 1;
    return (a.first < b.first) - (a.first > b.first);
}

void fitness_on_condition(struct decider *d, const struct ha_event *event)
{
    struct downstream *down = event->link ? downstream_by_link(d, event->link) : NULL;
    if (down)
        down->condition = event->condition;
    if (event->link)
        return;
    if (!d->condition.full)
        d->full_since_ms = d->now_ms;
    d->condition = event->condition;
}

bool fitness_crowds_out(const struct decider *d, const struct downstream *down)
{
    return down->condition.full && !d->condition.full && !WEAKENED(WEAK_KEEP_FULL_SLAVE);
}

static bool is_recent(const struct decider *d, int64_t at_ms)
{
    return at_ms && d->now_ms - at_ms < SLOW_MEMORY_MS;
}

static bool is_healthy(const struct decider *d, const struct downstream *down, bool must_be_prompt)
{
    if (down->phase != DOWN_STREAMING || down->apache || downstream_is_late(d, down))
        return false;
    bool prompt = !is_recent(d, down->slow_ms) && down->acked > durable_end(d);
    return WEAKENED(WEAK_HAND_TO_ANY) || (!down->condition.full && (prompt || !must_be_prompt));
}

/* NULL unless the others could acknowledge without this node, as otherwise nothing is gained. */
static const struct downstream *find_relief(const struct decider *d, bool must_be_prompt)
{
    const struct downstream *best = NULL;
    uint32_t healthy = 0;
    for (size_t i = 0; i < d->downstream_count; i++) {
        const struct downstream *down = &d->downstreams[i];
        if (!is_healthy(d, down, must_be_prompt))
            continue;
        healthy++;
        bool may_lead =
            !d->settings.controller_mode || in_sync_holds(&d->status.record, &down->member);
        if (may_lead && (!best || fitness_compare(down->condition, best->condition) > 0))
            best = down;
    }
    return healthy >= copies_needed(d) ? best : NULL;
}

static void make_way(struct decider *d, const char *why, bool must_be_prompt)
{
    const struct downstream *relief = find_relief(d, must_be_prompt);
    if (!relief || d->command.kind != COMMAND_NONE || d->now_ms < d->lead.calm_until_ms)
        return;
    d->lead.calm_until_ms = d->now_ms + CALM_MS;
    const char *address = relief->member.address;
    if (!d->settings.controller_mode) {
        emit_warning(d, step_text(d,
                                  "%s, and that of %s is well; to move the master there, run "
                                  "gantry promote %s",
                                  why, address, address));
        return;
    }
    emit_warning(d, step_text(d, "%s, so it hands over to %s", why, address));
    commands_accept(d, &(struct ha_event){.kind = EV_HAND_OVER, .address = address});
    d->command.hurried = true;
}

/* Slaves that are slow themselves would lead no better. */
static bool all_members_are_slow(const struct decider *d)
{
    const struct group_record *record = &d->status.record;
    for (size_t i = 0; i < record->member_count; i++) {
        const struct downstream *down = downstream_of(d, &record->members[i]);
        if (record->members[i].node_id != d->state.node_id &&
            (!down || !is_recent(d, down->slow_ms)))
            return false;
    }
    return true;
}

/* Until it has led, a node knows nothing of the others' disks. So each fruitless election gives the
 * next winner longer. */
static bool has_stalled(const struct decider *d)
{
    unsigned doublings = d->lead.phase == LEAD_OPEN ? 0 : MIN_OF(d->election.churn / 2, 4);
    return d->now_ms - d->lead.disk.at_ms > d->settings.disk_stall_ms << doublings &&
           !all_members_are_slow(d);
}

/* Slaves cannot see a slow disk, as the pings go on. */
static void time_disk(struct decider *d)
{
    struct leadership *lead = &d->lead;
    bool idle = lead->phase == LEAD_OPEN ? durable_end(d) >= lead->disk.end : is_settled(d);
    if (idle) {
        lead->disk = (struct wait_mark){d->log->appended, d->now_ms};
        lead->disk_is_late = false;
    } else if (!lead->disk_is_late && d->now_ms - lead->disk.at_ms > SLOW_SYNC_MS) {
        lead->disk_is_late = true;
        lead->was_late_before = is_recent(d, lead->late_ms);
        lead->late_ms = d->now_ms;
    }
}

void fitness_on_tick(struct decider *d)
{
    time_disk(d);
    for (size_t i = 0; i < d->downstream_count; i++) {
        struct downstream *down = &d->downstreams[i];
        if (down->phase == DOWN_STREAMING && d->now_ms - down->owed_ms > PROMPT_ACK_MS)
            down->slow_ms = d->now_ms;
    }
    if (d->settings.controller_mode && has_stalled(d))
        leading_step_down(d, "its disk has stalled");
    if (d->status.role != HA_MASTER || WEAKENED(WEAK_NEVER_MAKE_WAY))
        return;
    if (d->condition.full && d->now_ms - d->full_since_ms >= FULL_MS)
        make_way(d, "this master's disk is full", false);
    else if (d->lead.disk_is_late && d->lead.was_late_before)
        make_way(d, "this master's disk takes seconds to sync", true);
}
