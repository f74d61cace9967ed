/* Runs the simulator over many seeds, or replays one with a trace. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/sim/world/world.h"

#define MAX_FAILURES 10

static int replay(uint64_t seed)
{
    struct world *world = storm_run(seed, true);
    bool failed = world->violation[0];
    printf("seed %" PRIu64 ": %s\n", seed, failed ? world->violation : "passed");
    world_free(world);
    return failed;
}

static int sweep(uint64_t first, uint64_t count)
{
    uint64_t steps = 0, epochs = 0, confirmed = 0, truncations = 0, reseeds = 0, seed = first;
    int failures = 0;
    for (; seed < first + count && failures < MAX_FAILURES; seed++) {
        struct world *world = storm_run(seed, false);
        if (world->violation[0]) {
            printf("%s; replay with: sim --replay %" PRIu64 "\n", world->violation, seed);
            failures++;
        }
        steps += world->steps;
        epochs += (uint64_t)world->epoch_count - 1;
        confirmed += world->answers[OUTCOME_CONFIRMED];
        for (int i = 0; i < world->settings.nodes; i++) {
            truncations += world->nodes[i].truncations;
            reseeds += world->nodes[i].reseeds;
        }
        world_free(world);
    }
    printf("%" PRIu64 " seeds, %d failed: %" PRIu64 " steps, %" PRIu64 " epochs, %" PRIu64
           " SEND_OK, %" PRIu64 " truncations, %" PRIu64 " reseeds\n",
           seed - first, failures, steps, epochs, confirmed, truncations, reseeds);
    return failures > 0;
}

static bool read_option(char **args, const char *name, int64_t *value)
{
    return strcmp(args[0], name) == 0 && args[1] && bytes_to_int(bytes_of(args[1]), value) &&
           *value >= 0;
}

int main(int argc, char **argv)
{
    int64_t first = 1, count = 10000, seed = 0;
    for (int i = 1; i < argc; i += 2) {
        if (read_option(&argv[i], "--replay", &seed))
            return replay((uint64_t)seed);
        if (!read_option(&argv[i], "--seeds", &count) && !read_option(&argv[i], "--from", &first)) {
            fputs("usage: sim [--seeds COUNT] [--from SEED] | --replay SEED\n", stderr);
            return 2;
        }
    }
    return sweep((uint64_t)first, (uint64_t)count);
}
