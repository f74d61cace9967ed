/* node/cluster/spreading.h: merges this node's table of definitions with each nameserver's, in both
 * directions, as soon as either changes. The loop's thread only. */
#pragma once

#include "common/remoting/client.h"
#include "node/broker/state/shared.h"

struct spreading;
struct spreading_link;

/* Borrows the name of the cluster. is_guarded says that access control is on. */
struct spreading *spreading_new(struct loop *loop, struct shared *shared, const char *cluster,
                                bool is_guarded);
/* After its links. */
void spreading_free(struct spreading *spreading);

/* Borrows the client. settled runs once, when the node has caught up or its first try has failed.
 */
struct spreading_link *spreading_link_new(struct spreading *spreading, struct client *client,
                                          callback settled, void *arg);
/* Frees the client too. */
void spreading_link_free(struct spreading_link *link);
/* Whether the nameserver is one that has no definitions. Apache's 4.x does not answer a request
 * that it does not know, and would look like one that is down. */
void spreading_link_set_foreign(struct spreading_link *link, bool is_foreign);
bool spreading_link_is_settled(const struct spreading_link *link);
/* Whether this node knows that a replica group of that name was forgotten, and the nameserver may
 * not know yet. */
bool spreading_link_may_lack_forgotten(const struct spreading_link *link, const char *group);
