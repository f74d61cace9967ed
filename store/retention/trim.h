/* store/retention/trim.h: the state behind store/trim.h. Internal to store/. */
#pragma once

#include "store/internal.h"

#define TRIM_TOPIC "rmq_sys_gantry_trim"
#define TRIM_PART "trim"
#define FLOOR_BYTES 12

void trims_attach(struct store *store);
/* After recovery, and before anything is appended. */
void trims_note_start(struct store *store);
/* About once a second, so that a jump of the clock is seen when it happens. */
void trims_watch_clock(struct store *store);
/* What was stored up to this time is surely keep_ms old, unless the group doubts the clock. */
int64_t trims_expired_ms(struct store *store, int64_t keep_ms);
void trims_free(struct store *store);
