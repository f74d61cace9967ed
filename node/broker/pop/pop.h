/* node/broker/pop/pop.h: serves POP. An answer leaves once its in-flight messages are confirmed, so
 * no master that follows hands the same messages out before their time. */
#pragma once

#include "node/broker/pop/acks.h"

#define PARKED_POPS_MAX 65536

struct pops;

struct pops *pops_new(const struct pop_sources *sources);
void pops_serve(struct pops *pops, const struct caller *caller, const struct pop_request *request,
                struct pop_listener listener);
bool pops_count_waiting(const struct pops *pops, struct position position, size_t *count,
                        struct refusal *refusal);
const struct acks *pops_acks(const struct pops *pops);
const struct inflight *pops_inflight(const struct pops *pops);
/* Stages the committed offsets that acknowledgements have moved. */
void pops_note_progress(struct pops *pops);
/* Answers the parked pops, and parks no more. */
void pops_stop(struct pops *pops);
void pops_free(struct pops *pops);
