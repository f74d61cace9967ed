/* node/broker/access/claims.h: which topics and groups each request names, and whether an account
 * may use them. The loop's thread only. */
#pragma once

#include "common/access/gate.h"
#include "node/broker/consume/client_registry.h"
#include "node/journal.h"

/* A claims_judge. A PUB or SUB request that it does not know needs an admin. */
bool judge_claims(const struct account *account, const struct request *request, struct error *why);
/* For a handler that learns the topic from a stored record. */
bool need_topic_right(const struct journal *journal, const struct request *request,
                      struct bytes topic, enum right right, struct refusal *refusal);
/* Anyone may join a producer group, so ask this before a member is shown the group's message. */
bool member_may_publish(const struct journal *journal, const struct group_member *member,
                        struct bytes topic);
