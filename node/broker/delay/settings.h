/* node/broker/delay/settings.h: the settings of timer messages. messageDelayLevel is the store's.
 */
#pragma once

#include "common/settings.h"

struct delay_settings {
    bool timers_enabled;
    int64_t max_delay_seconds;
    int64_t apache_precision_ms;
    bool recall_enabled;
};

extern const struct setting delay_setting_rows[];
