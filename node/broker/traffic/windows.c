#include "node/broker/traffic/windows.h"

#include "common/bytes.h"

/* Each is a ring of marks, which hold the total as it was when a period began. */
static const struct ring {
    uint64_t period_steps;
    uint64_t count;
    size_t first_mark;
} rings[] = {
    [LAST_MINUTE] = {1, 6, 0},
    [LAST_HOUR] = {60, 6, 6},
    [LAST_DAY] = {360, 24, 12},
};

static uint64_t oldest_period(const struct ring *ring, uint64_t step)
{
    uint64_t begun = step / ring->period_steps + 1;
    return begun - MIN_OF(begun, ring->count);
}

static void advance(struct flow_windows *windows, uint64_t step)
{
    if (step <= windows->step)
        return;
    for (const struct ring *ring = rings; ring < rings + COUNT_OF(rings); ring++) {
        uint64_t period = MAX_OF(windows->step / ring->period_steps + 1, oldest_period(ring, step));
        for (; period <= step / ring->period_steps; period++)
            windows->marks[ring->first_mark + period % ring->count] = windows->total;
    }
    windows->step = step;
}

void windows_add(struct flow_windows *windows, uint64_t step, struct traffic_flow flow)
{
    advance(windows, step);
    windows->total.messages += flow.messages;
    windows->total.bytes += flow.bytes;
}

struct recent_flow windows_read(struct flow_windows *windows, enum window window, int64_t now_ms)
{
    const struct ring *ring = &rings[window];
    advance(windows, (uint64_t)now_ms / WINDOW_STEP_MS);
    uint64_t period = oldest_period(ring, windows->step);
    struct traffic_flow then = windows->marks[ring->first_mark + period % ring->count];
    int64_t began_ms = (int64_t)(period * ring->period_steps) * WINDOW_STEP_MS;
    return (struct recent_flow){
        {windows->total.messages - then.messages, windows->total.bytes - then.bytes},
        MAX_OF(now_ms - began_ms, 1)};
}
