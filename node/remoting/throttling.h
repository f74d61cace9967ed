/* node/remoting/throttling.h: how a remoting client meets its quotas. */
#pragma once

#include "node/remoting/adapter.h"

/* A gate, whose arg is the adapter: holds an account to its number of connections. */
bool admit_connection(void *remoting, struct request *request);

/* Whether it waits however long, as a refusal for a quota could lose it. */
bool must_pass_quotas(const struct request *request);
enum send_pace pace_of(const struct request *request);
/* Takes a send that the broker has refused with REASON_OVER_QUOTA. At its turn it is given to serve
 * again, or else answered with the refusal. */
void throttle_send(const struct remoting *remoting, struct request *request,
                   const struct refusal *refusal, void (*serve)(struct request *request));
/* After a one-way send that has a turn: its connection is not read until then. */
void throttle_sender(const struct remoting *remoting, struct peer *peer);
/* Says that nothing was stored, so that a node which forwarded a one-way send tries again. */
void refuse_throttled(struct reply_to to, enum reason reason, const char *why);
/* For admission.h. NULL unless it is a send that a quota limits. */
size_t *forwarding_share_of(const struct request *request);
