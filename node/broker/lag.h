/* node/broker/lag.h: what a consumer group has yet to finish in one queue, whether it pulls or
 * pops. Every figure of lag that a node gives comes from here. The loop's thread only. */
#pragma once

#include "node/broker/modules.h"

struct queue_lag {
    uint64_t messages;  /* Retained, and neither committed nor acknowledged. */
    uint64_t in_flight; /* Those of them that consumers have been given. */
    uint64_t oldest;    /* The queue offset of the first of them, or else the queue's end. */
    uint64_t next;      /* Of the first that no consumer has been given. */
    bool is_popped;     /* So some between oldest and next may be acknowledged. */
};

/* A queue in which the group has committed nothing waits whole. */
struct queue_lag lag_of(const struct broker *broker, struct position position);
/* Those that are retained, and neither resent nor dropped. */
uint64_t lag_dead_letters(const struct broker *broker, struct bytes group);
