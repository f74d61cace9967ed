/* Simulated time. The linker sends the product's clocks and timers here. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void time_reset(void);
/* As if the machine had been paused: timers that fell due meanwhile run once. */
void time_leap(int64_t ms);
/* Moves to the first timer that is due by the steady time until_ms, and runs it. Without one it
 * moves to until_ms, and returns false. */
bool time_run_next(int64_t until_ms);
