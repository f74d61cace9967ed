/* store/settings.h: the store's settings, under Apache RocketMQ's keys. */
#pragma once

#include "common/settings.h"

enum flush_mode {
    SYNC_FLUSH,
    ASYNC_FLUSH,
};

struct store_settings {
    char *root_path;      /* Empty for ~/store. */
    char *commitlog_path; /* Empty for the folder commitlog under the root. */
    int64_t segment_bytes;
    int64_t max_message_bytes;

    int flush_mode; /* An enum flush_mode. */
    int64_t sync_flush_timeout_ms;
    int64_t flush_interval_ms;
    bool flush_timed;
    int64_t flush_least_pages;
    int64_t flush_thorough_interval_ms;
    int64_t checkpoint_interval_ms;

    int64_t queue_file_bytes;
    char *delay_levels; /* Queue entries of delayed messages hold their due time. */
    bool index_enabled;
    int64_t index_slots;
    int64_t index_entries;

    int64_t reserved_hours;
    char *delete_when;
    int64_t clean_interval_ms;
    int64_t disk_max_used_percent;
    bool clean_forcibly;
    int64_t disk_clean_forcibly_percent;
    int64_t disk_full_percent;

    int64_t scrub_bytes_a_second;
    int64_t scrub_interval_ms;
    int64_t skip_unreadable_before;
};

extern const struct setting store_setting_rows[];

/* Reads deleteWhen, such as "04;16", into one bit for each hour. */
bool parse_delete_hours(const char *text, uint32_t *hours, struct error *err);
