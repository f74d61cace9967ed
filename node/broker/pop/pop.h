/* node/broker/pop/pop.h: serves POP. An answer leaves once its in-flight messages are confirmed, so
 * no master that follows hands the same messages out before their time. */
#pragma once

#include "node/broker/consume/progress.h"
#include "node/broker/retry/retries.h"

#define PARKED_POPS_MAX 65536

struct pops;

struct pops *pops_new(const struct metadata *metadata, struct progress *progress,
                      struct retries *retries, struct server *server);
/* Stages the committed offsets that acknowledgements have moved. */
void pops_note_progress(struct pops *pops);
/* Answers the parked pops, and parks no more. */
void pops_stop(struct pops *pops);
void pops_free(struct pops *pops);
