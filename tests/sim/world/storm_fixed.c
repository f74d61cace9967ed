/* A storm's accidents on fixed roles, and what an operator does once it is over. */
#include "tests/sim/world/storm.h"

void accident_on_fixed_roles(struct storm *storm, int victim)
{
    fault_slow_disk(storm->world, victim, (int64_t)world_draw(storm->world, 4000));
}

void repair_fixed_roles(struct storm *storm)
{
    struct world *world = storm->world;
    for (int round = 0; round < 8 && !world_run_until(world, world_is_whole, 2500); round++) {
        if (has_master(world))
            wipe_strangers(world);
        else
            operator_promote(world, round % world->settings.nodes, NULL);
    }
}
