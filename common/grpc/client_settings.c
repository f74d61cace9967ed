#include "common/grpc/client_settings.h"

#define SEND_ATTEMPTS 3
#define SEND_BACKOFF_FIRST_MS 10
#define SEND_BACKOFF_MAX_MS 1000
#define RECEIVE_BATCH 32
#define POLL_MS 20000

bool grpc_check_settings(struct grpc_call *call, const Pb__Settings *settings)
{
    if (settings->client_type == CLIENT_LITE_PUSH_CONSUMER ||
        settings->client_type == CLIENT_LITE_SIMPLE_CONSUMER)
        grpc_refuse(call, CODE_NOT_IMPLEMENTED, "lite topics are not supported");
    else if (!settings->publishing == !settings->subscription)
        grpc_refuse(call, CODE_BAD_REQUEST, "the settings need either publishing or subscription");
    else
        return true;
    return false;
}

static void add_answer(struct grpc_call *call, Pb__Settings settings)
{
    /* Otherwise clients would export OpenTelemetry to us. */
    Pb__Metric metric = PB__METRIC__INIT;
    settings.metric = &metric;
    Pb__TelemetryCommand command = PB__TELEMETRY_COMMAND__INIT;
    command.status = pb_status_ok();
    command.settings = &settings;
    grpc_encode(&call->answer, &command.base);
}

void grpc_answer_producer(struct grpc_call *call, Pb__Settings settings, int64_t max_body_bytes)
{
    /* Java's producer takes no other kind of backoff. */
    Pb__Time first = pb_time(SEND_BACKOFF_FIRST_MS);
    Pb__Time max = pb_time(SEND_BACKOFF_MAX_MS);
    Pb__ExponentialBackoff backoff = PB__EXPONENTIAL_BACKOFF__INIT;
    backoff.initial = &first;
    backoff.max = &max;
    PB_SET(backoff, multiplier, 2);
    Pb__RetryPolicy policy = PB__RETRY_POLICY__INIT;
    PB_SET(policy, max_attempts, SEND_ATTEMPTS);
    policy.exponential_backoff = &backoff;

    Pb__Publishing publishing = *settings.publishing;
    PB_SET(publishing, max_body_size, (int32_t)MIN_OF(max_body_bytes, INT32_MAX));
    PB_SET(publishing, validate_message_type, true);
    settings.publishing = &publishing;
    settings.backoff_policy = &policy;
    add_answer(call, settings);
}

void grpc_answer_consumer(struct grpc_call *call, Pb__Settings settings,
                          const struct retry_policy *retries, bool fifo)
{
    /* Python's consumer ignores an exponential backoff, so every policy goes as a list. */
    Pb__Time steps[RETRY_STEPS_MAX];
    Pb__Time *next[RETRY_STEPS_MAX];
    for (size_t i = 0; i < retries->step_count; i++) {
        steps[i] = pb_time(retries->steps_ms[i]);
        next[i] = &steps[i];
    }
    Pb__CustomizedBackoff backoff = PB__CUSTOMIZED_BACKOFF__INIT;
    backoff.n_next = retries->step_count;
    backoff.next = next;
    Pb__RetryPolicy policy = PB__RETRY_POLICY__INIT;
    PB_SET(policy, max_attempts, (int32_t)MIN_OF(retries->max_retries + 1, INT32_MAX));
    policy.customized_backoff = &backoff;

    Pb__Time poll = pb_time(POLL_MS);
    Pb__Subscription subscription = *settings.subscription;
    PB_SET(subscription, fifo, fifo);
    PB_SET(subscription, receive_batch_size, RECEIVE_BATCH);
    subscription.long_polling_timeout = &poll;
    settings.subscription = &subscription;
    settings.backoff_policy = &policy;
    add_answer(call, settings);
}
