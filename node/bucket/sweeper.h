/* node/bucket/sweeper.h: runs the bucket's sweep on a master, and keeps what it found.
 *
 * Threads:   the loop's thread only.
 * Ownership: it borrows all that it is given. Free the workers before it. */
#pragma once

#include "common/net/workers.h"
#include "ha/replica.h"
#include "node/bucket/settings.h"
#include "store/bucket/bucket.h"

struct sweeper;

struct sweeper *sweeper_new(struct store *store, const struct bucket_settings *settings,
                            const struct identity *identity, struct bucket *bucket,
                            struct workers *workers);
void sweeper_lead(struct sweeper *sweeper);
void sweeper_step_down(struct sweeper *sweeper);
/* Makes the next sweep due, even if one is under way. */
void sweeper_hurry(struct sweeper *sweeper);
/* Only right after this writer has published a restore point. */
void sweeper_start_if_due(struct sweeper *sweeper, const struct lineage *lineage, uint64_t writer);

/* These take NULL, for a node with no bucket. */
void sweeper_free(struct sweeper *sweeper);
/* Its text is empty unless the last sweep failed. */
const struct error *sweeper_failure(const struct sweeper *sweeper);
/* A sentence on another copy of the group that the last sweep met, or NULL. */
const char *sweeper_other_copy(const struct sweeper *sweeper);
