/* node/broker/state/groups.h: consumer groups' settings, kept in a replicated map as Apache's
 * SubscriptionGroupConfig documents, with the members that we do not read left as they are. */
#pragma once

#include "node/broker/state/replicated_map.h"
#include "node/settings.h"

#define GROUPS_MAX 65536
#define GROUP_CONFIG_MAX_BYTES 32768

struct group {
    struct bytes document;
    bool may_consume;
    bool may_broadcast;
    bool notifies_members;
    bool is_fifo; /* For gRPC consumers. Those of remoting say so themselves. */
    int32_t retry_queues;
    int32_t max_retries;
    int64_t broker_id;
    int64_t broker_id_when_slow;
};

struct groups;

struct groups *groups_new(const struct journal *journal, const struct node_settings *settings);
void groups_free(struct groups *groups);
struct replicated_map *groups_replicated_map(const struct groups *groups);

/* NULL for an unknown group. Valid until the next change. */
const struct group *groups_find(const struct groups *groups, struct bytes name);
/* The group that a consumer names. Where the settings allow, an unknown one gets the defaults, and
 * a master creates it. */
const struct group *groups_need(struct groups *groups, struct bytes name, struct refusal *refusal);
/* Whether a SubscriptionGroupConfig has a good name and size. */
bool groups_check(const struct json *config, struct refusal *refusal);
/* Stages a SubscriptionGroupConfig. */
bool groups_stage(struct groups *groups, const struct json *config, struct refusal *refusal);
/* The document of a group with the default settings. */
void group_write_default(struct bytes name, struct buffer *out);
