/* node/broker/transaction/orphans.h: the given-up transactions whose topic has been deleted since.
 * Nobody can settle those, so they must not count as open. A master finds them by reading the
 * given-up ones again after each deletion, a few at a time. Nothing of this is stored. */
#pragma once

#include "node/broker/state/deletions.h"
#include "node/broker/transaction/resumed.h"

/* Zeroed, with its first three members set, it is empty and ready. */
struct orphans {
    struct store *store;
    const struct deletions *deletions;
    const struct resumed *resumed;
    struct table offsets; /* The keys are as those of struct resumed, which has none of them. */
    uint64_t next;        /* In the queue of given-up transactions. */
    uint64_t deletions_seen;
};

void orphans_find_some(struct orphans *orphans);
/* The next search starts afresh. */
void orphans_clear(struct orphans *orphans);
