/* node/broker/consume/checked_readers.h: what each connection has done with each queue since the
 * last reuse of its offsets. It is kept in memory, and goes with the connection. */
#pragma once

#include "node/broker/consume/reuse.h"
#include "node/broker/session.h"

/* Pairs of a connection and a queue. Those past the limit are served only at a safe offset. */
#ifndef CHECKED_READERS_MAX
#define CHECKED_READERS_MAX (1 << 20)
#endif

/* The reuses that bear on one topic. */
struct doubt {
    uint64_t log_id;
    uint64_t topic_id;
    uint64_t recent_from; /* Or NO_REUSE. */
    bool may_linger; /* A replica that has not heard of one yet may still serve the old queue. */
};

/* What one connection has done with one queue since those reuses. */
struct checked_reader {
    struct doubt doubt; /* As of its last safe pull. */
    enum {
        READER_NEW,
        READER_STALE, /* It has committed an unsafe offset. */
        READER_SENT_BACK,
        READER_SAFE,
    } state;
    uint64_t next;      /* Where it last pulled, or was sent. */
    uint64_t served;    /* How far this node has taken it. */
    uint64_t stale_end; /* Where it was sent back from. */
    uint64_t sent_to;
    uint64_t from; /* The reuse that it was found stale by. */
    int repeats;   /* How often it has asked for stale_end again. */
    bool is_noted; /* The known readers have the last two. */
    /* The offset at which it was believed, until a heartbeat tells whose it is. */
    uint64_t unproven;
    uint64_t unproven_next; /* Where it went on from then. */
    /* It was believed as an application that chooses its own offset. Should its heartbeat show
     * that a library has kept the offset, it goes back to here. */
    bool is_on_trust;
    uint64_t trusted_from;
};

/* Empty when zeroed. */
struct checked_readers {
    struct table sessions; /* Each to a table from position to reader. */
    size_t count;
};

struct doubt doubt_about(const struct reuses *reuses, struct bytes topic);
static inline bool doubt_exists(struct doubt doubt)
{
    return doubt.log_id || doubt.topic_id;
}
/* A reader may have read in a stale replica after its last pull here, however long ago that was. */
struct doubt doubt_for(const struct checked_reader *reader, struct doubt doubt);

/* NULL if there is none. What it knew before a newer reuse is forgotten. */
struct checked_reader *checked_readers_find(const struct checked_readers *all,
                                            struct client_session *session,
                                            struct position position, struct doubt doubt);
/* NULL past the limit, and for a session that has gone. */
struct checked_reader *checked_readers_need(struct checked_readers *all,
                                            struct client_session *session,
                                            struct position position, struct doubt doubt);
void checked_readers_drop_session(struct checked_readers *all, struct client_session *session);
void checked_readers_clear(struct checked_readers *all);
