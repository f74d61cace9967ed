/* node/broker/deleter.h: deletes a topic or a consumer group with all that belongs to it, and
 * finishes a deletion that an earlier master began. */
#pragma once

#include "node/broker/consume/progress.h"

struct deleter;

struct deleter *deleter_new(const struct journal *journal, const struct metadata *metadata,
                            struct progress *progress);
void deleter_free(struct deleter *deleter);
/* Takes a checked name, and calls back once it is applied. A group's dead letters stay: they are a
 * topic of their own. */
void deleter_delete(struct deleter *deleter, enum deleted_kind kind, struct bytes name,
                    done_callback done, void *arg);
