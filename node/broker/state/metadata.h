/* node/broker/state/metadata.h: what most features consult: the log, the settings, and the
 * replicated maps that every node has. */
#pragma once

#include "node/broker/state/deletions.h"
#include "node/broker/state/groups.h"
#include "node/broker/state/offsets.h"
#include "node/broker/state/topics.h"

struct traffic;

struct metadata {
    const struct journal *journal;
    const struct node_settings *settings;
    struct topics *topics;
    struct groups *groups;
    struct offsets *offsets;
    struct deletions *deletions;
    struct traffic *traffic; /* Where features count what they take and give. */
};

/* The checks before a group may read a topic. A negative queue_id is checked only if exact. Both
 * results are valid until the next change. */
bool metadata_check_read(const struct metadata *metadata, struct position position, bool exact,
                         const struct group **group, const struct topic **topic,
                         struct refusal *refusal);
