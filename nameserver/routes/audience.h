/* nameserver/routes/audience.h: which of a node's two addresses a caller is told. The cluster knows
 * a node by its inside address. One behind NAT has an outside address too, which is its brokerIP1.
 */
#pragma once

#include "nameserver/routes/registry.h"

/* Whether insideNetworks lists it. Every other client is outside. */
bool client_is_inside(const struct registry *registry, const struct host *client);
/* The same. Without insideNetworks, a command is inside on a machine of the cluster. */
bool command_is_inside(const struct registry *registry, const struct host *caller);
/* For the node with this inside address. That address itself if no other is registered. */
const char *outside_address_of(const struct registered_group *group, const char *address);
