/* ha/freshness.h: whether this node's queues may still hold deleted messages, or what their offsets
 * once meant.
 *
 * A master's witness says how far a replica must have applied to be past the start of its epoch and
 * the last deletion that an operator asked for. A replica hears that from the nameservers that
 * route to it, so it knows even with no master in reach. One that hears too little is stale too:
 * see ha/read_lease.h. The loop's thread only. */
#pragma once

#include "ha/replica.h"

struct freshness {
    struct log_mark last_deletion;
    struct log_mark heard_deletion;
    struct log_mark needed;
    bool has_heard; /* A nameserver has answered in this run. */
    bool lacks_witness;
    bool has_met_master; /* In this run it has led, or has caught up with a master. */
    bool is_cut_off;
};

/* What is appended by now deletes a topic or messages, so a replica that lacks it is stale. Routine
 * expiry does not count, or no slave that had been down could serve without its master. */
void replica_note_deletion(struct replica *replica);
/* For a slave, while it applies such a record. A later place than its master noted would pass for
 * a deletion that the witness lacks. */
void replica_note_applied_deletion(struct replica *replica);
/* What a master puts in its witness as fresh_end. 0 on other nodes. */
uint64_t replica_fresh_end(const struct replica *replica);
/* What it puts there as deletion. That outlasts its epoch, as a master takes the witness's over. */
struct log_mark replica_last_deletion(const struct replica *replica);
/* One nameserver's word, which counts only if it is news. */
void replica_hear_witness(struct replica *replica, const struct witness *witness);
/* The newest word of all the nameservers that answer. Under a master it replaces what was heard. */
void replica_take_witness(struct replica *replica, const struct witness *witness);
/* After each step. True if replica_is_cut_off has changed. */
bool replica_refresh_freshness(struct replica *replica);

bool replica_is_stale(const struct replica *replica);
/* It is not stale, or will not be once it is registered. */
bool replica_can_verify_witness(const struct replica *replica);
/* It is stale, and has been without a master meanwhile. */
bool replica_is_cut_off(const struct replica *replica);
