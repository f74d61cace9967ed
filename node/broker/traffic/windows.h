/* node/broker/traffic/windows.h: a count that also knows its last minute, hour and day. Nothing
 * runs while it is idle. A zeroed one is ready, and times are since counting began. */
#pragma once

#include <stdint.h>

#define WINDOW_STEP_MS 10000
#define WINDOW_MARKS 36

struct traffic_flow {
    uint64_t messages;
    uint64_t bytes;
};

enum window {
    LAST_MINUTE,
    LAST_HOUR,
    LAST_DAY
};

struct flow_windows {
    struct traffic_flow total; /* First, so that a pointer to this is one to the total. */
    uint64_t step;
    struct traffic_flow marks[WINDOW_MARKS];
};

struct recent_flow {
    struct traffic_flow flow;
    int64_t over_ms; /* At least 1. */
};

/* step is the time in units of WINDOW_STEP_MS. */
void windows_add(struct flow_windows *windows, uint64_t step, struct traffic_flow flow);
/* A window's start moves in steps of 10 s, 10 min or an hour, so it is short by up to that. */
struct recent_flow windows_read(struct flow_windows *windows, enum window window, int64_t now_ms);
