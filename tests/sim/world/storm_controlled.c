/* A storm's accidents in controller mode, and what an operator does once it is over. */
#include "tests/sim/world/storm.h"

enum accident {
    ACCIDENT_RESTORE,
    ACCIDENT_APACHE,
    ACCIDENT_CLONE,
    ACCIDENT_STRANGER,
    ACCIDENT_OLD_RECORD,
    ACCIDENT_FULL_DISK,
    ACCIDENT_CLOCK_JUMP,
    ACCIDENT_SLOW_DISK,
    ACCIDENT_COUNT,
};

static bool lists_outsider(const struct world *world)
{
    const struct group_record *record = &world->nameservers.record;
    for (size_t i = 0; i < record->member_count; i++)
        if (node_at(world, record->members[i].ha_address) == OUTSIDER)
            return true;
    return false;
}

uint32_t accidents_at_large(const struct storm *storm)
{
    return (uint32_t)storm->cloned + storm->world->record_is_old;
}

/* A swap that the clone began may still land after it has gone, but not once the group is whole. */
static void forget_clone(struct storm *storm)
{
    const struct world *world = storm->world;
    if (!world->nodes[OUTSIDER].decider && !lists_outsider(world) && world_is_whole(world))
        storm->cloned = false;
}

/* The first time it is drawn for a node, it only takes the snapshot. */
static const struct snapshot *draw_snapshot(struct storm *storm, int victim)
{
    const struct snapshot *snapshot = storm->snapshots[victim];
    if (!snapshot || world_chance(storm->world, 30))
        storm->snapshots[victim] = snapshot_take(storm->world, victim);
    return snapshot && may_damage(storm, victim) ? snapshot : NULL;
}

static void restore(struct storm *storm, int victim)
{
    const struct snapshot *snapshot = draw_snapshot(storm, victim);
    if (!snapshot)
        return;
    accident_restore(storm->world, victim, snapshot, world_chance(storm->world, 80));
    if (world_chance(storm->world, 25)) {
        accident_try_out(storm->world, victim);
        storm->tried_out = true;
    }
    node_start(storm->world, victim);
}

static void toggle_clone(struct storm *storm, int victim)
{
    if (storm->world->nodes[OUTSIDER].decider) {
        outsider_remove(storm->world);
        return;
    }
    const struct snapshot *snapshot = storm->cloned ? NULL : draw_snapshot(storm, victim);
    if (!snapshot)
        return;
    accident_clone(storm->world, snapshot);
    storm->cloned = storm->may_need_recovery = true;
}

/* Nodes that have never been in the group cannot tell its record from a stranger's. */
static void start_stranger(struct storm *storm, int victim)
{
    struct world *world = storm->world;
    struct epoch epoch = {.term = 1 + world_draw(world, 40), .id = 1 + world_draw(world, 1000)};
    if (!storm->cloned && world->nameservers.record.version && !world->record_is_old)
        accident_stranger(world, victim, epoch);
}

/* An old set must share a member with the present one, so that somebody knows better. */
static void restore_record(struct storm *storm)
{
    struct world *world = storm->world;
    const struct group_record *record = &world->nameservers.record;
    const struct group_record *backup = &storm->record_backup;
    if (!backup->version || backup->lossy_epoch != record->lossy_epoch) {
        if (record->member_count >= record->min_in_sync)
            storm->record_backup = *record;
        return;
    }
    bool intact = !accidents_at_large(storm);
    for (int i = 0; i < world->settings.nodes; i++)
        intact &= !world->nodes[i].damaged;
    if (!intact || storm->had_clone ||
        (uint32_t)world->settings.nodes >= 2 * world->settings.copies)
        return;
    world->nameservers.down = true;
    world_run(world, 3100);
    accident_restore_record(world, backup);
    world->nameservers.down = false;
    storm->may_need_recovery = true;
}

void accident_in_controller_mode(struct storm *storm, int victim)
{
    struct world *world = storm->world;
    const struct disk *disk = &world->nodes[victim].disk;
    enum accident accident = (enum accident)world_draw(world, ACCIDENT_COUNT);
    while (!((storm->accidents | 1) >> accident & 1))
        accident = (enum accident)world_draw(world, ACCIDENT_COUNT);
    forget_clone(storm);
    switch (accident) {
    case ACCIDENT_RESTORE:
        restore(storm, victim);
        break;
    case ACCIDENT_APACHE:
        if (disk->saved.group_id && disk->ends.appended > disk->ends.snapshot_end &&
            may_damage(storm, victim)) {
            accident_run_apache(world, victim, 1 + world_draw(world, 5));
            storm->apache_ran = true;
        }
        break;
    case ACCIDENT_CLONE:
        toggle_clone(storm, victim);
        storm->had_clone |= storm->cloned;
        break;
    case ACCIDENT_STRANGER:
        start_stranger(storm, victim);
        break;
    case ACCIDENT_OLD_RECORD:
        restore_record(storm);
        break;
    case ACCIDENT_FULL_DISK:
        fault_fill_disk(world, victim, !disk->full);
        break;
    case ACCIDENT_CLOCK_JUMP:
        world_trace(world, victim, "ACCIDENT its clock jumps");
        world->nodes[victim].clock_ahead_ms += (int64_t)1 << (7 + world_draw(world, 20));
        break;
    case ACCIDENT_SLOW_DISK:
    case ACCIDENT_COUNT:
        fault_slow_disk(world, victim, disk->slow_ms ? 0 : (int64_t)world_draw(world, 4000));
        break;
    }
}

static bool names_recover(const struct world *world)
{
    for (int i = 0; i < world->settings.nodes; i++)
        if (world->nodes[i].status && strstr(world->nodes[i].status->why, "gantry recover"))
            return true;
    return false;
}

static bool is_settled(const struct world *world)
{
    return world_is_whole(world) && !lists_outsider(world);
}

/* Within its promise a group repairs itself. The exceptions are a node that doubts its log and
 * whose only witness is gone, an old record, and a backup whose trial has been torn off its log.
 * Those take a recovery, which must then lose nothing. */
void repair_controlled(struct storm *storm)
{
    struct world *world = storm->world;
    if (storm->cloned)
        outsider_remove(world);
    bool damaged = false;
    for (int i = 0; i < world->settings.nodes; i++)
        damaged |= world->nodes[i].damaged;
    bool may_be_stuck = storm->overdone || (storm->torn && damaged);
    if (storm->may_need_recovery || (storm->tried_out && storm->torn)) {
        world_run(world, 3100); /* Swaps that were on their way have landed by then. */
        may_be_stuck = !world_run_until(world, is_settled, 20000);
        /* An election may come between the fences, and the command then says to try again. */
        for (int tries = 3; may_be_stuck && tries > 0 && names_recover(world); tries--)
            may_be_stuck = !operator_recover(world);
    } else if (may_be_stuck && !world_run_until(world, has_master, 6000)) {
        operator_recover(world);
    }
    /* A recovery keeps the greatest log, even one that Apache's broker has made so. */
    if (world->given_up && !storm->overdone && !storm->apache_ran)
        world_violate(world, "a recovery lost records that the group should have survived with");
    if (!world_run_until(world, world_is_whole, 3000))
        wipe_strangers(world);
}
