#include "store/settings.h"

#include "store/delay_levels.h"

#define AT(field) offsetof(struct store_settings, field)
#define DAY_MS (24 * 3600 * 1000)

bool parse_delete_hours(const char *text, uint32_t *hours, struct error *err)
{
    struct bytes rest = bytes_of(text);
    struct bytes part;
    *hours = 0;
    while (bytes_split(&rest, ';', &part)) {
        int64_t hour;
        part = bytes_trim(part);
        if (part.size == 0)
            continue;
        if (!bytes_to_int(part, &hour) || hour < 0 || hour > 23)
            return error_set(err, "\"%.*s\" is not an hour from 00 to 23", BYTES_ARG(part));
        *hours |= 1U << hour;
    }
    return true;
}

static bool check_delete_hours(const char *text, struct error *err)
{
    uint32_t hours;
    return parse_delete_hours(text, &hours, err);
}

static bool check_delay_levels(const char *text, struct error *err)
{
    struct delay_levels levels;
    return delay_levels_parse(text, &levels, err);
}

static const char *const flush_modes[] = {"SYNC_FLUSH", "ASYNC_FLUSH", NULL};

const struct setting store_setting_rows[] = {
    {"storePathRootDir", SETTING_TEXT, AT(root_path), "", "The store's folder; ~/store if empty"},
    {"storePathCommitLog", SETTING_TEXT, AT(commitlog_path), "",
     "The commitlog's folder; commitlog under the store's if empty"},
    {"mappedFileSizeCommitLog", SETTING_INT, AT(segment_bytes), "1073741824",
     "Bytes in a commitlog segment; an existing log keeps its own size", 4096, INT32_MAX},
    {"maxMessageSize", SETTING_INT, AT(max_message_bytes), "4194304",
     "Most bytes in a message body or a batch", 1, INT32_MAX, .flags = SETTING_LIVE},

    {"flushDiskType", SETTING_CHOICE, AT(flush_mode), "SYNC_FLUSH",
     "Whether an acknowledgement waits for the disk's sync", .choices = flush_modes},
    {"syncFlushTimeout", SETTING_INT, AT(sync_flush_timeout_ms), "5000",
     "Milliseconds that a send waits for the disk", 1, DAY_MS, .flags = SETTING_LIVE},
    {"flushIntervalCommitLog", SETTING_INT, AT(flush_interval_ms), "500",
     "ASYNC_FLUSH: milliseconds between chances to sync", 1, DAY_MS},
    {"flushCommitLogTimed", SETTING_BOOL, AT(flush_timed), "true",
     "ASYNC_FLUSH: sync only at the interval, rather than once enough pages wait",
     .flags = SETTING_LIVE},
    {"flushCommitLogLeastPages", SETTING_INT, AT(flush_least_pages), "4",
     "ASYNC_FLUSH: 4 KiB pages that must wait before a sync", 0, INT32_MAX, .flags = SETTING_LIVE},
    {"flushCommitLogThoroughInterval", SETTING_INT, AT(flush_thorough_interval_ms), "10000",
     "ASYNC_FLUSH: milliseconds after which even fewer pages are synced", 0, DAY_MS,
     .flags = SETTING_LIVE},
    {"checkpointInterval", SETTING_INT, AT(checkpoint_interval_ms), "5000",
     "Milliseconds between checkpoints; a fast-growing log gets them sooner", 1, DAY_MS,
     .flags = SETTING_LIVE},

    {"mappedFileSizeConsumeQueue", SETTING_INT, AT(queue_file_bytes), "6000000",
     "Bytes in a consume queue file, rounded up to whole entries", 20, INT32_MAX - 20},
    {"messageDelayLevel", SETTING_TEXT, AT(delay_levels),
     "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h", "The delay of each level",
     .check = check_delay_levels},
    {"messageIndexEnable", SETTING_BOOL, AT(index_enabled), "true", "Keep the key index"},
    {"maxHashSlotNum", SETTING_INT, AT(index_slots), "5000000", "Hash slots in an index file", 1,
     100000000},
    {"maxIndexNum", SETTING_INT, AT(index_entries), "20000000", "Entries in an index file", 2,
     100000000},

    {"fileReservedTime", SETTING_INT, AT(reserved_hours), "72",
     "Retention time: hours for which messages are kept", 0, INT32_MAX, .flags = SETTING_LIVE},
    {"deleteWhen", SETTING_TEXT, AT(delete_when), "04",
     "Local hours, separated by ;, in which retention deletes expired segments",
     .flags = SETTING_LIVE, .check = check_delete_hours},
    {"cleanResourceInterval", SETTING_INT, AT(clean_interval_ms), "10000",
     "Milliseconds between retention's looks for segments to delete", 1, DAY_MS,
     .flags = SETTING_LIVE},
    {"diskMaxUsedSpaceRatio", SETTING_INT, AT(disk_max_used_percent), "75",
     "Percent of the disk in use above which retention runs at any hour", 0, 100,
     .flags = SETTING_LIVE},
    {"cleanFileForciblyEnable", SETTING_BOOL, AT(clean_forcibly), "false",
     "Retention deletes unexpired segments when the group is short of space, in place of refusing "
     "sends",
     .flags = SETTING_LIVE},
    {"diskSpaceCleanForciblyRatio", SETTING_INT, AT(disk_clean_forcibly_percent), "85",
     "Percent of the disk in use above which retention may delete unexpired segments", 0, 100,
     .flags = SETTING_LIVE},
    {"diskSpaceWarningLevelRatio", SETTING_INT, AT(disk_full_percent), "100",
     "Percent of the disk in use above which sends are refused", 0, 100, .flags = SETTING_LIVE},

    {"scrubBytesPerSecond", SETTING_INT, AT(scrub_bytes_a_second), "8388608",
     "How fast the log is read in search of damage; 0 turns that off", 0, INT64_C(1) << 40,
     .flags = SETTING_LIVE},
    {"scrubInterval", SETTING_INT, AT(scrub_interval_ms), "86400000",
     "Least milliseconds from the start of one pass over the log to the next", 10,
     INT64_C(365) * DAY_MS, .flags = SETTING_LIVE},
    {"skipUnreadableRecordsBefore", SETTING_INT, AT(skip_unreadable_before), "0",
     "Before this commitlog offset, skip a state record that this release cannot read", 0,
     INT64_MAX},
    {0},
};
