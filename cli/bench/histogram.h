/* cli/bench/histogram.h: latencies, kept to within 1.6%. A zeroed histogram is empty. */
#pragma once

#include <stdint.h>

#define HISTOGRAM_STEP_BITS 6

struct histogram {
    uint64_t count;
    int64_t max_ns;
    uint64_t buckets[64 << HISTOGRAM_STEP_BITS];
};

void histogram_add(struct histogram *histogram, int64_t ns);
/* The time that this share of the samples did not exceed, rounded up. 0 when empty. */
int64_t histogram_percentile_ns(const struct histogram *histogram, double share);
