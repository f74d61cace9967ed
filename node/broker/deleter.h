/* node/broker/deleter.h: deletes a topic or a consumer group with all that belongs to it, and
 * finishes a deletion that an earlier master began. */
#pragma once

#include "node/broker/consume/progress.h"

struct deleter;

struct deleter *deleter_new(const struct journal *journal, const struct metadata *metadata,
                            struct progress *progress);
void deleter_free(struct deleter *deleter);
/* Appends, and takes a checked name. A group's dead letters stay: they are a topic of their own. */
bool deleter_delete(struct deleter *deleter, enum deleted_kind kind, struct bytes name,
                    struct refusal *refusal);
