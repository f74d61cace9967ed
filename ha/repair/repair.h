/* ha/repair/repair.h: carries repairs between replicas. It asks the group's other nodes for the
 * records that this log has lost, and answers their requests. Roles play no part: the store decides
 * what is damaged, and whether two logs agree.
 *
 * Threads: the loop's. */
#pragma once

#include "ha/replica.h"
#include "ha/state/state_file.h"
#include "store/mend/mender.h"

struct repair;

/* Asks the peers in the state file, and then those that the nameservers list. changed, which may be
 * NULL, runs whenever nothing is left to ask for now. */
struct repair *repair_new(struct loop *loop, struct server *server, const struct identity *identity,
                          const struct state_file *state_file, struct mender *mender,
                          callback changed, void *arg);
/* Before the state file closes. It also stops with the mender. Safe to repeat. */
void repair_stop(struct repair *repair);
/* After the mender's chores have ended. */
void repair_free(struct repair *repair);
/* Whether it knows of any other node of the group. */
bool repair_has_peers(const struct repair *repair);
