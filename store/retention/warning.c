#include "store/retention/warning.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "store/archive/archive.h"
#include "store/commit/intake.h"

#define WARN_SECONDS_AHEAD (6 * 3600)
/* On a disk that is far from full, a shorter burst says little. */
#define STEADY_MS (5 * 60 * 1000)
#define LOG_EVERY_MS (10 * 60 * 1000)

/* What is allocated ahead counts, so the figure does not jump by segments. */
static uint64_t room_for_sends(const struct store *store, struct disk_space disk)
{
    uint64_t by_ratio =
        disk.total_bytes / 100 * (uint64_t)(100 - store->settings->disk_full_percent);
    uint64_t kept = MAX_OF(disk_margin_bytes(disk), by_ratio);
    return disk.free_bytes - MIN_OF(kept, disk.free_bytes) + intake_allocated_for_sends(store);
}

void disk_warning_update(struct disk_warning *warning, struct store *store, int64_t expires_in_ms)
{
    struct store_stats *stats = &store->stats;
    struct disk_space disk = {stats->disk_total_bytes, stats->disk_free_bytes};
    int64_t now_ms = steady_ms();
    struct outlook outlook =
        forecast_update(&warning->forecast, now_ms, room_for_sends(store, disk));
    bool is_high = disk_used_percent(disk) > store->settings->disk_max_used_percent;
    /* Below that mark, expired segments wait for their hour, and would go before the disk fills. */
    if (!is_high && expires_in_ms / 1000 < outlook.seconds_left)
        outlook.seconds_left = -1;
    /* A filling disk releases what a bucket has. */
    struct archive_status archive = archive_status(store);
    if (archive.is_shared && !*archive.write_failure.text &&
        archive.end >= store->ends.first + commitlog_segment_bytes(store->log))
        outlook.seconds_left = -1;
    stats->disk_seconds_left = store->intake->refuses_sends ? 0 : outlook.seconds_left;
    stats->disk_fills_soon = !store->intake->refuses_sends && outlook.seconds_left >= 0 &&
                             outlook.seconds_left < WARN_SECONDS_AHEAD &&
                             (is_high || outlook.watched_ms >= STEADY_MS);
    if (!stats->disk_fills_soon ||
        (warning->logged_ms && now_ms - warning->logged_ms < LOG_EVERY_MS))
        return;
    warning->logged_ms = now_ms;
    log_warn("the disk is %" PRId64 "%% used, and at the present rate it is full in %" PRId64
             " min; add disk space, lower fileReservedTime, or purge a kept topic",
             disk_used_percent(disk), outlook.seconds_left / 60 + 1);
}
