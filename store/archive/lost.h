/* store/archive/lost.h: only checkpoints hold the catalog of what has left the log. A node that
 * started without them would hide that history, so it starts only if an operator says so. */
#pragma once

#include "store/folder.h"

/* Takes where the newest checkpoint and the log begin. Fails, with the cures, if a start would hide
 * archived messages. Waits for the disk. */
bool archive_check_catalog(const struct store_folder *folder, uint64_t checkpointed,
                           uint64_t log_first, bool has_bucket, struct error *err);
/* Once a checkpoint is durable again, so that the operator's word does not cover the next loss. */
bool archive_forget_consent(const struct store_folder *folder, struct error *err);
