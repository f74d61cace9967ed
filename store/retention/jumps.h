/* store/retention/jumps.h: the time by which topics expire. A jump of the clock forward counts for
 * a topic only once the topic's own time has passed since, by when all that was stored before the
 * jump has truly expired. It does no I/O and reads no clock. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/buffer.h"

#define CLOCK_JUMPS_MAX 32

/* Zeroed at first. The settings that the clock has had, oldest and lowest first. */
struct clock_jumps {
    struct clock_setting {
        int64_t wall_minus_steady_ms;
        int64_t until_ms; /* When it was last seen, on the steady clock. */
    } settings[CLOCK_JUMPS_MAX];
    size_t count;
};

void clock_jumps_note(struct clock_jumps *jumps, int64_t wall_now_ms, int64_t steady_now_ms);
/* The time of day by the lowest setting of the last keep_ms. Something must have been noted. */
int64_t clock_jumps_safe_now(const struct clock_jumps *jumps, int64_t steady_now_ms,
                             int64_t keep_ms);

/* For each setting, two big-endian numbers: the time by it, and how long ago it was last seen. */
void clock_jumps_save(const struct clock_jumps *jumps, int64_t steady_now_ms, struct buffer *out);
/* As if no time had passed since the save. */
void clock_jumps_load(struct clock_jumps *jumps, struct bytes saved, int64_t steady_now_ms);
