/* store/repair/damaged_store.h: a store that is too damaged to open, held just so that its log can
 * be repaired. Nothing is recovered, applied or appended. Open and finish wait for the disk.
 *
 * Crash: a repair that was cut short begins again at the next start. */
#pragma once

#include "store/repair/repairer.h"

struct damaged_store;

/* Locks the store, makes its segment files whole, and tells the repairer of the damage that stands
 * in the way of recovery. NULL also for a store that Apache's broker ran last, which is not
 * changed.
 */
struct damaged_store *damaged_store_open(struct loop *loop, const struct store_settings *settings,
                                         struct error *err);
struct repairer *damaged_store_repairer(const struct damaged_store *damaged_store);
const char *damaged_store_root(const struct damaged_store *damaged_store);
/* The log may have gone on past what is left of it, and past what any repair will bring back. */
bool damaged_store_doubts_tail(const struct damaged_store *damaged_store);
/* Once the repairer is at rest. With has_replicas, synced bytes that are gone from the log's very
 * end are left to replication. *has_changed says whether opening the store is worth another try. */
bool damaged_store_finish(struct damaged_store *damaged_store, bool has_replicas, bool *has_changed,
                          struct error *err);
void damaged_store_free(struct damaged_store *damaged_store);
