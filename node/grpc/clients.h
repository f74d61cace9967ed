/* node/grpc/clients.h: the SDKs that this node has heard from, as members of the broker's groups.
 *
 * Nothing here is needed to serve a call. A producer is a member of a group for each of its topics,
 * but only while a transaction's check can reach it, as the broker counts the checks that it sends.
 * A slave passes its clients' heartbeats on, and keeps a poll at the master for each producer,
 * whose answer is the checks for that producer's stream. */
#pragma once

#include "node/grpc/handlers.h"

struct grpc_clients *grpc_clients_new(struct grpc_adapter *adapter);
void grpc_clients_free(struct grpc_clients *clients);
void grpc_clients_drop_peer(struct grpc_clients *clients, struct grpc_peer *peer);
/* Settings list only the topics that a producer knew when it wrote them. */
void grpc_clients_note_send(const struct grpc_job *job);

void grpc_handle_heartbeat(struct grpc_job *job);
void grpc_handle_termination(struct grpc_job *job);
void grpc_handle_telemetry(struct grpc_job *job);
