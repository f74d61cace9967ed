/* store/recovery/reseed.h: replacing a store's files with a snapshot. All of it waits for the disk.
 *
 * Crash: the snapshot is first saved as <root>/reseed. From then on the old store is gone, and
 *        recovery does the rest. */
#pragma once

#include "store/internal.h"

/* The snapshot as a checkpoint of an empty log that starts at first. It borrows from snapshot. */
bool reseed_plan(const struct store *store, uint64_t first, struct bytes snapshot,
                 struct checkpoint *plan, struct error *err);
/* Saves the plan and removes the log and the checkpoints. For a worker. */
bool reseed_clear(const char *root, struct commitlog *log, const struct checkpoint *plan,
                  struct error *err);
/* After that, on the loop: empties the queues, and makes the plan the store's one checkpoint. */
bool reseed_install(struct store *store, const struct checkpoint *plan, struct error *err);
/* Finishes one that a crash cut short, if any. */
bool reseed_resume(struct store *store, struct error *err);
