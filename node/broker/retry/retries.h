/* node/broker/retry/retries.h: messages that a group failed to consume. They come back later
 * through %RETRY%group, and past the group's maximum they end in %DLQ%group. */
#pragma once

#include "node/broker/consume/locks.h"
#include "node/broker/send/produce.h"

/* A field of a send to a retry topic: it is a dead letter that an operator brings back. */
#define RESENT_FIELD "gantryResent"

struct retries;

struct retries *retries_new(const struct metadata *metadata, struct produce *produce,
                            const struct locks *locks, struct server *server);
void retries_free(struct retries *retries);
/* Appends a copy of a stored message to the group's retry topic, with no delay. */
bool retries_deliver_now(struct retries *retries, struct bytes group, const struct record *failed,
                         struct refusal *refusal);
/* Appends a copy of a stored message to the group's dead letters. */
bool retries_bury(struct retries *retries, struct bytes group, const struct record *failed,
                  struct refusal *refusal);
