/* node/broker/leader_watch.h: tells the broker's modules when this node starts and stops being the
 * master. The calls come in pairs, at the end of the pass in which the role changed. */
#pragma once

#include "ha/replica.h"

/* Unused calls are NULL. */
struct leader_calls {
    /* All that the log holds is applied, so the applied state is the one to go on from. */
    callback lead;
    /* What was appended but not applied may now be cut from the log, and must be forgotten. */
    callback step_down;
    /* After lead, and whenever replication starts or stops admitting this master's appends: for
     * work that had to wait. */
    callback resume;
};

struct leader_watch;

/* Before the replica starts. */
struct leader_watch *leader_watch_new(struct replica *replica);
void leader_watch_free(struct leader_watch *leader_watch);
/* Modules are told in the order in which they were added. Every lead precedes every resume. */
void leader_watch_add(struct leader_watch *leader_watch, const struct leader_calls *calls,
                      void *module);
