/* node/grpc/filters.h: a consumer's filters and subscriptions, in the broker's terms. */
#pragma once

#include "common/grpc/client_settings.h"
#include "node/broker/broker.h"

/* Absent means every message. */
struct filter_text filter_of_pb(const Pb__FilterExpression *filter);

struct subscription_list {
    struct subscribed_topic *topics;
    size_t count;
};

/* For tools to show, since each receive brings its own filter. The list borrows from its source. */
struct subscription_list subscription_list_read(const Pb__Subscription *subscription);
void subscription_list_free(struct subscription_list *list);
