/* store/retention/forecast.h: how long the room for sends lasts at the present rate. It does no I/O
 * and reads no clock. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define FORECAST_SAMPLES 60

/* Zeroed at first. */
struct forecast {
    struct room_sample {
        int64_t at_ms;
        uint64_t room_bytes;
    } samples[FORECAST_SAMPLES];
    size_t count; /* Ever taken. */
};

struct outlook {
    int64_t seconds_left; /* -1 while the room does not shrink. */
    int64_t watched_ms;   /* The time over which the rate was taken, up to ten minutes. */
};

/* The rate is net of deletions, and counts what other programs write. */
struct outlook forecast_update(struct forecast *forecast, int64_t now_ms, uint64_t room_bytes);
