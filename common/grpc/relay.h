/* common/grpc/relay.h: passes a call to another server of the cluster, inside a remoting request.
 * A client's signature covers no request, so the sender vouches for the client's account and
 * address, and must be an admin and a member. The loop's thread only. */
#pragma once

#include "common/grpc/call.h"
#include "common/remoting/client.h"

#define REQ_GRPC_CALL 9041
#define REQ_GRPC_APPEND 9042

/* With is_forwarded, the receiver does not pass it on to a master. The id's relay may be 0. */
void grpc_relay(struct client *client, const struct grpc_call *call, bool is_forwarded,
                struct forward_id id, response_callback done, void *arg);
/* Forwards a call to the master, whose answer nobody needs. */
void grpc_relay_one_way(struct client *master, const struct grpc_call *call);
/* Whether the receiver may yet be asked again, or another in its place. */
bool grpc_relay_is_unserved(const struct frame *response);
/* Finishes the call with what the callback was given. */
void grpc_relay_finish(struct grpc_call *call, const struct frame *response,
                       const struct error *err);
/* Ends a call that came this way, and with which nothing was done. */
void grpc_relay_decline(struct grpc_call *call, const char *why);
