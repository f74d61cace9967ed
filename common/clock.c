#include "common/clock.h"

#include <time.h>

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t wall_ms(void)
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
