/* node/broker/consume/locks.h: the queue locks of ordered consumers. Each grant and each renewal is
 * a confirmed record, so a deposed master can give neither, and a new one knows every holder. */
#pragma once

#include "node/broker/broker.h"
#include "node/broker/state/offsets.h"

#define LOCKS_MAX (1 << 20)

struct locks;

struct locks *locks_new(const struct journal *journal, const struct node_settings *settings,
                        struct offsets *offsets);
void locks_free(struct locks *locks);
/* Its keys are positions. */
struct replicated_map *locks_replicated_map(const struct locks *locks);
bool locks_any_held(const struct locks *locks, struct bytes group);

/* Takes or renews what it can. */
void locks_take(struct locks *locks, const struct lock_request *request, lock_callback done,
                void *arg);
/* Appends. */
bool locks_release(struct locks *locks, const struct lock_request *request,
                   struct refusal *refusal);
