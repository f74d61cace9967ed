/* store/checkpoint/checkpointer.h: takes checkpoints, and exports config/ with each.
 *
 * Crash: a checkpoint reaches the disk only after the log and the queue entries that it covers. */
#pragma once

#include "store/internal.h"

void checkpointer_new(struct store *store);
void checkpointer_free(struct store *store);
/* After recovery or a cut, with the applied end of the newest checkpoint on disk. */
void checkpointer_start(struct store *store, uint64_t durable_end);
uint64_t checkpointer_durable_end(const struct store *store);
/* Runs idle, at once if no checkpoint is under way and otherwise when it ends. */
void checkpointer_when_idle(struct store *store, callback idle);
/* Waits for the disk. The log must be synced, and no checkpoint under way. */
bool checkpoint_now(struct store *store, struct error *err);
struct checkpoint_place checkpoint_place_now(const struct store *store);
