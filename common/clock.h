/* common/clock.h: time. Deadlines use the steady clock, which never jumps. */
#pragma once

#include <stdint.h>

#define NS_PER_MS 1000000
/* Clocks that are closer than this count as the same. */
#define CLOCK_TOLERANCE_MS 60000

/* The time of day. On a node, that is its group's while the machine's own clock is far from it. */
int64_t wall_ms(void);
/* The machine's own clock, right or wrong. */
int64_t machine_ms(void);
/* Like steady_ms, but it also runs while the machine is suspended. */
int64_t uptime_ms(void);
/* Tells wall_ms the right time, as its difference from uptime_ms. */
void wall_clock_steer(int64_t difference_ms);
int64_t steady_ms(void);
int64_t steady_ns(void);
