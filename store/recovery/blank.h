/* store/recovery/blank.h: a snapshot for store_reseed that knows only where each queue stands, for
 * copying a log whose broker has no snapshot to give. The loop's thread only. */
#pragma once

#include "store/store.h"

struct blank_snapshot;

struct blank_snapshot *blank_snapshot_new(struct store *store);
/* Leaves out a queue that has never had a message, or could not exist. */
void blank_snapshot_add(struct blank_snapshot *snapshot, struct bytes topic, int64_t queue_id,
                        int64_t next_offset);
void blank_snapshot_encode(struct blank_snapshot *snapshot, uint64_t log_first, struct buffer *out);
void blank_snapshot_free(struct blank_snapshot *snapshot);
