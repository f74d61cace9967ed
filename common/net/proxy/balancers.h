/* common/net/proxy/balancers.h: connections from load balancers, which speak for their clients.
 *
 * A listed address must send a PROXY header, and no other may. If the header were optional, a
 * balancer that sends none would go unnoticed, and its clients could each claim any address.
 *
 * Threads: the loop's thread only. */
#pragma once

#include "common/net/connection.h"

struct balancers;

/* addresses has passed address_list_check. accepted is as a listener's. */
struct balancers *balancers_new(struct loop *loop, const char *addresses,
                                void (*accepted)(void *arg, struct connection *connection),
                                void *arg);
/* A listener's callback. A balancer's connection is passed on after its header, as its client's.
 * Any other is passed on at once. */
void balancers_accept(void *balancers, struct connection *connection);
/* Closes the connections that have not been passed on. */
void balancers_free(struct balancers *balancers);
