/* node/grpc/spread_polls.h: the connections of push consumers whose assignments are spread over the
 * replicas (nameserver/grpc/endpoints.h).
 *
 * A lease lasts while the connection that carried its messages is heard from. SDKs send no
 * heartbeats on these connections, and no polls either while their cache is full. So the node that
 * has one pings it, and tells the master of each answer. */
#pragma once

#include "node/grpc/handlers.h"

/* For each receive, before it is served or forwarded. */
void spread_polls_note(const struct grpc_job *job);
void spread_polls_ping_answered(struct grpc_adapter *adapter, struct grpc_peer *peer);
void spread_polls_drop_peer(struct grpc_adapter *adapter, struct grpc_peer *peer);
