/* node/consume/progress.h: serves consumers' commits and queries of their offsets, and keeps a
 * running consumer from undoing a reset. */
#pragma once

#include "node/metadata/metadata.h"

struct progress;

struct progress *progress_new(const struct metadata *metadata, struct server *server);
void progress_free(struct progress *progress);

/* A consumer's commit, on a master and with checked names. It is dropped while a reset waits. */
void progress_commit(struct progress *progress, struct position position, int64_t offset);
/* Stages the offset, and a notice for the queue's next pull. */
void progress_reset(struct progress *progress, struct position position, int64_t offset);
bool progress_flush(struct progress *progress, struct refusal *refusal);
/* Takes the notice of an applied reset, and returns its offset, or NO_OFFSET. */
int64_t progress_take_reset(struct progress *progress, struct position position);
/* Stages the removal of offsets and notices, as forget_positions does. */
void progress_forget(struct progress *progress, struct bytes topic, struct bytes group);
/* One watcher, told after notices have been applied. */
void progress_watch_resets(struct progress *progress, callback applied, void *arg);
