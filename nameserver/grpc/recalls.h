/* nameserver/grpc/recalls.h: SDKs send a recall to their access point, which passes it on to the
 * replica group that its handle names, and holds it through an election. */
#pragma once

#include "common/grpc/call.h"
#include "common/net/loop.h"
#include "nameserver/routes/registry.h"

struct recall_relay;

struct recall_relay *recall_relay_new(struct loop *loop, const struct registry *registry);
/* Refuses the recalls that are under way. */
void recall_relay_free(struct recall_relay *relay);
void recall_relay_take(struct recall_relay *relay, struct grpc_call *call);
