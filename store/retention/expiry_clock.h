/* store/retention/expiry_clock.h: the time by which segments and topics expire. Internal to store/.
 *
 * Crash: checkpoints keep the clock's jumps, so a restart does not make a node believe one. */
#pragma once

#include "store/internal.h"
#include "store/retention/policy.h"

void expiry_clock_attach(struct store *store);
/* After recovery, and before anything is appended. */
void expiry_clock_start(struct store *store);
/* About once a second, so that a jump of the clock is seen when it happens. */
void expiry_clock_watch(struct store *store);
/* What was stored up to this time is surely keep_ms old, unless the group doubts the clock. */
int64_t expiry_clock_before_ms(struct store *store, enum clock_trust trust, int64_t keep_ms);
void expiry_clock_free(struct store *store);
