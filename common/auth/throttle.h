/* common/auth/throttle.h: bounds how fast one address can try secrets for one account. No I/O.
 *
 * An address has THROTTLE_BURST wrong tries for each account, and regains one every
 * THROTTLE_REGAIN_MS. An IPv6 address counts by its /64. With none left a secret must be refused
 * unchecked, or the guesser would still learn when it was right. */
#pragma once

#include "common/net/address.h"
#include "common/table.h"

#define THROTTLE_BURST 20
#define THROTTLE_REGAIN_MS 500
/* Past this many pairs of address and account, further addresses share an account's tries. */
#define THROTTLE_MAX_ENTRIES 16384

/* A zeroed one is ready. */
struct throttle {
    struct table recent; /* Of the int64_t time at which all tries are regained. */
    struct table older;
    int64_t turned_ms;
};

struct attempt {
    const struct host *from;
    uint64_t account;
    int64_t now_ms;
};

int throttle_tries_left(struct throttle *throttle, struct attempt attempt);
void throttle_count_failure(struct throttle *throttle, struct attempt attempt);
void throttle_free(struct throttle *throttle);
