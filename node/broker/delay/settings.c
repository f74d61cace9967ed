#include "node/broker/delay/settings.h"

#define AT(field) offsetof(struct delay_settings, field)

const struct setting delay_setting_rows[] = {
    {"timerWheelEnable", SETTING_BOOL, AT(timers_enabled), "true",
     "Accept timer messages; those already stored are delivered either way", .flags = SETTING_LIVE},
    {"timerMaxDelaySec", SETTING_INT, AT(max_delay_seconds), "31622400",
     "Most seconds ahead that a timer message may be due", 1, INT32_MAX, .flags = SETTING_LIVE},
    {"timerPrecisionMs", SETTING_INT, AT(apache_precision_ms), "1000",
     "The precision of timers that Apache RocketMQ stored; ours is always a millisecond", 1, 60000},
    {"recallMessageEnable", SETTING_BOOL, AT(recall_enabled), "true",
     "Let producers recall timer messages", .flags = SETTING_LIVE},
    {0},
};
