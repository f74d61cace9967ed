/* node/pop/lane.h: an index of one group's flights in one queue, by offset and by the time when
 * they are visible again. It does no I/O. A zeroed lane is empty and ready. */
#pragma once

#include "common/buffer.h"
#include "common/table.h"

#define DUE_MAX 32

struct flight {
    int64_t pop_ms; /* Identifies the receipt handle in force. */
    int64_t visible_ms;
    int64_t first_pop_ms;
    int64_t deliveries;
    int64_t attempt; /* A hash of an ordered pop's attemptId, or 0. */
};

struct due_flights {
    uint64_t offsets[DUE_MAX]; /* The lowest that are visible again, in order. */
    size_t count;
    bool any_hidden;
    int64_t next_visible_ms; /* Of the hidden ones. INT64_MAX for none. */
};

enum lane_heap {
    HEAP_ALL,    /* By offset. */
    HEAP_DUE,    /* By offset. */
    HEAP_HIDDEN, /* By time. A flight is in this one or the one before. */
    HEAP_COUNT
};

struct lane {
    struct table by_offset;
    struct buffer heaps[HEAP_COUNT];
    int64_t newest_pop_ms;
};

void lane_put(struct lane *lane, uint64_t offset, const struct flight *flight);
void lane_remove(struct lane *lane, uint64_t offset);
void lane_clear(struct lane *lane);
static inline size_t lane_count(const struct lane *lane)
{
    return lane->by_offset.count;
}
/* The lane must not be empty. */
uint64_t lane_lowest(const struct lane *lane);
/* Those of this attempt, if it is not 0, count as visible. Where very many have become visible at
 * once, some count as hidden until a later call, and next_visible_ms is in the past. */
void lane_due(struct lane *lane, int64_t now_ms, int64_t attempt, struct due_flights *due);
