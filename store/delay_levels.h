/* store/delay_levels.h: the setting messageDelayLevel. Levels count from 1. */
#pragma once

#include <stdint.h>

#include "common/error.h"

#define DELAY_LEVELS_MAX 256

struct delay_levels {
    int count;
    int64_t delay_ms[DELAY_LEVELS_MAX];
};

/* Reads a list such as "1s 5m 2h 1d". */
bool delay_levels_parse(const char *text, struct delay_levels *levels, struct error *err);

/* A level past the last one counts as the last. */
static inline int64_t delay_of_level(const struct delay_levels *levels, int64_t level)
{
    if (level < 1 || levels->count == 0)
        return 0;
    return levels->delay_ms[(level < levels->count ? level : levels->count) - 1];
}
