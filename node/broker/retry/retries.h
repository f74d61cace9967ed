/* node/broker/retry/retries.h: messages that a group failed to consume. They come back later
 * through %RETRY%group, and past the group's maximum they end in %DLQ%group. */
#pragma once

#include "node/broker/consume/locks.h"
#include "node/broker/delay/delay.h"
#include "node/broker/new_routes.h"
#include "node/broker/send/forwarded.h"
#include "node/broker/traffic/traffic.h"

struct retry_sources {
    const struct journal *journal;
    struct access *access;
    const struct node_settings *settings;
    const struct metadata *metadata;
    const struct locks *locks;
    struct delay *delay;
    struct forwarded *forwarded;
    struct traffic *traffic;
    struct new_routes *new_routes;
};

struct retries;

struct retries *retries_new(const struct retry_sources *sources);
void retries_free(struct retries *retries);
/* Authorizes the stored message's topic, but not the group. */
void retries_send_back(struct retries *retries, const struct caller *caller,
                       const struct failed_message *failed, done_callback done, void *arg);
/* For a send to a retry topic, which it may turn into a dead letter. */
bool retries_redirect_send(struct retries *retries, struct send *send, struct refusal *refusal);
/* Appends a copy of a stored message to the group's retry topic, with no delay. */
bool retries_deliver_now(struct retries *retries, struct bytes group, const struct record *failed,
                         struct refusal *refusal);
/* Appends a copy of a stored message to the group's dead letters. */
bool retries_bury(struct retries *retries, struct bytes group, const struct record *failed,
                  struct refusal *refusal);
