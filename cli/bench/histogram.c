#include "cli/bench/histogram.h"

#include "common/bytes.h"

#define STEPS (1u << HISTOGRAM_STEP_BITS)

/* Each doubling is cut into STEPS equal buckets. */
static size_t bucket_of(uint64_t ns)
{
    if (ns < STEPS)
        return ns;
    int shift = 63 - __builtin_clzll(ns) - HISTOGRAM_STEP_BITS;
    return (size_t)shift * STEPS + (ns >> shift);
}

static int64_t top_of(size_t bucket)
{
    if (bucket < STEPS)
        return (int64_t)bucket;
    size_t shift = bucket / STEPS - 1;
    return (int64_t)(((uint64_t)(bucket % STEPS + STEPS + 1) << shift) - 1);
}

void histogram_add(struct histogram *histogram, int64_t ns)
{
    ns = MAX_OF(ns, 0);
    histogram->buckets[bucket_of((uint64_t)ns)]++;
    histogram->count++;
    histogram->max_ns = MAX_OF(histogram->max_ns, ns);
}

int64_t histogram_percentile_ns(const struct histogram *histogram, double share)
{
    uint64_t seen = 0;
    for (size_t bucket = 0; bucket < COUNT_OF(histogram->buckets); bucket++) {
        seen += histogram->buckets[bucket];
        if (seen > 0 && (double)seen >= share * (double)histogram->count)
            return MIN_OF(top_of(bucket), histogram->max_ns);
    }
    return 0;
}
