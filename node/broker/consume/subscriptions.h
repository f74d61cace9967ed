/* node/broker/consume/subscriptions.h: what a consumer group's heartbeats have said that it
 * consumes. */
#pragma once

#include "common/json.h"
#include "common/table.h"
#include "node/broker/broker.h"
#include "node/broker/consume/filter.h"

#define SUBSCRIPTIONS_MAX_BYTES ((size_t)128 << 20)

struct subscription {
    int64_t version;
    struct filter *filter;
    struct refusal *problem; /* Set when the expression cannot be served. */
    struct buffer document;  /* The SubscriptionData, as Java reads it. */
    struct buffer meaning;   /* Its type and expression. */
    size_t holders;          /* The group, and the members that subscribe so. */
    size_t bytes;
    size_t *total_bytes;
};

/* One member's subscription to one topic. Members that agree share a filter, not a version. */
struct own_subscription {
    int64_t version;
    struct subscription *shared;
    size_t bytes;
};

/* Empty when zeroed but for total_bytes. */
struct subscriptions {
    size_t *total_bytes; /* Of all the node's subscriptions. */
    struct table by_topic;
    struct table pulled; /* A position's key to the int64_t offset that its last pull reached. */
    struct consumer_style style;
    int64_t used_ms;
    int64_t differed_ms; /* When a heartbeat last disagreed with another member's, or 0. */
};

/* Takes one member's subscriptions, and says whether the set of topics changed. Among several
 * members the newest version wins; one that is alone speaks for the group, whatever the clocks of
 * earlier ones said. False if some were left out, as the node has no room for them. */
bool subscriptions_update(struct subscriptions *subscriptions,
                          const struct consumer_heartbeat *consumer, bool alone,
                          const struct node_settings *settings, bool *changed);
/* After that, replaces the sender's table from topic to own_subscription. False as above. */
bool subscriptions_update_own(struct subscriptions *subscriptions, struct table *own,
                              const struct consumer_heartbeat *consumer,
                              const struct node_settings *settings);
void subscriptions_clear_own(struct table *own);
/* Frees the struct too. */
void subscriptions_free(void *subscriptions);
