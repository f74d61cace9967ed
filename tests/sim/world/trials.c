/* Trials on a group that has healed: who should lead despite a bad disk or an old record. */
#include "tests/sim/world/parts.h"

#define SLOW_MS 2500

static void expect_writes(struct world *world, const char *despite)
{
    uint64_t confirmed = world->answers[OUTCOME_CONFIRMED];
    for (int ms = 0; ms < 1500 && world->answers[OUTCOME_CONFIRMED] == confirmed; ms += 100) {
        for (int i = 0; i < world->settings.nodes; i++)
            node_send(world, i);
        world_run(world, 100);
    }
    if (world->answers[OUTCOME_CONFIRMED] == confirmed)
        world_violate(world, "I6: the group does not write, though it can spare %s", despite);
}

static void run_with_sends(struct world *world, int ms)
{
    for (; ms > 0; ms -= 500) {
        for (int i = 0; i < world->settings.nodes; i++)
            node_send(world, i);
        world_run(world, 500);
    }
}

static void spoil(struct world *world, int node, bool full)
{
    if (full)
        fault_fill_disk(world, node, true);
    else
        fault_slow_disk(world, node, SLOW_MS);
}

static void try_bad_master(struct world *world, int master)
{
    spoil(world, master, world_chance(world, 50));
    run_with_sends(world, 9000);
    if (world_master(world) == master)
        world_violate(world, "I6: a full or slow master keeps leading");
    expect_writes(world, "its full or slow master");
}

static void try_all_bad(struct world *world)
{
    uint64_t epoch = world->nameservers.record.epoch;
    bool full = world_chance(world, 50);
    for (int i = 0; i < world->settings.nodes; i++)
        spoil(world, i, full);
    run_with_sends(world, 9000);
    if (world->nameservers.record.epoch != epoch)
        world_violate(world, "I6: the master changes though every disk is as bad");
}

static void try_full_slave(struct world *world, int slave)
{
    fault_fill_disk(world, slave, true);
    world_run(world, 2500);
    if (node_is_in_set(world, slave))
        world_violate(world, "I6: a full slave stays in a set that can spare it");
    expect_writes(world, "a full slave");
}

static void try_slow_slave(struct world *world, int master, int slave)
{
    fault_slow_disk(world, slave, 100);
    run_with_sends(world, 10000);
    uint64_t version = world->nameservers.record.version;
    if (node_is_in_set(world, slave))
        world_violate(world, "I6: a slow slave stays in a set that can spare it");
    run_with_sends(world, 25000);
    if (world->nameservers.record.version != version)
        world_violate(world, "I6: a slow slave comes and goes");
    if (world_chance(world, 50))
        return;
    fault_kill(world, world_chance(world, 50) ? master : (slave + 1) % world->settings.nodes);
    world_run(world, 1000);
    expect_writes(world, "one node, with its slow slave back");
}

static void try_unfit_slave(struct world *world, int master, int slave)
{
    expect_writes(world, "nothing");
    world_run(world, 200);
    if (world_chance(world, 50))
        world->nodes[slave].disk.unreadable = true;
    else
        fault_expire(world, slave);
    world_run(world, 2500);
    fault_kill(world, master);
    expect_writes(world, "its master");
    if (world_master(world) == slave)
        world_violate(world, "I6: a damaged or shorter log was preferred to a whole one");
}

/* The original stays in the set, as no swap gets through. */
static void try_clone(struct world *world, int slave)
{
    fault_hold_swaps(world, true);
    fault_kill(world, slave);
    accident_clone(world, snapshot_take(world, slave));
    run_with_sends(world, 2000);
    outsider_remove(world);
}

/* Only the nameserver knows that the stores are old. Then the real ones come back. */
static void try_all_restored(struct world *world)
{
    const struct snapshot *old[MAX_NODES], *real[MAX_NODES];
    int nodes = world->settings.nodes;
    for (int i = 0; i < nodes; i++)
        old[i] = snapshot_take(world, i);
    run_with_sends(world, 1000);
    world_run(world, 1000);
    for (int i = 0; i < nodes; i++)
        fault_kill(world, i);
    for (int i = 0; i < nodes; i++) {
        real[i] = snapshot_take(world, i);
        accident_restore(world, i, old[i], true);
        node_start(world, i);
    }
    run_with_sends(world, 3000);
    for (int i = 0; i < nodes; i++)
        accident_restore(world, i, real[i], true);
}

static void cut_off(struct world *world, int node)
{
    fault_isolate(world, node, true);
    fault_cut(world, node, NAMESERVERS, true);
}

/* The slave never learns that it has left the set, and then the record lists it again. */
static void try_old_record(struct world *world, int slave)
{
    struct group_record backup = world->nameservers.record;
    uint64_t given_up = world->given_up;
    struct witness witness = world->nameservers.witness;
    cut_off(world, slave);
    run_with_sends(world, 3500);
    accident_restore_record(world, &backup);
    world->nameservers.witness = witness;
    fault_cut(world, slave, NAMESERVERS, false);
    world_run(world, 4000);
    fault_heal(world);
    world_run(world, 1000);
    for (int tries = 3; tries > 0 && !world_run_until(world, world_is_whole, 5000); tries--)
        operator_recover(world);
    if (world->given_up > given_up)
        world_violate(world, "I4: the recovery from an old record loses confirmed records");
}

void check_fitness(struct world *world)
{
    /* A swap from the storm may still land, and its slow acknowledgements are remembered. */
    if (world->settings.copies >= (uint32_t)world->settings.nodes || world->settings.nodes < 3 ||
        !world_chance(world, 30))
        return;
    world_run(world, 16000);
    int master = world_master(world), slave = (master + 1) % world->settings.nodes;
    if (!world_is_whole(world) || world->settings.async_flush)
        return;
    switch (world_draw(world, 8)) {
    case 0:
        try_bad_master(world, master);
        break;
    case 1:
        try_all_bad(world);
        break;
    case 2:
        try_full_slave(world, slave);
        break;
    case 3:
        if (world->settings.copies > 1)
            try_old_record(world, slave);
        break;
    case 4:
        try_slow_slave(world, master, slave);
        break;
    case 5:
        try_clone(world, slave);
        break;
    case 6:
        try_all_restored(world);
        break;
    default:
        try_unfit_slave(world, master, slave);
    }
    fault_heal(world);
    check_converges(world);
}
