#include "tests/sim/script.h"

#include <stdlib.h>

struct world *script_world(struct world_settings settings, uint64_t seed)
{
    settings.trace = getenv("SIM_TRACE");
    struct world *world = world_new(&settings, seed);
    world_trace(world, NOBODY, "SEED %d", (int)seed);
    return world;
}

struct world *script_group(struct world_settings settings, uint64_t seed)
{
    struct world *world = script_world(settings, seed);
    for (int i = 0; i < settings.nodes; i++)
        node_start(world, i);
    AWAIT(world, 3000, world_is_whole(world));
    script_run(world, 50);
    if (world_master(world) != A)
        assert_true(operator_hand_over(world, A));
    AWAIT(world, 3000, world_is_whole(world));
    world->settings.send_every_ms = 20;
    script_run(world, 300);
    assert_int_equal(world_master(world), A);
    return world;
}

struct world *script_trio(uint64_t seed)
{
    return script_group((struct world_settings){.nodes = 3, .copies = 2}, seed);
}

void script_run(struct world *world, int64_t ms)
{
    world_run(world, ms);
    assert_string_equal(world->violation, "");
}

void script_finish(struct world *world)
{
    fault_heal(world);
    check_converges(world);
    assert_string_equal(world->violation, "");
    world_free(world);
}

void await_send_ok(struct world *world, int64_t limit_ms)
{
    uint64_t before = world->answers[OUTCOME_CONFIRMED];
    AWAIT(world, limit_ms, world->answers[OUTCOME_CONFIRMED] > before);
}

/* Acknowledgements already on their way may still arrive. */
void assert_no_send_ok(struct world *world, int64_t ms)
{
    script_run(world, 10);
    uint64_t before = world->answers[OUTCOME_CONFIRMED];
    script_run(world, ms);
    assert_int_equal(world->answers[OUTCOME_CONFIRMED], before);
}

void restart(struct world *world, int node)
{
    fault_kill(world, node);
    node_start(world, node);
}

void cut_from_nameservers(struct world *world, int node, bool cut)
{
    fault_cut(world, node, NAMESERVERS, cut);
    fault_cut(world, NAMESERVERS, node, cut);
}

const struct log_view *log_of(const struct world *world, int node)
{
    return &world->nodes[node].disk.ends;
}

const struct decider_status *status_of(const struct world *world, int node)
{
    assert_non_null(world->nodes[node].status);
    return world->nodes[node].status;
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" does not contain \"%s\"", text, part);
}
