/* node/broker/transaction/halves.h: the half messages that have no decision yet, as every node
 * derives them from Apache's two topics. Their records are pinned against retention. */
#pragma once

#include "node/broker/state/offsets.h"

#define DECISION_TOPIC "RMQ_SYS_TRANS_OP_HALF_TOPIC"

struct half {
    uint64_t queue_offset;
    uint64_t offset;
    /* Apache appends a half again while it may not be checked; decisions name the first copy. */
    uint64_t first_queue_offset;
    uint64_t decisions_before; /* No earlier record of DECISION_TOPIC concerns it. */
    int64_t store_ms;
    int64_t immune_ms; /* Negative for the node's transactionTimeOut. */
    int64_t checks;

    /* A master's own notes. */
    int64_t checked_ms;
    bool decided;
    TAILQ_ENTRY(half) link;
};
TAILQ_HEAD(half_list, half);

struct halves {
    const struct journal *journal;
    struct offsets *offsets;
    struct half_list in_order;
    struct table by_queue_offset;
    size_t count;
    struct half *next_to_check; /* Where a master's sweep goes on. NULL for the first. */
};

/* Between store_open and store_recover. halves must stay in place. */
void halves_init(struct halves *halves, const struct journal *journal, struct offsets *offsets);
void halves_clear(struct halves *halves);
struct half *halves_find(const struct halves *halves, uint64_t queue_offset);
/* Apache keeps its place in the two topics as a consumer group's offsets. This drops the halves
 * that it had passed, and on a master stages the place from which it could carry on. */
void halves_share_progress(struct halves *halves);
