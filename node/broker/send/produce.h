/* node/broker/send/produce.h: serves sends. A refused one stores nothing, not even a new topic. */
#pragma once

#include "node/broker/send/send.h"
#include "node/broker/state/metadata.h"
#include "store/settings.h"

struct produce;

struct produce *produce_new(const struct metadata *metadata,
                            const struct store_settings *store_settings, struct server *server);
void produce_free(struct produce *produce);

/* Gets each send that has its trait, which is never a batch, after the checks and before the
 * append. It may point records[0] at memory of its own, change the later traits, or refuse. */
typedef bool (*send_rewriter)(void *module, struct send *send, struct refusal *refusal);
/* Rewrites and appends a send that the broker itself has made and checked. */
bool produce_append(const struct produce *produce, struct send *send, struct refusal *refusal);
/* A send whose trait has no rewriter is refused as unsupported. */
void produce_set_rewriter(struct produce *produce, enum send_trait trait, send_rewriter rewrite,
                          void *module);
/* Goes with the rewriter of transactions, and gets its module: whether the half at the record's two
 * offsets still waits for a decision. */
typedef bool (*undecided_check)(void *module, const struct record *half);
void produce_set_undecided_check(struct produce *produce, undecided_check is_undecided);
