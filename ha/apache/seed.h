/* ha/apache/seed.h: stands in for the snapshot that an Apache master cannot give. Where its log no
 * longer starts at 0, a queue whose messages have all expired must still count on from where it
 * was, or its consumers would skip what comes next. The loop's thread only. */
#pragma once

#include "ha/apache/peer.h"

struct seed;

struct seed_events {
    callback progressed;
    /* The body is a snapshot for store_reseed. It may free the seed. */
    apache_answered done;
};

/* Asks the peer for each queue's next offset. Free the peer no later than the seed. */
struct seed *seed_start(struct apache_peer *peer, struct store *store,
                        const struct seed_events *events, void *arg);
/* Takes NULL too. */
void seed_free(struct seed *seed);
