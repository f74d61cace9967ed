/* node/broker/delay/timer/recall.h: taking a timer message back before it is due. */
#pragma once

#include "node/broker/delay/settings.h"
#include "node/broker/delay/timer/timers.h"
#include "node/broker/state/metadata.h"

/* What the answer to a timer send gives the producer, in Apache's form. */
struct recall_handle {
    struct bytes topic;
    struct bytes broker_name;
    int64_t due_ms;
    struct bytes unique_key;
};
void recall_handle_write(const struct recall_handle *handle, struct buffer *out);

/* The module of recall_requests. */
struct recalls {
    const struct metadata *metadata;
    const struct delay_settings *settings;
    struct timers *timers;
};
extern const struct request_type recall_requests[];
