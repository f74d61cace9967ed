#include "node/bucket/settings.h"

#include "common/s3/s3.h"

#define AT(field) offsetof(struct bucket_settings, field)
#define DAY_MS INT64_C(86400000)

static bool check_url(const char *text, struct error *err)
{
    return !*text || s3_check_url(text, err);
}

const struct setting bucket_setting_rows[] = {
    {"archiveUrl", SETTING_TEXT, AT(url), "",
     "s3://bucket/prefix, for history and restores; the store's own folder if empty",
     .check = check_url},
    {"archiveInterval", SETTING_INT, AT(interval_ms), "300000",
     "Most milliseconds that the bucket may be behind the log", 100, DAY_MS},
    {"archiveRestoreWindow", SETTING_INT, AT(restore_window_ms), "86400000",
     "Milliseconds for which the bucket keeps what a restore to an earlier time needs", 0,
     3650 * DAY_MS, .flags = SETTING_LIVE},
    {0},
};
