#include "store/retention/forecast.h"

#define SAMPLE_EVERY_MS 10000
#define WATCH_AT_LEAST_MS 2000
#define YEAR_SECONDS (365.0 * 24 * 3600)

struct outlook forecast_update(struct forecast *forecast, int64_t now_ms, uint64_t room_bytes)
{
    struct room_sample *samples = forecast->samples;
    if (forecast->count == 0 ||
        now_ms - samples[(forecast->count - 1) % FORECAST_SAMPLES].at_ms >= SAMPLE_EVERY_MS)
        samples[forecast->count++ % FORECAST_SAMPLES] = (struct room_sample){now_ms, room_bytes};
    struct room_sample oldest =
        samples[forecast->count < FORECAST_SAMPLES ? 0 : forecast->count % FORECAST_SAMPLES];
    struct outlook outlook = {-1, now_ms - oldest.at_ms};
    if (outlook.watched_ms < WATCH_AT_LEAST_MS || room_bytes >= oldest.room_bytes)
        return outlook;
    double seconds = (double)room_bytes / (double)(oldest.room_bytes - room_bytes) *
                     (double)outlook.watched_ms / 1000;
    if (seconds < YEAR_SECONDS)
        outlook.seconds_left = (int64_t)seconds;
    return outlook;
}
