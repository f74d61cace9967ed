/* node/broker/topic_changes.h: the work of broker_put_topics, once each topic has been authorized
 * and checked. The loop's thread only. */
#pragma once

#include "node/broker/broker.h"

/* Whether creating it would count against the caller's quota of topics. */
bool topic_counts_as_new(const struct broker *broker, const struct caller *caller,
                         struct bytes topic);
void topic_changes_put(struct broker *broker, const struct caller *caller,
                       const struct topic *topics, size_t count, done_callback done, void *arg);
