/* store/archive/lifecycle.h: the archive, for the store to own and for its retention to ask. */
#pragma once

#include "store/internal.h"
#include "store/log/reclaimer.h"

/* Once the store has its queues. Touches no file. */
void archive_new(struct store *store);
/* After recovery. wake has retention look again, and the reclaimer lasts until archive_stop. */
void archive_start(struct store *store, struct reclaimer *reclaimer,
                   void (*wake)(struct store *store));
/* Ends the work under way, and runs the callbacks of pending reads. */
void archive_stop(struct store *store);
void archive_free(struct store *store);

/* Whether the group may give up its log before end, where no record is newer than newest_ms. If
 * not, the archive starts on what it lacks, and has retention look again. */
bool archive_lets_release(struct store *store, uint64_t end, int64_t newest_ms);
/* The same for this node's deleting it: it has its copies, and a crash cannot lose the manifests.
 */
bool archive_lets_delete(struct store *store, uint64_t end);
/* Whether a segment or an object cannot go until this node has written an object or a checkpoint.
 */
bool archive_needs_room(const struct store *store);
/* Where checkpoints are slow, one for each segment would not keep up with the log. So while a
 * folder waits for one, retention names the expired segments that come next. */
bool archive_waits_for_checkpoint(const struct store *store);
void archive_work_ahead(struct store *store, uint64_t end, int64_t newest_ms);
/* Whether a shared backend has all of the retained log before end. */
bool archive_has_everything(const struct store *store, uint64_t end);

/* Before a reseed gives up a history of its own: moves the objects that the snapshot's parts do not
 * name to the quarantine folder. Waits for the disk. */
bool archive_quarantine(const char *root, struct bytes parts, struct error *err);
