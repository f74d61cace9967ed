/* node/broker/produce.h: stores a send: finds or makes its topic, chooses its queue, and lets
 * retries, transactions and delays redirect it. A refused one stores nothing, not even a topic. */
#pragma once

#include "node/broker/retry/retries.h"
#include "node/broker/traffic/traffic.h"
#include "node/broker/transaction/transactions.h"

struct produce_sources {
    const struct journal *journal;
    const struct node_settings *settings;
    struct topics *topics;
    struct retries *retries;
    struct transactions *transactions;
    struct delay *delay;
    struct forwarded *forwarded;
    struct traffic *traffic;
    struct new_routes *new_routes;
};

struct produce;

struct produce *produce_new(const struct produce_sources *sources);
void produce_free(struct produce *produce);
/* After send_prepare. */
bool produce_store(struct produce *produce, struct send *send, struct refusal *refusal);
