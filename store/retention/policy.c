#include "store/retention/policy.h"

#define JUMP_MIN_MS 60000
/* A log that holds less of the disk than one part in this many is not what filled it. */
#define LOG_SHARE_WORTH_DELETING 20
#define BEHIND_PERCENT 2

int64_t expiry_clock_now(struct expiry_clock *clock, int64_t wall_now_ms, int64_t steady_now_ms,
                         int64_t reserved_ms)
{
    int64_t believed_ms = steady_now_ms + clock->wall_minus_steady_ms;
    if (clock->is_set && wall_now_ms - believed_ms > JUMP_MIN_MS) {
        if (!clock->doubts_jump)
            clock->jumped_at_ms = steady_now_ms;
        clock->doubts_jump = true;
        if (steady_now_ms - clock->jumped_at_ms < reserved_ms)
            return believed_ms;
    }
    *clock =
        (struct expiry_clock){.is_set = true, .wall_minus_steady_ms = wall_now_ms - steady_now_ms};
    return wall_now_ms;
}

bool may_delete_expired(const struct store_settings *settings, struct disk_space disk, int hour)
{
    uint32_t hours;
    struct error checked_when_set;
    return disk_used_percent(disk) > settings->disk_max_used_percent ||
           (parse_delete_hours(settings->delete_when, &hours, &checked_when_set) &&
            (hours >> hour & 1));
}

bool must_delete_for_space(const struct store_settings *settings, struct disk_space disk,
                           uint64_t log_bytes)
{
    return settings->clean_forcibly &&
           disk_used_percent(disk) > settings->disk_clean_forcibly_percent &&
           log_bytes >= disk.total_bytes / LOG_SHARE_WORTH_DELETING;
}

bool deleting_falls_behind(const struct store_settings *settings, struct disk_space disk)
{
    return disk_used_percent(disk) > settings->disk_clean_forcibly_percent + BEHIND_PERCENT;
}

bool disk_is_full(const struct store_settings *settings, struct disk_space disk)
{
    return disk.free_bytes < disk_margin_bytes(disk) / 4 ||
           disk_used_percent(disk) > settings->disk_full_percent;
}
