/* store/recovery/restore.h: takes queues and parts to a checkpoint, and on from there through the
 * log. All of it waits for the disk. */
#pragma once

#include "store/internal.h"

/* The state before any record. */
struct checkpoint checkpoint_of_empty_log(void);
/* Replaces queues and parts with the checkpoint's, and sets the applied end. With adopt_files the
 * queues' next offsets come from their files instead. What the files lack is rebuilt from the log,
 * which the parts do not see again. */
bool restore_checkpoint(struct store *store, const struct checkpoint *checkpoint, bool adopt_files,
                        struct error *err);
/* Lets the records from the applied end to the appended end enter again, and applies those below
 * apply_end. They must have been checked. */
bool restore_tail(struct store *store, uint64_t apply_end, struct error *err);
