/* common/retry_policy.h: how often a consumer group tries a message, and how long it waits. */
#pragma once

#include "common/json.h"

#define RETRY_STEPS_MAX 64

struct retry_policy {
    int64_t max_retries;
    int64_t steps_ms[RETRY_STEPS_MAX]; /* The last one repeats. */
    size_t step_count;
};

/* From Apache's SubscriptionGroupConfig. NULL gives the defaults. */
void retry_policy_read(const struct json *config, struct retry_policy *policy);
