/* ha/state/replica_list.h: the nodes that may hold acknowledged messages, on fixed roles.
 * Nameservers forget a dead node, so the master keeps this list in the log, and a promotion learns
 * from it who has not answered. The loop's thread only. */
#pragma once

#include "ha/decide/decider.h"
#include "store/store.h"

#define REPLICA_LIST_MAX (2 * HA_MAX_FOLLOWERS)

struct replica_list {
    struct store *store;
    struct member members[REPLICA_LIST_MAX];
    size_t count;
    uint64_t pending_end; /* A new list is on its way until this offset is applied. */
    /* By place in members: when this node, as master, last had it as a follower. */
    int64_t seen_ms[REPLICA_LIST_MAX];
};

void replica_list_attach(struct replica_list *replica_list, struct store *store);
/* For the master to call now and then. Appends a new list if this one is out of date. */
void replica_list_maintain(struct replica_list *replica_list, const struct member *self,
                           const struct decider *decider, int64_t now_ms);
/* For a node that is not master, whose view of who is absent is worth nothing. */
void replica_list_rest(struct replica_list *replica_list);
/* The next replica_list_maintain drops that member, unless it is present. */
void replica_list_retire(struct replica_list *replica_list, size_t place);
