/* node/broker/quota/topic_owners.h: which account created each topic, for its quota on topics. It
 * is a replicated map, so the count survives a failover. Before record format 2 nothing is noted.
 */
#pragma once

#include "node/broker/quota/quotas.h"
#include "node/broker/state/topics.h"

struct topic_owners;

/* Between store_open and store_recover. */
struct topic_owners *topic_owners_new(const struct journal *journal, struct quotas *quotas);
void topic_owners_free(struct topic_owners *owners);

/* Whether it is new, and no retry topic, which goes with its group. */
bool topic_would_count(const struct topics *topics, struct bytes name);
/* Whether the account, which may be NO_BYTES, may create so many more. */
bool topic_owners_check_room(struct topic_owners *owners, struct bytes account, size_t count,
                             struct refusal *refusal);
/* After a topic is created, and with NO_BYTES before it is deleted. If that cannot be appended, the
 * topic's own record fails too, or counts for nobody. */
void topic_owners_note(struct topic_owners *owners, struct bytes topic, struct bytes account);
