#include "common/clock.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#define NOT_STEERED INT64_MIN

static _Atomic int64_t steered_difference_ms = NOT_STEERED;

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void wall_clock_steer(int64_t difference_ms)
{
    atomic_store_explicit(&steered_difference_ms, difference_ms, memory_order_relaxed);
}

int64_t wall_ms(void)
{
    int64_t own_ms = machine_ms();
    int64_t difference_ms = atomic_load_explicit(&steered_difference_ms, memory_order_relaxed);
    if (difference_ms == NOT_STEERED)
        return own_ms;
    /* Every send asks, and one comparison a millisecond is enough. */
    static _Thread_local struct {
        int64_t own_ms, difference_ms;
    } agreed;
    if (own_ms == agreed.own_ms && difference_ms == agreed.difference_ms)
        return own_ms;
    int64_t right_ms = uptime_ms() + difference_ms;
    if (llabs(own_ms - right_ms) > CLOCK_TOLERANCE_MS)
        return right_ms;
    agreed.own_ms = own_ms;
    agreed.difference_ms = difference_ms;
    return own_ms;
}

int64_t uptime_ms(void)
{
    return read_ns(CLOCK_BOOTTIME) / 1000000;
}

int64_t machine_ms(void)
{
    return read_ns(CLOCK_REALTIME) / 1000000;
}

int64_t steady_ms(void)
{
    return steady_ns() / 1000000;
}

int64_t steady_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}
