/* Every send waits for the slowest member, so one that is far slower than the rest sits out while
 * the set can spare it (rule 24). It goes on copying, and so its pace stays known. */
#include "ha/decide/internal.h"

#define WINDOW_MS 2000
#define SLOW_WINDOWS 3
#define CALM_WINDOWS 10
/* Speed is never bought with the last second copy. */
#define FEWEST_COPIES 2

static void measure(const struct decider *d, struct pace *pace, uint64_t held)
{
    if (pace->waiting.end && held >= pace->waiting.end) {
        pace->total_ms += d->now_ms - pace->waiting.at_ms;
        pace->count++;
        pace->waiting.end = 0;
    }
    if (!pace->waiting.end && held < d->log->appended)
        pace->waiting = (struct wait_mark){d->log->appended, d->now_ms};
}

static int64_t mean_ms(const struct pace *pace)
{
    return pace->count ? pace->total_ms / pace->count : 0;
}

size_t pace_fewest_members(const struct decider *d)
{
    return MAX_OF(d->status.record.min_in_sync, FEWEST_COPIES);
}

/* What a send would wait with the fastest set that leaves this slave out. -1 if there is none. */
static int64_t wait_without(const struct decider *d, const struct downstream *left_out)
{
    int64_t waits_ms[HA_MAX_FOLLOWERS];
    size_t count = 0;
    for (size_t i = 0; i < d->downstream_count; i++) {
        const struct downstream *down = &d->downstreams[i];
        if (down == left_out || !down->pace.count ||
            !in_sync_holds(&d->status.record, &down->member))
            continue;
        size_t at = count++;
        for (; at > 0 && waits_ms[at - 1] > mean_ms(&down->pace); at--)
            waits_ms[at] = waits_ms[at - 1];
        waits_ms[at] = mean_ms(&down->pace);
    }
    size_t slaves = pace_fewest_members(d) - 1;
    return count < slaves ? -1 : MAX_OF(waits_ms[slaves - 1], mean_ms(&d->lead.pace));
}

/* It takes less to stay out than to be put out, so that a slave near the limit does not flap. */
static void check_pace(const struct decider *d, struct downstream *down)
{
    int64_t others_ms = wait_without(d, down), own_ms = mean_ms(&down->pace);
    bool is_slower = others_ms >= 0 && own_ms >= 2 * others_ms + 10;
    bool is_far_slower = others_ms >= 0 && own_ms >= 4 * others_ms + 20;
    down->slow_windows = is_far_slower ? down->slow_windows + 1 : 0;
    if (down->slow_windows >= SLOW_WINDOWS && !WEAKENED(WEAK_KEEP_SLOW_SLAVE))
        down->windows_out = CALM_WINDOWS;
    else if (down->windows_out)
        down->windows_out = is_slower ? CALM_WINDOWS : down->windows_out - 1;
}

void pace_advance(struct decider *d)
{
    measure(d, &d->lead.pace, durable_end(d));
    for (size_t i = 0; i < d->downstream_count; i++)
        if (d->downstreams[i].phase == DOWN_STREAMING)
            measure(d, &d->downstreams[i].pace, d->downstreams[i].acked);
    if (d->now_ms - d->lead.window_ms < WINDOW_MS)
        return;
    d->lead.window_ms = d->now_ms;
    for (size_t i = 0; i < d->downstream_count; i++)
        check_pace(d, &d->downstreams[i]);
    d->lead.pace.total_ms = d->lead.pace.count = 0;
    for (size_t i = 0; i < d->downstream_count; i++)
        d->downstreams[i].pace.total_ms = d->downstreams[i].pace.count = 0;
}
