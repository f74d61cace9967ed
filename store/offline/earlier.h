/* store/offline/earlier.h: a copy of a store as it was at an earlier time. All of it waits for the
 * disk. */
#pragma once

#include "store/checkpoint/files.h"
#include "store/offline/inspect.h"

/* Finds the last checkpoint from before that time, and moves *end back to the first record after
 * it. The log must be good up to *end. The caller frees the checkpoint's bytes. */
bool earlier_find(const struct stopped_store *store, const struct loaded_checkpoint *newest,
                  int64_t until_ms, struct loaded_checkpoint *checkpoint, uint64_t *end,
                  struct error *err);
/* What has left the log since that time is in the archive, by manifests that lie past the copy's
 * end. This appends them to the copy's log, durably, as records stored at store_ms, and moves *end
 * on. */
bool earlier_add_manifests(const struct stopped_store *store, uint64_t store_end,
                           const char *target_commitlog, int64_t store_ms, uint64_t *end,
                           struct error *err);
