/* ha/apache/poller.h: fetches, each second, what an Apache master keeps outside its log.
 *
 * Progress, such as a consumer's offset, is passed on only once our log has all that the master's
 * had when it was fetched. Progress ahead of the log would skip messages after a promotion.
 *
 * Threads: the loop's. No callback runs from inside a function here. */
#pragma once

#include "ha/apache/peer.h"

struct poller;

/* Only failed and looked may free the poller. */
struct poller_events {
    void (*document)(void *arg, int code, struct bytes body);
    /* Our log holds all that the master's did when it said this. */
    void (*caught_up)(void *arg, const struct apache_broker *master);
    void (*looked)(void *arg, const struct apache_broker *master);
    store_done failed; /* For a minute on end. */
};

struct poller *poller_start(struct loop *loop, struct store *store,
                            const struct apache_broker *master, const struct poller_events *events,
                            void *arg);
/* Takes NULL too. */
void poller_free(struct poller *poller);
