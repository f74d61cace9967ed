/* node/broker/pop/acks.h: what a consumer does with a receipt handle: acknowledge the message, or
 * change how long it stays invisible. A handle that a later one has replaced changes nothing. */
#pragma once

#include "node/broker/pop/pop_batch.h"

/* The reviveQid in the handles of ordered pops. */
#define ORDERED_MARK 999
#define INVISIBLE_MAX_MS (366 * 24 * 3600 * 1000LL)

/* The module of receipt_requests. */
struct acks {
    const struct pop_sources *sources;
    /* A waiting pop of this topic and group may now find something sooner. */
    void (*released)(void *arg, struct position position);
    void *arg;
};

extern const struct request_type receipt_requests[];
