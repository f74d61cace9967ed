#include "store/retention/jumps.h"

/* Two clocks are never read at the same moment. */
#define JITTER_MS 1000
#define SAVED_BYTES 16

/* To count the lower of two settings for longer only delays deletions. The pair that spans the
 * least time for its age goes, so that frequent jumps do not keep an old setting young. */
static void merge_two(struct clock_jumps *jumps, int64_t steady_now_ms)
{
    struct clock_setting *all = jumps->settings;
    size_t best = 1;
    double least = 1;
    for (size_t i = 1; i + 1 < jumps->count; i++) {
        double span = (double)(all[i + 1].until_ms - all[i - 1].until_ms) /
                      (double)(steady_now_ms - all[i - 1].until_ms + 1);
        if (span < least) {
            least = span;
            best = i;
        }
    }
    all[best].until_ms = all[best + 1].until_ms;
    jumps->count--;
    memmove(all + best + 1, all + best + 2, (jumps->count - best - 1) * sizeof *all);
}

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
    if (jumps->count == CLOCK_JUMPS_MAX)
        merge_two(jumps, steady_now_ms);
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

void clock_jumps_save(const struct clock_jumps *jumps, int64_t steady_now_ms, struct buffer *out)
{
    for (size_t i = 0; i < jumps->count; i++) {
        uint8_t *at = buffer_reserve(out, SAVED_BYTES);
        store_be64(at, (uint64_t)(steady_now_ms + jumps->settings[i].wall_minus_steady_ms));
        store_be64(at + 8, (uint64_t)(steady_now_ms - jumps->settings[i].until_ms));
        out->size += SAVED_BYTES;
    }
}

void clock_jumps_load(struct clock_jumps *jumps, struct bytes saved, int64_t steady_now_ms)
{
    jumps->count = MIN_OF(saved.size / SAVED_BYTES, CLOCK_JUMPS_MAX);
    for (size_t i = 0; i < jumps->count; i++) {
        const uint8_t *at = saved.data + i * SAVED_BYTES;
        jumps->settings[i] =
            (struct clock_setting){(int64_t)(load_be64(at) - (uint64_t)steady_now_ms),
                                   (int64_t)((uint64_t)steady_now_ms - load_be64(at + 8))};
    }
}
