/* node/broker/state/metadata.h: what every node knows of the topics and consumer groups. Each part
 * is a replicated map. */
#pragma once

#include "node/broker/state/deletions.h"
#include "node/broker/state/groups.h"
#include "node/broker/state/offsets.h"
#include "node/broker/state/shared_groups.h"
#include "node/broker/state/topics.h"

struct metadata {
    struct topics *topics;
    struct groups *groups;
    struct offsets *offsets;
    struct deletions *deletions;
    struct shared *shared;
    struct shared_groups *shared_groups;
};

/* The checks before a group may read a topic. A negative queue_id is checked only if exact. Both
 * results are valid until the next change. */
bool metadata_check_read(const struct metadata *metadata, const struct node_settings *settings,
                         struct position position, bool exact, const struct group **group,
                         const struct topic **topic, struct refusal *refusal);
