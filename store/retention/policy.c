#include "store/retention/policy.h"

#define HOUR_MS INT64_C(3600000)
/* A log that holds less of the disk than one part in this many is not what filled it. */
#define LOG_SHARE_WORTH_DELETING 20
#define BEHIND_PERCENT 2

bool may_go_by_clock(const struct group_view *group, int64_t keep_ms)
{
    return group->clock == CLOCK_TRUSTED || group->clock == CLOCK_ALONE ||
           (group->clock == CLOCK_UNCHECKED && group->clock_held_ms >= keep_ms);
}

static bool is_time_to_expire(const struct store_settings *settings,
                              const struct retention_facts *facts)
{
    int64_t used_percent = disk_used_percent(facts->disk);
    for (size_t i = 0; i < facts->group.slave_count; i++)
        used_percent = MAX_OF(used_percent, disk_used_percent(facts->group.slave_disks[i]));
    uint32_t hours;
    struct error checked_when_set;
    return used_percent > settings->disk_max_used_percent ||
           (parse_delete_hours(settings->delete_when, &hours, &checked_when_set) &&
            (hours >> facts->hour & 1));
}

static bool is_short(const struct store_settings *settings, struct disk_space disk,
                     uint64_t log_bytes)
{
    return disk_used_percent(disk) > settings->disk_clean_forcibly_percent &&
           log_bytes >= disk.total_bytes / LOG_SHARE_WORTH_DELETING;
}

/* A slave that the group can do without costs it no messages. */
static bool group_is_short(const struct store_settings *settings,
                           const struct retention_facts *facts)
{
    const struct group_view *group = &facts->group;
    size_t short_slaves = 0;
    for (size_t i = 0; i < group->slave_count; i++)
        short_slaves += is_short(settings, group->slave_disks[i], facts->log_bytes);
    return is_short(settings, facts->disk, facts->log_bytes) ||
           (short_slaves > 0 && 1 + group->slave_count - short_slaves < group->copies);
}

enum retention_verdict retention_decide(const struct store_settings *settings,
                                        const struct retention_facts *facts)
{
    if (facts->group.role == RETENTION_OBEYS)
        return RETENTION_KEEP;
    if (facts->has_expired && may_go_by_clock(&facts->group, settings->reserved_hours * HOUR_MS) &&
        (facts->is_asked || is_time_to_expire(settings, facts)))
        return RETENTION_EXPIRED;
    if (facts->group.role != RETENTION_DECIDES || !group_is_short(settings, facts))
        return RETENTION_KEEP;
    if (facts->is_archived)
        return RETENTION_ARCHIVED;
    return settings->clean_forcibly ? RETENTION_FOR_SPACE : RETENTION_KEEP;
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
