/* node/remoting/assignment.h: tells a consumer that leaves rebalancing to the broker which queues
 * are its own, and whether to pull or pop them. The mode is set for each topic and group. */
#pragma once

#include "node/broker/consume/clients.h"
#include "node/cluster/registration.h"

struct assignments;

struct assignments *assignments_new(const struct metadata *metadata, const struct clients *clients,
                                    const struct registration *registration, struct server *server);
bool assignments_start(struct assignments *assignments, struct error *err);
struct replicated_map *assignments_modes(const struct assignments *assignments);
void assignments_free(struct assignments *assignments);
