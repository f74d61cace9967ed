/* Rules 25 to 29 on a group on fixed roles that has healed: who may lead after an accident. */
#include "tests/sim/world/parts.h"

/* Long enough for the nameservers to hear of it. */
static void write_some(struct world *world)
{
    for (int i = 0; i < 5 && world_master(world) != NOBODY; i++)
        node_send(world, world_master(world));
    world_run(world, 2500);
}

static void kill_slaves(struct world *world, int master)
{
    for (int i = 0; i < world->settings.nodes; i++)
        if (i != master)
            fault_kill(world, i);
}

static void expect_same_master(struct world *world, struct epoch epoch, const char *despite)
{
    world_run(world, 3000);
    int master = world_master(world);
    if (master == NOBODY || epoch_compare(world->nodes[master].status->saved.promised, epoch) != 0)
        world_violate(world, "I7: a running master is deposed by %s", despite);
    outsider_remove(world);
}

static void expect_to_wait(struct world *world, int node, const char *what)
{
    node_start(world, node);
    world_run(world, 3000);
    if (world_master(world) != NOBODY)
        world_violate(world, "I7: %s leads while the other replicas are silent", what);
    else if (!strstr(world->nodes[node].status->why, "gantry promote"))
        world_violate(world, "I7: %s waits, and names no command", what);
}

static void try_tested_backup(struct world *world, int master)
{
    struct node *copy = &world->nodes[OUTSIDER];
    accident_clone(world, snapshot_take(world, master));
    fault_kill(world, OUTSIDER);
    copy->settings.has_nameservers = false;
    for (int starts = 0; starts < 2; starts++) {
        node_start(world, OUTSIDER);
        world_run(world, 200);
        fault_kill(world, OUTSIDER);
    }
    write_some(world);
    copy->disk.saved = (struct saved_state){0};
    copy->settings.has_nameservers = true;
    copy->settings.broker_id = OUTSIDER;
    struct epoch epoch = world->nodes[master].status->saved.promised;
    node_start(world, OUTSIDER);
    expect_same_master(world, epoch, "a backup that was tried out");
}

static void try_stranger(struct world *world, int master)
{
    struct epoch epoch = world->nodes[master].status->saved.promised;
    fault_kill(world, master);
    accident_stranger(world, 0, (struct epoch){epoch.term + world_draw(world, 2), 99, 1});
    world_run(world, 1500);
    node_start(world, master);
    if (!world_run_until(world, world_is_whole, 5000))
        world_violate(world, "I7: a stranger keeps the group from writing");
}

static void try_restored_master(struct world *world, int master)
{
    const struct snapshot *snapshot = snapshot_take(world, master);
    write_some(world);
    kill_slaves(world, master);
    accident_restore(world, master, snapshot, master != 0 || world_chance(world, 50));
    if (world_chance(world, 50))
        world->nameservers.witness = (struct witness){0};
    expect_to_wait(world, master, "a restored master");
}

static void try_old_master(struct world *world, int master)
{
    /* It never hears of the promotion. */
    const struct snapshot *snapshot = snapshot_take(world, master);
    if (!operator_promote(world, (master + 1) % world->settings.nodes, NULL))
        world_violate(world, "I7: a whole group refuses a promotion");
    write_some(world);
    kill_slaves(world, master);
    accident_restore(world, master, snapshot, true);
    expect_to_wait(world, master, "a former master");
}

/* Nothing shows the restore, so the master leads. Its slaves must keep what it lacks. */
static void try_restored_machine(struct world *world, int master)
{
    int slave = (master + 1) % world->settings.nodes;
    const struct snapshot *snapshot = snapshot_take(world, master);
    struct witness witness = world->nameservers.witness;
    write_some(world);
    /* A clean stop saves how far the log was acknowledged. */
    for (int i = 0; i < world->settings.nodes; i++)
        if (i != master)
            node_order(world, i, EV_STOP, 0, NOBODY);
    world_run(world, 500);
    accident_restore(world, master, snapshot, true);
    world->nameservers.witness = witness;
    world->confirmed_log_void = world->settings.copies == 1;
    node_start(world, master);
    world_run(world, 500);
    write_some(world);
    fault_heal(world);
    world_run(world, 3000);
    if (!holds_confirmed_log(world, &world->nodes[slave]))
        world_violate(world, "I7: a restored master has cut acknowledged records off a slave");
    if (strstr(world->nodes[slave].status->why, "gantry promote --force"))
        operator_force(world, master);
}

static void try_restored_slaves(struct world *world, int master)
{
    const struct snapshot *snapshots[MAX_NODES];
    int nodes = world->settings.nodes;
    for (int i = 0; i < nodes; i++)
        snapshots[i] = snapshot_take(world, i);
    write_some(world);
    fault_kill(world, master);
    for (int i = 0; i < nodes; i++) {
        if (i != master) {
            accident_restore(world, i, snapshots[i], true);
            node_start(world, i);
        }
    }
    world_run(world, 300);
    if (operator_promote(world, (master + 1) % nodes, NULL))
        world_violate(world, "I7: a promotion without --force gives up acknowledged records");
}

void check_accident(struct world *world)
{
    static void (*const trials[])(struct world * world, int master) = {
        try_tested_backup, try_stranger,         try_restored_master,
        try_old_master,    try_restored_machine, try_restored_slaves,
    };
    outsider_remove(world);
    write_some(world);
    int master = world_master(world);
    if (world->confirmed_log_void || !world_is_whole(world) ||
        node_log_view(world, &world->nodes[master]).replica_count != (size_t)world->settings.nodes)
        return;
    trials[world_draw(world, COUNT_OF(trials))](world, master);
    fault_heal(world);
    world_run(world, 1500);
    if (!world->violation[0] && world_master(world) == NOBODY &&
        !world_run_until(world, world_is_whole, 3000))
        operator_promote(world, master, NULL);
    check_converges(world);
}
