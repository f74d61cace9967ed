/* node/consume/subscriptions.h: what a consumer group's heartbeats have said that it consumes. */
#pragma once

#include "common/json.h"
#include "common/table.h"
#include "node/consume/filter.h"

struct subscription {
    int64_t version;
    struct filter *filter;
    struct refusal *problem; /* Set when the expression cannot be served. */
    struct buffer document;  /* The SubscriptionData, as Java reads it. */
};

/* A zeroed one is empty. The three texts are the names of Apache's enums. */
struct subscriptions {
    struct table by_topic;
    const char *consume_type;
    const char *message_model;
    const char *consume_from;
    bool broadcast;
    int64_t used_ms;
};

/* Takes one ConsumerData. Among several members the newest version wins; one that is alone speaks
 * for the group, whatever the clocks of earlier ones said. True if the set of topics changed. */
bool subscriptions_update(struct subscriptions *subscriptions, const struct json *consumer,
                          bool alone, const struct node_settings *settings);
/* Frees the struct too. */
void subscriptions_free(void *subscriptions);
