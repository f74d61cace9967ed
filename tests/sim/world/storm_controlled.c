/* A storm's accidents in controller mode, and what an operator does once it is over. */
#include "tests/sim/world/storm.h"

void accident_in_controller_mode(struct storm *storm, int victim)
{
    fault_slow_disk(storm->world, victim, (int64_t)world_draw(storm->world, 4000));
}

/* Within its promise a group repairs itself. The exception is a suspect whose only witness lost its
 * disk: that takes a recovery, which must then lose nothing. */
void repair_controlled(struct storm *storm)
{
    struct world *world = storm->world;
    bool damaged = false;
    for (int i = 0; i < world->settings.nodes; i++)
        damaged |= world->nodes[i].damaged;
    bool may_be_stuck = storm->overdone || (storm->torn && damaged);
    if (may_be_stuck && !world_run_until(world, has_master, 6000))
        operator_recover(world);
    if (world->given_up && !storm->overdone)
        world_violate(world, "a recovery lost records that the group should have survived with");
    if (!world_run_until(world, world_is_whole, 3000))
        wipe_strangers(world);
}
