#include "store/retention/jumps.h"

/* Two clocks are never read at the same moment. */
#define JITTER_MS 1000

void clock_jumps_note(struct clock_jumps *jumps, int64_t wall_now_ms, int64_t steady_now_ms)
{
    int64_t setting_ms = wall_now_ms - steady_now_ms;
    while (jumps->count > 0 && jumps->settings[jumps->count - 1].wall_minus_steady_ms > setting_ms)
        jumps->count--;
    if (jumps->count > 0) {
        struct clock_setting *last = &jumps->settings[jumps->count - 1];
        last->until_ms = steady_now_ms;
        if (setting_ms - last->wall_minus_steady_ms <= JITTER_MS)
            return;
    }
    /* To count the lower of two settings for longer only delays deletions. */
    if (jumps->count == CLOCK_JUMPS_MAX) {
        jumps->count--;
        jumps->settings[jumps->count - 1].until_ms = steady_now_ms;
    }
    jumps->settings[jumps->count++] = (struct clock_setting){setting_ms, steady_now_ms};
}

int64_t clock_jumps_safe_now(const struct clock_jumps *jumps, int64_t steady_now_ms,
                             int64_t keep_ms)
{
    size_t i = 0;
    while (i + 1 < jumps->count && steady_now_ms - jumps->settings[i].until_ms > keep_ms)
        i++;
    return steady_now_ms + jumps->settings[i].wall_minus_steady_ms;
}
