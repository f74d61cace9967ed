/* node/broker/delay/timer/recall.h: taking a timer message back before it is due. */
#pragma once

#include "node/broker/broker.h"
#include "node/broker/delay/settings.h"
#include "node/broker/delay/timer/timers.h"

/* What the answer to a timer send gives the producer, in Apache's form. */
struct recall_handle {
    struct bytes topic;
    struct bytes broker_name;
    int64_t due_ms;
    struct bytes unique_key;
};
void recall_handle_write(const struct recall_handle *handle, struct buffer *out);

struct recalls {
    const struct journal *journal;
    const struct topics *topics;
    const struct delay_settings *settings;
    const char *broker_name;
    struct timers *timers;
};
void recalls_serve(const struct recalls *recalls, const struct caller *caller, struct bytes topic,
                   struct bytes handle, recall_callback done, void *arg);
