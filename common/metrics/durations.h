/* common/metrics/durations.h: a histogram of times, with fixed bounds. A zeroed one is empty. One
 * thread at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define DURATION_BOUNDS 17

/* They include those of Apache's rocketmq_rpc_latency, so that queries on its buckets work. */
static const int64_t duration_bounds_us[DURATION_BOUNDS] = {
    50,    100,   250,    500,    1000,    3000,    5000,    7000,     10000,
    25000, 50000, 100000, 250000, 1000000, 2000000, 3000000, 10000000,
};

struct durations {
    uint64_t counts[DURATION_BOUNDS + 1]; /* Not cumulative. The last has no upper bound. */
    uint64_t sum_us;
};

static inline void durations_add(struct durations *durations, int64_t elapsed_ns)
{
    int64_t elapsed_us = elapsed_ns > 0 ? elapsed_ns / 1000 : 0;
    size_t bucket = 0;
    while (bucket < DURATION_BOUNDS && elapsed_us > duration_bounds_us[bucket])
        bucket++;
    durations->counts[bucket]++;
    durations->sum_us += (uint64_t)elapsed_us;
}
