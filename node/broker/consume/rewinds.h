/* node/broker/consume/rewinds.h: sends a consumer back when its offset may date from before a
 * reuse.
 *
 * A connection that asks for more than is safe is sent back, unless it got its offset from this
 * node. Once it has pulled from a safe offset it may seek wherever it likes. Every connection is
 * checked against a recent reuse, and against an older one as safe_offsets.h says. */
#pragma once

#include "node/broker/broker.h"
#include "node/broker/consume/checked_readers.h"
#include "node/broker/consume/safe_offsets.h"

struct rewinds;

struct rewinds *rewinds_new(const struct rewind_sources *sources);
void rewinds_free(struct rewinds *rewinds);
void rewinds_drop_session(struct rewinds *rewinds, struct client_session *session);

struct pull_offsets {
    uint64_t next;
    int64_t consumed; /* A clustering push consumer's own offset, or 0. */
    bool waits;
    bool has_filter; /* Only push consumers leave it to their heartbeats. */
    bool is_managed;
    bool hides_maker;
};
/* For OFFSET_STALE, *restart is where the consumer must go on. */
enum offset_verdict rewinds_check_pull(struct rewinds *rewinds, struct client_session *session,
                                       struct position position, struct pull_offsets offsets,
                                       uint64_t *restart, struct read_miss *miss);
/* is_push is false where the group is known to pull by itself. For OFFSET_STALE, *safe is an offset
 * that hides nothing from the group. */
enum offset_verdict rewinds_check_commit(struct rewinds *rewinds, const struct caller *caller,
                                         const struct offset_commit *commit, bool is_push,
                                         uint64_t *safe, struct read_miss *miss);
/* On a master that tells a group that it has no offset. Whichever it then takes is a fresh one. */
void rewinds_note_new_group(struct rewinds *rewinds, struct position position);
void rewinds_note_served(struct rewinds *rewinds, struct client_session *session,
                         struct position position, uint64_t next);
/* The caller is being told this offset of the queue, which is its first if is_start. */
void rewinds_note_answer(struct rewinds *rewinds, const struct caller *caller,
                         struct topic_queue queue, uint64_t offset, bool is_start);
/* While true, a slave may still hold what the offsets meant before. */
bool rewinds_are_recent(const struct rewinds *rewinds, struct bytes topic);
