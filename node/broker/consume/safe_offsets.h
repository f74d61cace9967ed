/* node/broker/consume/safe_offsets.h: finds the reuses that the holder of an offset may have
 * missed, by what the group remembers of it.
 *
 * An offset is safe up to the queue's first reused one, or up to the group's committed offset,
 * which lies in the same log. */
#pragma once

#include "node/broker/consume/known_readers.h"

struct rewind_sources {
    const struct journal *journal;
    const struct offsets *offsets;
    const struct clients *clients;
    const struct reuses *reuses;
    struct known_readers *readers;
};

static inline struct queue *queue_at(const struct journal *journal, struct position position)
{
    return store_find_queue(journal->store, position.topic, position.queue_id);
}

enum offset_verdict {
    OFFSET_GOOD,
    OFFSET_STALE,
    OFFSET_COLD, /* Load what it missed, and ask again. */
    /* These are for pulls only. */
    OFFSET_FOR_MASTER, /* Only the master can serve it safely. */
    OFFSET_UNHEARD,    /* Only its heartbeat can tell. */
    OFFSET_NO_ROOM,    /* It is stale, and sending it back could not be remembered. */
};

/* Checks it against the reuse *from, and lowers that to any earlier one that its holder missed. For
 * OFFSET_STALE, *safe is the highest safe offset. */
enum offset_verdict check_held_offset(const struct rewind_sources *uses, struct reader_name name,
                                      bool is_push, uint64_t offset, uint64_t *from, uint64_t *safe,
                                      struct read_miss *miss);
/* Any start may have been a restore, which took all that was known of a consumer. So this checks
 * one that is unknown against every start. */
enum offset_verdict check_strangers_offset(const struct rewind_sources *uses,
                                           struct reader_name name, uint64_t offset, uint64_t *safe,
                                           struct read_miss *miss);
bool strangers_are_doubted(const struct rewind_sources *uses, struct bytes topic);
