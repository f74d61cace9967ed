/* node/broker/keep/trim.h: deleting a topic's oldest messages. A plan finds the floors, which takes
 * a while, and then a master appends them. The loop's thread only. */
#pragma once

#include "common/audit.h"
#include "node/broker/state/metadata.h"
#include "store/trim.h"

struct trim_wish {
    struct bytes topic;
    int64_t before_ms; /* What was stored before it goes. 0 for no such time. */
    int64_t max_bytes; /* 0 for no limit. */
};

struct trim_plan {
    struct bytes topic;
    uint64_t as_of;                   /* The applied end when it began. */
    const struct queue_floor *floors; /* Only those that would rise. */
    size_t count;
};

/* Runs exactly once, and borrows the plan, which is NULL with a refusal. */
typedef void (*trim_plan_callback)(void *arg, const struct trim_plan *plan,
                                   const struct refusal *refusal);
void trim_make_plan(struct store *store, const struct trim_wish *wish, trim_plan_callback done,
                    void *arg);

/* Refuses a plan for a topic that has been deleted since, as its offsets name other messages now.
 */
bool trim_append(const struct journal *journal, const struct metadata *metadata,
                 const struct trim_plan *plan, struct refusal *refusal);

/* Notes how many messages would go. */
void audit_purge(struct audit_entry *entry, struct store *store, const struct trim_plan *plan);
