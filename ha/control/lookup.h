/* ha/control/lookup.h: finds the group's master on fixed roles. The nameservers, which may be
 * Apache's, list the group's nodes, and each node is asked on its client port. So the only HA
 * addresses it ever yields are those of our own nodes: an Apache master goes by its client port.
 * The loop's thread only. */
#pragma once

#include "ha/decide/decider.h"
#include "ha/replica.h"

struct lookup;

/* A set, which ignores what is added past its limit. */
struct node_set {
    size_t count;
    char items[HA_MAX_FOLLOWERS + 1][HA_ADDRESS_BYTES];
};
void node_set_add(struct node_set *list, const char *address);

struct lookup_result {
    struct ha_event event;          /* EV_MASTER_SEEN or EV_NO_ANSWER. */
    const struct node_set *listed;  /* The group's other nodes. */
    const struct node_set *foreign; /* Those that are not GantryMQ's. */
};
typedef void (*lookup_done)(void *arg, struct lookup_result result);

struct lookup *lookup_new(struct loop *loop, const struct identity *identity, lookup_done done,
                          void *arg);
/* done does not run after this. */
void lookup_free(struct lookup *lookup);

struct lookup_plan {
    bool as_master; /* It logs why a registered slave does not follow it. */
    /* It never says that there is no master unless all of these, separated by ";", have answered.
     */
    const char *required;
    /* For a node that leads or means to: it asks these and the witness's replicas, listed or not.
     */
    bool asks_replicas;
    const struct member *replicas;
    size_t replica_count;
};
/* One at a time. done runs once, never from inside this call, and may start the next. */
void lookup_start(struct lookup *lookup, struct lookup_plan plan);
/* For a master: tells each nameserver that is a witness, unless it knows this already. */
void lookup_testify(struct lookup *lookup, const struct witness *testimony);
