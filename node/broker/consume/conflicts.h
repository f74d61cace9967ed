/* node/broker/consume/conflicts.h: members of a consumer group that subscribe differently. Each
 * queue has one reader in the group, so what only another member wants is not consumed. */
#pragma once

#include "node/broker/consume/clients.h"

/* Puts the names of the topics concerned into an empty table, which the caller clears. Broadcasting
 * members share no queues, and may differ. */
void conflicts_find(const struct clients *clients, struct bytes group, struct table *topics);
/* The same names, as a JSON array. */
void conflicts_put_json(const struct table *topics, struct buffer *out);
