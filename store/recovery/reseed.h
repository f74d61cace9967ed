/* store/recovery/reseed.h: replacing a store's files with a snapshot. All of it waits for the disk.
 *
 * Crash: the snapshot is first saved as <root>/reseed. From then on the old store is gone, and
 *        recovery does the rest. */
#pragma once

#include "store/internal.h"

/* The snapshot as a checkpoint of an empty log that starts at first. It borrows from snapshot. */
bool reseed_plan(const struct store *store, uint64_t first, struct bytes snapshot,
                 struct checkpoint *plan, struct error *err);
/* For a worker: saves the plan, removes the log and the checkpoints, and writes the plan again as
 * the store's one checkpoint, with queues from queues_save_as_reseeded. */
bool reseed_replace_files(const char *root, struct commitlog *log, const struct checkpoint *plan,
                          struct bytes queues, struct error *err);
/* After that, on the loop: empties the queues, and removes the saved plan. */
bool reseed_install(struct store *store, const struct checkpoint *plan, struct error *err);
/* Finishes one that a crash cut short, if any. */
bool reseed_resume(struct store *store, struct error *err);
