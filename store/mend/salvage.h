/* store/mend/salvage.h: a store that is too damaged to open, held just so that its log can be
 * mended. Nothing is recovered, applied or appended. Open and finish wait for the disk.
 *
 * Crash: a salvage that was cut short begins again at the next start. */
#pragma once

#include "store/mend/mender.h"

struct salvage;

/* Locks the store, makes its segment files whole, and tells the mender of the damage that stands in
 * the way of recovery. NULL also for a store that Apache's broker ran last, which is not changed.
 */
struct salvage *salvage_open(struct loop *loop, const struct store_settings *settings,
                             struct error *err);
struct mender *salvage_mender(const struct salvage *salvage);
const char *salvage_root(const struct salvage *salvage);
/* The log may have gone on past what is left of it, and past what any repair will bring back. */
bool salvage_doubts_tail(const struct salvage *salvage);
/* Once the mender is at rest. With has_replicas, synced bytes that are gone from the log's very end
 * are left to replication. *has_changed says whether opening the store is worth another try. */
bool salvage_finish(struct salvage *salvage, bool has_replicas, bool *has_changed,
                    struct error *err);
void salvage_free(struct salvage *salvage);
