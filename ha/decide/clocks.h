/* ha/decide/clocks.h: which time a node goes by, given its own clock and those of its replicas. It
 * sees no clock itself.
 *
 * A clock is named by its reading less this machine's uptime. That number stands still while the
 * clock runs, and changes when somebody sets it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/clock.h"

#define CLOCKS_MAX 33
/* A clock that is wrong at boot is usually corrected well within this. */
#define CLOCK_PROVEN_MS (3600 * INT64_C(1000))

struct clock_readings {
    int64_t uptime_ms;
    /* This machine's first, then those of the linked nodes that have reported. */
    int64_t clocks[CLOCKS_MAX];
    size_t count;
    size_t silent;     /* Nodes of the group that could report, and have not. */
    int64_t log_clock; /* The one that would now show a time that has surely come. */
    /* On a slave, the time that its master goes by, if other clocks agree with that. */
    bool is_told;
    int64_t told;
    /* The time that a linked node goes by, if other clocks once agreed with that. */
    bool is_recalled;
    int64_t recalled;
};

/* Zeroed at first. */
struct clock_verdict {
    bool is_known;
    int64_t clock;   /* The one to go by. */
    bool is_agreed;  /* Two machines or more have it. */
    bool was_agreed; /* They had, and it has not jumped since. */
    bool is_trusted; /* This machine has it, and most that answer: messages may expire. */
    bool is_certain; /* Store times that are ahead of it are wrong, and need not be kept up with. */

    int64_t first_clock;
    int64_t earliest; /* The log was written before this start, so an earlier clock is wrong. */
    bool was_trusted;
    bool has_compared;
    bool has_jumped;
    int64_t held_since_ms;
    int64_t differs_since_ms; /* 0 while this machine has that clock. */
};

void clocks_judge(struct clock_verdict *verdict, const struct clock_readings *readings);
