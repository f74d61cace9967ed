/* node/cluster/relay.h: the gate for requests that only a master may serve.
 *
 * Stock clients learn of a new master only every 30 s. So with forwarding on, any other node passes
 * such a request to the master, one hop, and holds it through a short election. With it off it does
 * so only for courtesy_ms after it has handed over. Otherwise, or once the hold runs out, the
 * answer is RES_SERVICE_NOT_AVAILABLE. Requests that append are numbered, so that one which is
 * forwarded again is stored once. The relay also pushes back on senders while the store or the
 * relay itself is full. */
#pragma once

#include "node/journal.h"

/* Within the 3 s that clients give a send. */
#define RELAY_HOLD_MS 2500
#define RELAY_MAX_BYTES (64 << 20)

struct relay;

struct relay *relay_new(const struct journal *journal, struct server *server, bool forwards,
                        int64_t courtesy_ms);
/* Whether this node has taken sends as master, and has a courtesy to extend to their senders. */
bool relay_owes_producers(const struct relay *relay);
/* What is left of courtesy_ms since this node last handed over. */
int64_t relay_courtesy_left_ms(const struct relay *relay);
/* Whether some forwarded or held request has no answer yet, long polls aside. */
bool relay_is_busy(const struct relay *relay);
/* Refuses what is held, and every request from now on. */
void relay_stop(struct relay *relay);
void relay_free(struct relay *relay);
