/* node/bucket/settings.h: the settings of an archive in S3. */
#pragma once

#include "common/settings.h"

struct bucket_settings {
    char *url; /* Empty for an archive in the store's folder. */
    int64_t interval_ms;
    int64_t restore_window_ms;
};

extern const struct setting bucket_setting_rows[];
