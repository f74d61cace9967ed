/* node/broker/consume/clients.h: serves heartbeats, and tells consumers when to rebalance. Slaves
 * do this too, and subscriptions outlive their connections, so a failover needs no new heartbeat.
 */
#pragma once

#include "node/broker/consume/client_registry.h"
#include "node/broker/consume/subscriptions.h"
#include "node/broker/state/metadata.h"

struct clients;

struct clients *clients_new(const struct metadata *metadata, struct server *server);
void clients_free(struct clients *clients);

const struct client_registry *clients_producers(const struct clients *clients);
const struct client_registry *clients_consumers(const struct clients *clients);
/* NULL for a group that has sent no heartbeat lately. */
const struct subscriptions *clients_subscriptions(const struct clients *clients,
                                                  struct bytes group);
/* Whether every live client has had the time to send a heartbeat since this node started. */
bool clients_all_heard(const struct clients *clients);
