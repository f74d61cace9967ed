/* node/broker/pop/pop_batch.h: what one pop takes from a topic's queues: messages that are visible
 * again first, then new ones. It stages their in-flight messages, and gathers their records. */
#pragma once

#include "node/broker/consume/filter.h"
#include "node/broker/pop/inflight.h"
#include "node/broker/retry/retries.h"
#include "node/broker/traffic/traffic.h"

struct pop_sources {
    const struct journal *journal;
    const struct node_settings *settings;
    const struct metadata *metadata;
    struct progress *progress;
    struct retries *retries;
    struct traffic *traffic;
    struct quotas *quotas;
    struct access *access;
    struct inflight *inflight; /* pops_new makes it. */
};

struct pop_batch {
    /* What is asked for. */
    const struct pop_sources *sources;
    const struct filter *filter;
    size_t max_messages;
    int64_t now_ms;
    int64_t invisible_ms;
    int64_t max_retries;
    int64_t attempt;
    bool ordered;
    bool from_start;
    bool only_again; /* Take no new message. */

    /* What was found. Start with pop_ms at now_ms, next_visible_ms at INT64_MAX, the rest zeroed.
     */
    int64_t pop_ms;
    size_t count;
    uint64_t remaining;
    int64_t next_visible_ms; /* When looking again may find more, though no queue has grown. */
    struct buffer body;
    struct popped_message *messages; /* Has room for max_messages once there is one. */
};

/* A status other than READ_OK concerns only what was not taken. */
enum read_status pop_batch_queue(struct pop_batch *batch, struct position position,
                                 struct read_miss *miss);
/* Gathers the records that a pop from the start would get, unfiltered, and stages nothing. */
enum read_status pop_batch_peek(struct pop_batch *batch, struct position position,
                                struct read_miss *miss);
void pop_batch_free(struct pop_batch *batch);

/* Undoes the delivery of one message of a batch, and appends that if this node can. */
void pop_batch_take_back(const struct pop_sources *sources, const struct receipt_handle *handle);
