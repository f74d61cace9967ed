/* nameserver/grpc/forwarding.h: SDKs send a recall to their access point, and Rust's also the end
 * of a transaction. It passes each on to the replica group that its handle or id names, and holds
 * it through an election. */
#pragma once

#include "common/grpc/call.h"
#include "common/remoting/client.h"
#include "nameserver/routes/registry.h"

struct forwarder;

struct forwarder *forwarder_new(struct loop *loop, const struct registry *registry);
/* Fails the calls that are under way, on its clients too. */
void forwarder_free(struct forwarder *forwarder);
void forwarder_take_recall(struct forwarder *forwarder, struct grpc_call *call);
void forwarder_take_decision(struct forwarder *forwarder, struct grpc_call *call);
/* To the group's master, if it has one. NULL if no node of it serves gRPC. */
struct client *forwarder_client(struct forwarder *forwarder, struct bytes group);
