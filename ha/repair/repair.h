/* ha/repair/repair.h: carries repairs between replicas. It asks the group's other nodes for the
 * records that this log has lost, and answers their requests. Roles play no part: the store decides
 * what is damaged, and whether two logs agree.
 *
 * Threads: the loop's. */
#pragma once

#include "ha/replica.h"
#include "ha/state/state_file.h"
#include "store/repair/repairer.h"

struct replica_repair;

/* Asks the peers in the state file, and then those that the nameservers list. changed, which may be
 * NULL, runs whenever nothing is left to ask for now. */
struct replica_repair *repair_new(struct loop *loop, struct server *server,
                                  const struct identity *identity,
                                  const struct state_file *state_file, struct repairer *repairer,
                                  callback changed, void *arg);
/* Before the state file closes. It also stops with the repairer. Safe to repeat. */
void repair_stop(struct replica_repair *repair);
/* After the repairer's chores have ended. */
void repair_free(struct replica_repair *repair);
/* Whether it knows of any other node of the group. */
bool repair_has_peers(const struct replica_repair *repair);
