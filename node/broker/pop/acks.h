/* node/broker/pop/acks.h: what a consumer does with a receipt handle: acknowledge the message, or
 * change how long it stays invisible. A handle that a later one has replaced changes nothing. */
#pragma once

#include "node/broker/consume/long_poll.h"
#include "node/broker/pop/pop_batch.h"

struct acks {
    const struct pop_sources *sources;
    struct long_polls *waiting; /* Pops that may now find something sooner. */
    struct ack_batch *batch;
};

bool acks_is_current(const struct acks *acks, const struct receipt_handle *handle);
/* Single acks take effect at once, and those of one pass of the loop share a record. */
struct ack_batch *ack_batch_new(const struct pop_sources *sources);
/* Appends the acks that wait, before the end of the pass. */
void ack_batch_append(void *batch);
void ack_batch_free(struct ack_batch *batch);
void acks_take(const struct acks *acks, const struct receipt_handle *handle, done_callback done,
               void *arg);
/* It appends. */
bool acks_take_sets(const struct acks *acks, const struct ack_set *sets, size_t count,
                    struct refusal *refusal);
void acks_change_invisibility(const struct acks *acks, const struct receipt_handle *handle,
                              int64_t invisible_ms, invisibility_callback done, void *arg);
bool check_invisible_time(int64_t invisible_ms, struct refusal *refusal);
