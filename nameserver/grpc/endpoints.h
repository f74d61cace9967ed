/* nameserver/grpc/endpoints.h: where a route sends an SDK for one replica group.
 *
 * No failure makes an SDK ask for a route sooner than every 30 s, but within one Endpoints it moves
 * to the next address at once. So every replica is listed, in an order that an election does not
 * change, and each of them forwards to the master.
 *
 * A push consumer rests for a second when its poll breaks. So it gets three assignments, each of
 * which leaves out another third of the replicas. Wherever their connections land, one is not on
 * the node that dies. Each still lists two replicas or more, because a message is acknowledged only
 * through the endpoints that it came from. */
#pragma once

#include "common/grpc/call.h"
#include "nameserver/routes/registry.h"

#define SPREAD_ASSIGNMENTS 3

/* In the call's memory. NULL if none of its nodes can be named. */
Pb__Broker *grpc_broker_of(struct grpc_call *call, const struct registry *registry,
                           const struct registered_group *group);
/* These two take what grpc_broker_of gave. part is below SPREAD_ASSIGNMENTS. */
bool grpc_spreads_polls(const struct grpc_call *call, const struct registered_group *group,
                        const Pb__Broker *whole);
Pb__Broker *grpc_broker_without(struct grpc_call *call, const Pb__Broker *whole, size_t part);
/* The master, or else any replica, if it has gRPC. */
const struct registered_broker *grpc_first_choice(const struct registry *registry,
                                                  const struct registered_group *group);
