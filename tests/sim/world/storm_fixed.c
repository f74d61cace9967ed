/* A storm's accidents on fixed roles, and what an operator does once it is over. */
#include "ha/decide/lineage.h"
#include "tests/sim/world/storm.h"

enum accident {
    ACCIDENT_RESTORE,
    ACCIDENT_CLONE,
    ACCIDENT_STRANGER,
    ACCIDENT_FRESH_NAMESERVER,
    ACCIDENT_OLD_NAMESERVER,
    ACCIDENT_SLOW_DISK,
    ACCIDENT_COUNT,
};

static bool lists_every_node(const struct world *world, int node)
{
    struct log_view view = node_log_view(world, &world->nodes[node]);
    for (int i = 0; i < world->settings.nodes; i++)
        if (!member_at(view.replicas, view.replica_count, world->nodes[i].settings.address))
            return false;
    return true;
}

/* Whether the group has got over every restore and clone. */
static bool is_intact(struct storm *storm)
{
    struct world *world = storm->world;
    bool has_recovered =
        world_is_whole(world) && !(storm->cloned && world->nodes[OUTSIDER].decider);
    bool intact = !storm->cloned;
    for (int i = 0; i < world->settings.nodes; i++) {
        has_recovered &= holds_confirmed_log(world, &world->nodes[i]);
        intact &= !world->nodes[i].restored;
    }
    for (int i = 0; has_recovered && i < world->settings.nodes; i++)
        world->nodes[i].restored = storm->cloned = false;
    return intact || has_recovered;
}

/* A restored store is a lost copy, and so is a node that is silent or takes no fence yet. A log
 * cannot name a replica that joined after its end. */
bool may_promote(struct storm *storm)
{
    const struct world *world = storm->world;
    bool all_answer = true, all_listed = true;
    for (int i = 0; i < world->settings.nodes; i++) {
        const struct node *node = &world->nodes[i];
        all_answer &= node->decider && !node->paused && !node->disk.stalled &&
                      !node->disk.slow_ms && node->status->role != HA_STARTING;
        all_listed &= lists_every_node(world, i);
    }
    return all_answer || (is_intact(storm) && all_listed);
}

/* The first time it is drawn for a node, it only takes the snapshot. */
static const struct snapshot *draw_snapshot(struct storm *storm, int victim)
{
    struct world *world = storm->world;
    const struct snapshot *snapshot = storm->snapshots[victim];
    if ((!snapshot || world_chance(world, 30)) && lists_every_node(world, victim))
        storm->snapshots[victim] = snapshot_take(world, victim);
    return world->settings.copies > 1 && is_intact(storm) ? snapshot : NULL;
}

/* With its replica.state, only the witness can tell an old store from one that was restarted. */
static bool passes_for_current(const struct world *world, int node)
{
    struct history history = disk_history(&world->nodes[node].disk);
    const struct witness *witness = &world->nameservers.witness;
    return witness->log_id && history_holds(&history, witness->confirmed) &&
           world->settings.copies < (uint32_t)world->settings.nodes;
}

static void restore(struct storm *storm, int victim)
{
    struct world *world = storm->world;
    const struct snapshot *snapshot = draw_snapshot(storm, victim);
    if (!snapshot)
        return;
    accident_restore(world, victim, snapshot, world_chance(world, 60));
    if (passes_for_current(world, victim))
        accident_restore(world, victim, snapshot, false);
    node_start(world, victim);
}

/* A stopped clone keeps its store, since what it has acknowledged may yet be confirmed. */
static void toggle_clone(struct storm *storm, int victim)
{
    struct world *world = storm->world;
    if (world->nodes[OUTSIDER].decider) {
        fault_kill(world, OUTSIDER);
        return;
    }
    const struct snapshot *snapshot = draw_snapshot(storm, victim);
    if (!snapshot)
        return;
    accident_clone(world, snapshot);
    storm->cloned = true;
    if (passes_for_current(world, OUTSIDER)) {
        accident_restore(world, OUTSIDER, snapshot, false);
        node_start(world, OUTSIDER);
    }
}

/* A nameserver that knows nothing gives the name to the first master that comes. */
static void start_stranger(struct storm *storm, int victim)
{
    struct world *world = storm->world;
    struct epoch epoch = {world_draw(world, 4), 1 + world_draw(world, 40),
                          1 + world_draw(world, 1000)};
    if (!storm->cloned && !storm->had_clone && world->nameservers.witness.log_id)
        accident_stranger(world, victim, epoch);
}

static void replace_witness(struct storm *storm, const struct witness *witness)
{
    struct world *world = storm->world;
    world_trace(world, NOBODY, "ACCIDENT the nameserver is %s",
                witness->log_id ? "restored" : "new");
    if (!storm->cloned && !witness->log_id)
        outsider_remove(world);
    world->nameservers.witness = *witness;
}

void accident_on_fixed_roles(struct storm *storm, int victim)
{
    struct world *world = storm->world;
    enum accident accident = (enum accident)world_draw(world, ACCIDENT_COUNT);
    while (!((storm->accidents | 1) >> accident & 1))
        accident = (enum accident)world_draw(world, ACCIDENT_COUNT);
    switch (accident) {
    case ACCIDENT_RESTORE:
        restore(storm, victim);
        break;
    case ACCIDENT_CLONE:
        toggle_clone(storm, victim);
        storm->had_clone |= storm->cloned;
        break;
    case ACCIDENT_STRANGER:
        start_stranger(storm, victim);
        break;
    case ACCIDENT_FRESH_NAMESERVER:
        replace_witness(storm, &(struct witness){0});
        break;
    case ACCIDENT_OLD_NAMESERVER:
        if (!storm->witness_backup.log_id)
            storm->witness_backup = world->nameservers.witness;
        else if (is_intact(storm))
            replace_witness(storm, &storm->witness_backup);
        break;
    case ACCIDENT_SLOW_DISK:
    case ACCIDENT_COUNT:
        fault_slow_disk(world, victim, (int64_t)world_draw(world, 4000));
        break;
    }
}

static bool is_advised(const struct world *world, const char *command)
{
    for (int i = 0; i < world->settings.nodes; i++)
        if (world->nodes[i].status && strstr(world->nodes[i].status->why, command))
            return true;
    return false;
}

/* The operator knows which log is right. */
static int find_right_log(const struct world *world)
{
    int right = MAX_OF(world_master(world), 0);
    for (int i = 0; i < world->settings.nodes && !holds_confirmed_log(world, &world->nodes[right]);
         i++)
        right = i;
    return right;
}

/* The operator does only what a node advises, and forces only what is refused without. */
void repair_fixed_roles(struct storm *storm)
{
    struct world *world = storm->world;
    if (storm->cloned)
        fault_kill(world, OUTSIDER);
    for (int round = 0; round < 8 && !world_run_until(world, world_is_whole, 2500); round++) {
        if (has_master(world) && is_advised(world, "no history in common"))
            wipe_strangers(world);
        else if (has_master(world) && is_advised(world, "gantry promote --force"))
            operator_force(world, find_right_log(world));
        else if (!has_master(world) && is_advised(world, "gantry promote") &&
                 !operator_promote(world, round % world->settings.nodes, NULL) && round > 1)
            operator_force(world, find_right_log(world));
    }
}
