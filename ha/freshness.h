/* ha/freshness.h: whether this node's queues may still hold what their offsets once meant.
 *
 * A master's witness says how far a replica must have applied to be past the start of its epoch and
 * its last deletion of a topic. A replica hears that from the nameservers that route to it, so it
 * knows even with no master in reach. The loop's thread only. */
#pragma once

#include "ha/replica.h"

/* All that is applied now includes the removal of a topic. */
void replica_note_topic_removal(struct replica *replica);
/* What a master puts in its witness as fresh_end. 0 on other nodes. */
uint64_t replica_fresh_end(const struct replica *replica);
void replica_hear_witness(struct replica *replica, const struct witness *witness);
bool replica_is_stale(const struct replica *replica);
