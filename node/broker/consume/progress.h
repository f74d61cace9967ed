/* node/broker/consume/progress.h: serves consumers' commits and queries of their offsets, and keeps
 * a running consumer from undoing a reset. */
#pragma once

#include "node/broker/consume/clients.h"
#include "node/broker/consume/rewinds.h"

struct progress;

struct progress *progress_new(const struct journal *journal, const struct node_settings *settings,
                              const struct metadata *metadata, const struct clients *clients);
void progress_free(struct progress *progress);
struct rewinds *progress_rewinds(const struct progress *progress);

/* The operations broker_commit_offset and broker_query_offset. */
void progress_serve_commit(struct progress *progress, const struct caller *caller,
                           const struct offset_commit *commit, done_callback done, void *arg);
void progress_serve_query(struct progress *progress, struct position position, bool or_start,
                          offset_callback done, void *arg);

/* Refuses a position that has no offset yet, once there are maxConsumerOffsets. */
bool progress_check_room(const struct progress *progress, struct position position,
                         struct refusal *refusal);
/* A consumer's commit, on a master and with checked names. It is dropped while a reset waits. */
void progress_commit(struct progress *progress, struct position position, int64_t offset);
/* For the offset that a push consumer's pull carries. */
void progress_commit_if_safe(struct progress *progress, const struct caller *caller,
                             struct position position, int64_t offset);
/* Stages the offset, and a notice for the queue's next pull. */
void progress_reset(struct progress *progress, struct position position, int64_t offset);
bool progress_flush(struct progress *progress, struct refusal *refusal);
/* Whether a reset's notice is yet to be taken. */
bool progress_awaits_reset(const struct progress *progress, struct position position);
/* Takes the notice of an applied reset, and returns its offset, or NO_OFFSET. */
int64_t progress_take_reset(struct progress *progress, struct position position);
/* Set the walk's topic or group, and zero the rest. */
struct progress_sweep {
    struct position_walk walk;
    size_t maps_done;
};
/* Stages the removal of all that is kept by position, within the budget. True once none is left. */
bool progress_forget(struct progress *progress, struct progress_sweep *sweep, size_t *budget);
/* Another replicated map, with keys that begin with a position, for progress_forget and
 * progress_flush. */
void progress_add_replicated_map(struct progress *progress, struct replicated_map *map);
/* Where a group with no offset must start, whatever it asks for. NO_OFFSET leaves that to the
 * group. False for READ_COLD. */
bool progress_find_start(const struct progress *progress, struct position position, int64_t *start,
                         struct read_miss *miss);
/* Told after notices have been applied. */
void progress_watch_resets(struct progress *progress, callback applied, void *arg);
