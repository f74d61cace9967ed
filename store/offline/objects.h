/* store/offline/objects.h: the objects that a store's archive folder must have, which are those of
 * a checkpoint's catalog whose stretch has left the log. All of it waits for the disk. */
#pragma once

#include "store/checkpoint/files.h"
#include "store/offline/inspect.h"

/* Tells the inspection of each that is damaged or missing. */
bool inspect_objects(const struct stopped_store *store, struct inspection *inspection,
                     uint64_t *good, struct error *err);
/* Copies them durably to another store's folder, and checks every byte of each copy. One that the
 * node has let expire meanwhile is left out. */
bool copy_objects(const struct stopped_store *store, const struct loaded_checkpoint *checkpoint,
                  const char *target_root, uint64_t *copied, struct error *err);
/* Counts those that are in a bucket in place of the folder. */
bool count_shared_objects(const struct stopped_store *store,
                          const struct loaded_checkpoint *checkpoint, uint64_t *count,
                          struct error *err);
/* Counts those of an older checkpoint that a newer one has no more. */
bool count_objects_gone(const struct loaded_checkpoint *older,
                        const struct loaded_checkpoint *newer, uint64_t *gone, struct error *err);
