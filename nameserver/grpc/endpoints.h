/* nameserver/grpc/endpoints.h: where a route sends an SDK for one replica group.
 *
 * No failure makes an SDK ask for a route sooner than every 30 s, but within one Endpoints it moves
 * to the next address at once. So every replica is listed, in an order that an election does not
 * change, and each of them forwards to the master. */
#pragma once

#include "common/grpc/call.h"
#include "nameserver/routes/registry.h"

/* In the call's memory. NULL if none of its nodes can be named. */
Pb__Broker *grpc_broker_of(struct grpc_call *call, const struct registry *registry,
                           const struct registered_group *group);
/* The master, or else any replica, if it has gRPC. */
const struct registered_broker *grpc_first_choice(const struct registry *registry,
                                                  const struct registered_group *group);
