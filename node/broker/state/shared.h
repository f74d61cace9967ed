/* node/broker/state/shared.h: a node's copy of the cluster's definitions (common/definitions.h),
 * and how a master changes them.
 *
 * The table merges this group's log with what the nameservers tell, so a slave, or a group that
 * cannot write, obeys a change too. A master appends what its log lacks.
 *
 * Crash: a change enters the table, and so reaches other servers, only once it is applied. */
#pragma once

#include "common/definitions.h"
#include "node/broker/journal.h"

struct shared;

/* For reading and watching. It fills while the store recovers. */
struct definitions *shared_table(const struct shared *shared);
/* As definitions_get, counting this master's changes that are not applied yet. */
struct bytes shared_latest(const struct shared *shared, enum definition_kind kind,
                           struct bytes name);
/* Refuses while none of this node's nameservers answers. Ask before a change that grants something
 * or builds on the present value, which may be stale. A deletion need not ask. */
bool shared_check_current(const struct shared *shared, struct refusal *refusal);

/* Appends a change; NO_BYTES deletes. Refuses on a slave, past a limit, and before record format 2.
 * Putting the value that it has, or deleting what is deleted, appends nothing. */
bool shared_put(struct shared *shared, enum definition_kind kind, struct bytes name,
                struct bytes value, struct refusal *refusal);
/* The same for a value from a settings file: it counts only if the name was never defined or
 * deleted anywhere in the cluster. */
bool shared_seed(struct shared *shared, enum definition_kind kind, struct bytes name,
                 struct bytes value, struct refusal *refusal);
/* Ends an operation, as journal_finish does. It succeeds once the changes are applied, and the
 * nameservers and the nodes that they reach have them. It fails if no nameserver answered, in which
 * case they spread later, or if a change made elsewhere has outranked one. */
void shared_finish(struct shared *shared, bool has_appended, const struct refusal *refusal,
                   done_callback done, void *arg);

/* The rest is for the node's wiring. Between store_open and store_recover. */
struct shared *shared_new(const struct journal *journal);
void shared_free(struct shared *shared);
/* Whether the group's record format has definitions. */
bool shared_is_possible(const struct shared *shared);

/* What carries the table to other servers. Without one, this group is the whole cluster. */
struct spreader {
    void (*changed)(void *arg);
    bool (*is_current)(void *arg);
    /* Calls back once all that the table now holds has spread, or cannot. */
    void (*when_spread)(void *arg, void (*done)(void *arg, bool heard), void *done_arg);
    void *arg;
};
void shared_set_spreader(struct shared *shared, struct spreader spreader);

/* One hook, for state that follows from definitions. It appends before a master appends one that
 * came from elsewhere, so after a failover between the two it is asked again. */
typedef bool (*arrival_hook)(void *arg, const struct definition *definition,
                             struct refusal *refusal);
void shared_on_arrival(struct shared *shared, arrival_hook hook, void *arg);
