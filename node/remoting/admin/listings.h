/* node/remoting/admin/listings.h: a thread for answers that take time in proportion to the state.
 * They are made from snapshots, so that the loop goes on meanwhile. */
#pragma once

#include "common/remoting/server.h"

struct listings;

struct listings *listings_new(struct loop *loop);
/* Finishes what is under way, while the store and the server are open. */
void listings_stop(struct listings *listings);
void listings_free(struct listings *listings);
/* Refuses the request if too many wait, as each holds a snapshot or an answer. */
bool reply_if_listings_wait(const struct listings *listings, struct request *request);
/* Runs work, which may be NULL, on the thread, and then done in a later step of the loop. After a
 * stop it runs both at once. */
void listings_run(struct listings *listings, callback work, callback done, void *arg);
bool listings_have_stopped(const struct listings *listings);
