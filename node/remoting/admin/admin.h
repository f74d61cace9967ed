/* node/remoting/admin/admin.h: the requests of operators and their tools. Changes go through
 * broker.h where it has them. What only shows state reads the broker's modules, so a row that does
 * not need an admin authorizes the names that it shows. */
#pragma once

#include "node/broker/consume/pull.h"
#include "node/broker/delay/delay.h"
#include "node/broker/pop/modes.h"
#include "node/remoting/adapter.h"
#include "node/remoting/admin/listings.h"
#include "node/remoting/forwarding.h"
#include "node/remoting/replies.h"

/* The module of every table here. */
struct admin {
    const struct remoting *remoting;
    struct access *access;
    const struct journal *journal;
    const struct node_settings *settings;
    const struct metadata *metadata;
    const struct clients *clients;
    struct progress *progress;
    struct modes *modes;
    const struct delay *delay;
    const struct takeover *takeover;
    struct listings *listings;
    struct registration *registration;
    struct traffic *traffic;
    const char *address; /* For clients. */
};

/* The one in the field "topic". NULL after it has answered. */
const struct topic *need_named_topic(const struct admin *admin, struct request *request);
/* For a request that shows messages. False after it has answered. */
bool need_fresh_node(const struct admin *admin, struct request *request);
/* A done_callback for a kept request that deletes messages. It answers only once the nameservers
 * know, as they tell a slave that was down or cut off what it must not serve. */
void reply_once_deleted(void *arg, const struct refusal *refusal);
/* For a row with REQUEST_LISTS_GROUPS: whether the answer must leave out others' groups. */
bool sees_only_own_groups(const struct admin *admin, const struct request *request);
void reply_with_own_groups(const struct admin *admin, struct request *request);

extern const struct request_type account_requests[];
extern const struct request_type topic_requests[];
extern const struct request_type group_requests[];
extern const struct request_type document_requests[];
extern const struct request_type connection_requests[];
extern const struct request_type statistics_requests[];
extern const struct request_type message_requests[];
extern const struct request_type reset_requests[];
extern const struct request_type transaction_requests[];
extern const struct request_type moving_requests[];
extern const struct request_type rate_requests[];
extern const struct request_type quota_requests[];
extern const struct request_type all_groups_requests[];
extern const struct request_type storage_requests[];
extern const struct request_type keeping_requests[];
extern const struct request_type replication_requests[];
