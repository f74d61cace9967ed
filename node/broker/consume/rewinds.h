/* node/broker/consume/rewinds.h: sends a consumer back when its offset may date from before a
 * reuse.
 *
 * An offset is safe up to the queue's first reused one, or up to the group's committed offset,
 * which lies in the same log. A connection that asks for more is sent back there, unless it got its
 * offset from this node. Once it has pulled from a safe offset it may seek wherever it likes.
 *
 * Every connection is checked against a recent reuse. An older one counts for a consumer that may
 * have missed it, as known_readers.h and the committed offset tell. */
#pragma once

#include "node/broker/broker.h"
#include "node/broker/consume/known_readers.h"

/* Pairs of a connection and a queue. Those past the limit are served only at a safe offset. */
#ifndef REWINDS_MAX_READERS
#define REWINDS_MAX_READERS (1 << 20)
#endif

struct rewinds;

struct rewind_sources {
    const struct journal *journal;
    const struct offsets *offsets;
    const struct clients *clients;
    const struct reuses *reuses;
    struct known_readers *readers;
};

struct rewinds *rewinds_new(const struct rewind_sources *sources);
void rewinds_free(struct rewinds *rewinds);
void rewinds_drop_session(struct rewinds *rewinds, struct client_session *session);

enum offset_verdict {
    OFFSET_GOOD,
    OFFSET_STALE,
    OFFSET_COLD, /* Load what it missed, and ask again. */
    /* These two are for pulls only. */
    OFFSET_FOR_MASTER, /* Only the master can serve it safely. */
    OFFSET_NO_ROOM,    /* It is stale, and sending it back could not be remembered. */
};

struct pull_offsets {
    uint64_t next;
    int64_t consumed; /* A clustering push consumer's own offset, or 0. */
    bool waits;
    bool has_filter; /* Only push consumers leave it to their heartbeats. */
};
/* For OFFSET_STALE, *restart is where the consumer must go on. */
enum offset_verdict rewinds_check_pull(struct rewinds *rewinds, struct client_session *session,
                                       struct position position, struct pull_offsets offsets,
                                       uint64_t *restart, struct read_miss *miss);
/* is_push is false where the group is known to pull by itself, and may commit what it likes. */
enum offset_verdict rewinds_check_commit(struct rewinds *rewinds, const struct caller *caller,
                                         const struct offset_commit *commit, bool is_push,
                                         struct read_miss *miss);
/* On a master that tells a group that it has no offset. Whichever it then takes is a fresh one. */
void rewinds_note_new_group(struct rewinds *rewinds, struct position position);
void rewinds_note_served(struct rewinds *rewinds, struct client_session *session,
                         struct position position, uint64_t next);
/* The caller is being told this offset of the queue, which is its first if is_start. */
void rewinds_note_answer(struct rewinds *rewinds, const struct caller *caller,
                         struct topic_queue queue, uint64_t offset, bool is_start);
/* While true, a slave may still hold what the offsets meant before. */
bool rewinds_are_recent(const struct rewinds *rewinds, struct bytes topic);
