/* store/queue/history.h: what the archive holds of a queue. It derives from the archive's records
 * alone, so it outlives a rebuild of the queue and a reseed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct queue_history {
    uint64_t min;
    uint64_t end;
    /* The log offset where it began. Earlier records are of a topic that was deleted, or expired.
     */
    uint64_t log_from;
    uint64_t bytes;
    int64_t oldest_ms; /* The message at min is no older. */
    int64_t newest_ms;
};

/* Takes NULL. */
static inline bool history_has_messages(const struct queue_history *history)
{
    return history && history->min < history->end;
}

/* Of a part of it, by its messages' average size. */
static inline uint64_t history_bytes(const struct queue_history *history, uint64_t first,
                                     uint64_t end)
{
    double share = (double)(end - first) / (double)(history->end - history->min);
    return (uint64_t)((double)history->bytes * share);
}
