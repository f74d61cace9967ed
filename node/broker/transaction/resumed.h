/* node/broker/transaction/resumed.h: the transactions that were given up and then taken up again.
 * Each is taken up once, or its message could be committed twice. Every node derives them from the
 * log. */
#pragma once

#include "common/table.h"
#include "node/broker/journal.h"

struct resumed {
    const struct journal *journal;
    struct table applied;  /* The keys are those offsets, big-endian. */
    struct table appended; /* By this node as master. */
};

/* Between store_open and store_recover. resumed must stay in place. */
void resumed_init(struct resumed *resumed, const struct journal *journal);
void resumed_clear(struct resumed *resumed);
bool resumed_has(const struct resumed *resumed, uint64_t offset);
/* Straight after appending the new half. */
void resumed_note(struct resumed *resumed, uint64_t offset);
