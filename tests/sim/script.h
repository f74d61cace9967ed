/* tests/sim/script.h: short words for tests that script the simulated world. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/sim/world/world.h"

enum {
    A,
    B,
    C,
    D
};

/* Each script runs under this many seeds, which vary its timing. */
#define SEEDS 25

/* The nodes are down. Setting SIM_TRACE in the environment prints what happens. */
struct world *script_world(struct world_settings settings, uint64_t seed);
/* Starts every node. Returns once all are in sync, with A as master and the producers running. */
struct world *script_group(struct world_settings settings, uint64_t seed);
struct world *script_trio(uint64_t seed);
/* Heals, checks that the group converges, and frees the world. */
void script_finish(struct world *world);
void script_run(struct world *world, int64_t ms);

/* Runs the clock until the condition holds, and fails the test after limit_ms. */
#define AWAIT(world, limit_ms, condition)                                                          \
    do {                                                                                           \
        int64_t deadline_ms = (world)->now_ms + (limit_ms);                                        \
        while (!(condition) && (world)->now_ms < deadline_ms)                                      \
            script_run(world, 1);                                                                  \
        assert_true(condition);                                                                    \
    } while (0)

void await_send_ok(struct world *world, int64_t limit_ms);
void assert_no_send_ok(struct world *world, int64_t ms);
void restart(struct world *world, int node);
void cut_from_nameservers(struct world *world, int node, bool cut);
const struct log_view *log_of(const struct world *world, int node);
const struct decider_status *status_of(const struct world *world, int node);
void assert_contains(const char *text, const char *part);
