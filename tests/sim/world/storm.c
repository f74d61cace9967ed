/* A random run: a group, a string of faults, then healing. Each seed draws its own shape of group
 * and its own subset of the faults, so that rare pairings come up often. */
#include "tests/sim/world/storm.h"

enum blow {
    BLOW_KILL,
    BLOW_STOP,
    BLOW_POWER_CUT,
    BLOW_BLACKOUT,
    BLOW_WIPE,
    BLOW_ROT,
    BLOW_DISK_ERROR,
    BLOW_DISK_STALL,
    BLOW_PAUSE,
    BLOW_ONE_WAY_CUT,
    BLOW_ISOLATE,
    BLOW_NAMESERVERS,
    BLOW_HOLD_SWAPS,
    BLOW_EXPIRE,
    BLOW_MOVE_MASTER,
    BLOW_COUNT,
};

int draw_node(struct world *world)
{
    return (int)world_draw(world, (uint64_t)world->settings.nodes);
}

static int draw_victim(struct world *world)
{
    int master = world_master(world);
    return master != NOBODY && world_chance(world, 35) ? master : draw_node(world);
}

bool may_damage(struct storm *storm, int victim)
{
    const struct world *world = storm->world;
    if (world->settings.fixed_roles)
        return storm->reckless;
    uint32_t damaged = 1 + accidents_at_large(storm);
    for (int i = 0; i < world->settings.nodes; i++)
        damaged += i != victim && world->nodes[i].damaged;
    /* A founder with data is the only member until another has caught up. */
    const struct group_record *record = &world->nameservers.record;
    bool founding = world->settings.copies > record->member_count &&
                    world->nodes[victim].disk.ends.appended > 0;
    bool too_many = founding || damaged >= world->settings.copies;
    storm->overdone |= too_many && storm->reckless;
    return !too_many || storm->reckless;
}

static void cut_power(struct storm *storm, int victim)
{
    struct world *world = storm->world;
    bool torn = world_chance(world, 30);
    if (world->settings.async_flush && !may_damage(storm, victim))
        return;
    storm->torn |= torn;
    fault_power_cut(world, victim, torn);
}

static void rot(struct storm *storm, int victim)
{
    struct world *world = storm->world;
    /* Beyond the budget, suspects can only vouch for each other. */
    bool below_marker = storm->reckless || world_chance(world, 30);
    if (!may_damage(storm, victim))
        return;
    storm->torn |= !below_marker;
    fault_rot(world, victim, 1 + world_draw(world, 4), below_marker);
}

static void meddle(struct world *world)
{
    if (world_chance(world, 70))
        return;
    int victim = draw_node(world);
    fault_kill(world, victim);
    node_start(world, victim);
    world_run(world, (int64_t)world_draw(world, 100));
}

static void move_master(struct storm *storm, int successor)
{
    struct world *world = storm->world;
    int master = world_master(world);
    if (world->settings.fixed_roles && may_promote(storm))
        operator_promote(world, successor, meddle);
    else if (!world->settings.fixed_roles && master != NOBODY)
        node_order(world, master, EV_HAND_OVER, 0, successor == master ? NOBODY : successor);
}

static void cut_one_way(struct world *world, int victim)
{
    int other = draw_node(world);
    if (other == victim)
        other = NAMESERVERS;
    bool outward = world_chance(world, 50);
    fault_cut(world, outward ? victim : other, outward ? other : victim, true);
}

static void strike(struct storm *storm, enum blow blow, int victim)
{
    struct world *world = storm->world;
    const struct node *node = &world->nodes[victim];
    switch (blow) {
    case BLOW_KILL:
        fault_kill(world, victim);
        break;
    case BLOW_STOP:
        world_trace(world, victim, "OPERATOR stop");
        node_order(world, victim, EV_STOP, 0, NOBODY);
        break;
    case BLOW_POWER_CUT:
        cut_power(storm, victim);
        break;
    case BLOW_BLACKOUT:
        for (int i = 0; i < world->settings.nodes; i++)
            cut_power(storm, i);
        break;
    case BLOW_WIPE:
        if (may_damage(storm, victim))
            fault_wipe(world, victim);
        break;
    case BLOW_ROT:
        rot(storm, victim);
        break;
    case BLOW_DISK_ERROR:
        if (may_damage(storm, victim))
            fault_disk_error(world, victim);
        break;
    case BLOW_DISK_STALL:
        fault_stall_disk(world, victim, !node->disk.stalled);
        break;
    case BLOW_PAUSE:
        fault_pause(world, victim, !node->paused);
        break;
    case BLOW_ONE_WAY_CUT:
        cut_one_way(world, victim);
        break;
    case BLOW_ISOLATE:
        fault_isolate(world, victim, true);
        break;
    case BLOW_NAMESERVERS:
        world->nameservers.down = !world->nameservers.down;
        world_trace(world, NOBODY, "nameservers %s", world->nameservers.down ? "down" : "up");
        break;
    case BLOW_HOLD_SWAPS:
        fault_hold_swaps(world, !world->nameservers.hold_swaps);
        break;
    case BLOW_EXPIRE:
        fault_expire(world, victim);
        break;
    case BLOW_MOVE_MASTER:
    case BLOW_COUNT:
        move_master(storm, victim);
        break;
    }
}

static void relent(struct world *world, int node)
{
    if (world_chance(world, 40)) {
        fault_heal(world);
        world_run_until(world, world_is_whole, (int64_t)world_draw(world, 600));
        return;
    }
    fault_isolate(world, node, false);
    fault_pause(world, node, false);
    node_start(world, node);
}

static void take_turn(struct storm *storm)
{
    static const uint64_t pauses_ms[] = {4, 20, 150, 150, 600, 2600};
    struct world *world = storm->world;
    int victim = draw_victim(world);
    if (world_chance(world, 30)) {
        relent(world, victim);
    } else if (storm->accidents && world_chance(world, 20)) {
        (world->settings.fixed_roles ? accident_on_fixed_roles
                                     : accident_in_controller_mode)(storm, victim);
    } else {
        uint64_t blow = 0;
        do
            blow = world_draw(world, BLOW_COUNT);
        while (!(storm->blows >> blow & 1));
        strike(storm, (enum blow)blow, victim);
        if (world_chance(world, 50))
            node_start(world, victim);
    }
    uint64_t pause_ms = pauses_ms[world_draw(world, COUNT_OF(pauses_ms))];
    world_run(world, (int64_t)world_draw(world, pause_ms));
}

static void draw_settings(struct world *world)
{
    static const int nodes[] = {2, 3, 3, 3, 3, 4}, percents[] = {0, 3, 25};
    struct world_settings *settings = &world->settings;
    settings->nodes = nodes[world_draw(world, COUNT_OF(nodes))];
    settings->copies = 2;
    if (world_chance(world, 25))
        settings->copies = 1 + (uint32_t)world_draw(world, (uint64_t)settings->nodes);
    settings->fixed_roles = world_chance(world, 35);
    settings->async_flush = world_chance(world, 25);
    settings->send_every_ms = 15 + (int)world_draw(world, 150);
    settings->slow_percent = percents[world_draw(world, COUNT_OF(percents))];
    settings->unsure_percent = percents[world_draw(world, COUNT_OF(percents))];
}

static struct world *draw_world(uint64_t seed, bool trace)
{
    struct world dice = {.random = mix(~seed), .settings.trace = trace};
    draw_settings(&dice);
    const struct world_settings *settings = &dice.settings;
    struct world *world = world_new(settings, seed);
    world_trace(world, NOBODY, "%d nodes, %u copies, %s, %s flush", settings->nodes,
                settings->copies, settings->fixed_roles ? "fixed roles" : "controller mode",
                settings->async_flush ? "async" : "sync");
    bool names_master = settings->fixed_roles && world_chance(world, 25);
    bool from_apache = world_chance(world, 15);
    for (int i = 0; i < settings->nodes; i++) {
        world->nodes[i].settings.copies = settings->copies;
        if (names_master && world->nodes[i].settings.broker_id > 0)
            world->nodes[i].settings.master_ha_address[0] = 'a';
        if (from_apache) {
            disk_seed(world, i, 3 + world_draw(world, 3), 0);
            disk_seed(world, i, world_draw(world, 3), (uint64_t)i);
        }
        node_start(world, i);
    }
    return world;
}

bool has_master(const struct world *world)
{
    return world_master(world) != NOBODY;
}

/* An operator empties a node that refuses for want of a common history. */
void wipe_strangers(struct world *world)
{
    for (int i = 0; i < world->settings.nodes; i++) {
        const struct decider_status *status = world->nodes[i].status;
        if (status && strstr(status->why, "no history in common")) {
            bool confirmed_log_void = world->confirmed_log_void;
            fault_wipe(world, i);
            world->confirmed_log_void = confirmed_log_void;
            node_start(world, i);
        }
    }
}

static bool none_is_stopping(const struct world *world)
{
    for (int i = 0; i < world->settings.nodes; i++)
        if (world->nodes[i].status && strstr(world->nodes[i].status->why, "stopping"))
            return false;
    return true;
}

struct world *storm_run(uint64_t seed, bool trace)
{
    struct world *world = draw_world(seed, trace);
    struct storm storm = {.world = world, .reckless = world_chance(world, 12)};
    storm.blows = world_draw(world, 1 << BLOW_COUNT) | 1 << world_draw(world, BLOW_COUNT);
    storm.accidents = world_chance(world, 50) ? world_draw(world, UINT32_MAX) : 0;
    storm.reckless &= !storm.accidents || world->settings.fixed_roles;
    if (world_chance(world, 90))
        world_run_until(world, world_is_whole, 2000);
    for (uint64_t turns = 10 + world_draw(world, 120); turns > 0 && !world->violation[0]; turns--)
        take_turn(&storm);

    world->settings.slow_percent = world->settings.unsure_percent = 0;
    fault_heal(world);
    world_run(world, 1100);
    world_run_until(world, none_is_stopping, 10000);
    fault_heal(world);
    if (world->settings.fixed_roles)
        repair_fixed_roles(&storm);
    else
        repair_controlled(&storm);
    check_converges(world);
    if (storm.accidents && !world->settings.fixed_roles && !world->violation[0])
        check_fitness(world);
    else if (storm.accidents && !world->violation[0])
        check_accident(world);
    return world;
}
