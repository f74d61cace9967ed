/* common/clock.h: time. Deadlines use the steady clock, which never jumps. */
#pragma once

#include <stdint.h>

int64_t wall_ms(void);
int64_t steady_ms(void);
int64_t steady_ns(void);
