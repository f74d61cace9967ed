#include "common/retry_policy.h"

#define STEP_MAX_MS (12 * 3600 * 1000LL)

static void add_step(struct retry_policy *policy, int64_t ms)
{
    if (policy->step_count < RETRY_STEPS_MAX)
        policy->steps_ms[policy->step_count++] = MAX_OF(0, MIN_OF(ms, STEP_MAX_MS));
}

static void add_exponential_steps(struct retry_policy *policy, const struct json *given)
{
    int64_t step_ms = MAX_OF(1, MIN_OF(json_int_field(given, "initial", 5000), STEP_MAX_MS));
    int64_t max_ms = MIN_OF(json_int_field(given, "max", 7200000), STEP_MAX_MS);
    int64_t factor = MAX_OF(1, MIN_OF(json_int_field(given, "multiplier", 2), 1000));
    for (; step_ms < max_ms && policy->step_count < RETRY_STEPS_MAX; step_ms *= factor)
        add_step(policy, step_ms);
    add_step(policy, max_ms);
}

void retry_policy_read(const struct json *config, struct retry_policy *policy)
{
    static const int64_t usual_seconds[] = {1,   5,   10,  30,  60,  120,  180,  240,  300,
                                            360, 420, 480, 540, 600, 1200, 1800, 3600, 7200};
    const struct json *given = json_field(config, "groupRetryPolicy");
    int64_t max_retries = json_int_field(config, "retryMaxTimes", 16);
    *policy = (struct retry_policy){MAX_OF(0, MIN_OF(max_retries, INT32_MAX))};
    if (bytes_equal(json_text_field(given, "type"), BYTES("EXPONENTIAL"))) {
        add_exponential_steps(policy, json_field(given, "exponentialRetryPolicy"));
        return;
    }
    JSON_FOREACH (step, json_field(json_field(given, "customizedRetryPolicy"), "next"))
        add_step(policy, json_int(step, 0));
    if (policy->step_count > 0)
        return;
    for (size_t i = 0; i < COUNT_OF(usual_seconds); i++)
        add_step(policy, usual_seconds[i] * 1000);
}
