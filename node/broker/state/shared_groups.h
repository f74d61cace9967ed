/* node/broker/state/shared_groups.h: makes consumer groups' settings hold in every replica group of
 * the cluster. A definition is named "cluster/group", and its value is the group's document.
 *
 * A group that a consumer created has the defaults and no definition. Settings from before there
 * were definitions, or from Apache's files, become seeds: they fill a gap and overwrite nothing. A
 * deletion elsewhere removes the settings here, and leaves the offsets. */
#pragma once

#include "node/broker/state/groups.h"
#include "node/broker/state/shared.h"

struct shared_groups;

struct shared_groups *shared_groups_new(const struct journal *journal,
                                        const struct node_settings *settings, struct groups *groups,
                                        struct shared *shared);
void shared_groups_free(struct shared_groups *sharing);
/* Both append. The first takes a checked SubscriptionGroupConfig, and needs shared_finish. */
bool shared_groups_put(struct shared_groups *sharing, const struct json *config,
                       struct refusal *refusal);
bool shared_groups_remove(struct shared_groups *sharing, struct bytes name,
                          struct refusal *refusal);
