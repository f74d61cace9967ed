/* node/broker/pop/inflight_queue.h: an index of one group's in-flight messages in one queue, by
 * offset and by the time when they are visible again. It does no I/O. A zeroed queue is empty and
 * ready. */
#pragma once

#include "common/buffer.h"
#include "common/table.h"

#define DUE_MAX 32

struct inflight_message {
    int64_t pop_ms; /* Identifies the receipt handle in force. */
    int64_t visible_ms;
    int64_t first_pop_ms;
    int64_t deliveries;
    int64_t attempt; /* A hash of an ordered pop's attemptId, or 0. */
};

struct due_inflight {
    uint64_t offsets[DUE_MAX]; /* The lowest that are visible again, in order. */
    size_t count;
    bool any_hidden;
    int64_t next_visible_ms; /* Of the hidden ones. INT64_MAX for none. */
};

enum inflight_queue_heap {
    HEAP_ALL,    /* By offset. */
    HEAP_DUE,    /* By offset. */
    HEAP_HIDDEN, /* By time. An in-flight message is in this one or the one before. */
    HEAP_COUNT
};

struct inflight_queue {
    struct table by_offset;
    struct buffer heaps[HEAP_COUNT];
    int64_t newest_pop_ms;
};

void inflight_queue_put(struct inflight_queue *inflight_queue, uint64_t offset,
                        const struct inflight_message *popped);
void inflight_queue_remove(struct inflight_queue *inflight_queue, uint64_t offset);
void inflight_queue_clear(struct inflight_queue *inflight_queue);
static inline size_t inflight_queue_count(const struct inflight_queue *inflight_queue)
{
    return inflight_queue->by_offset.count;
}
/* The queue must not be empty. */
uint64_t inflight_queue_lowest(const struct inflight_queue *inflight_queue);
/* Those of this attempt, if it is not 0, count as visible. Where very many have become visible at
 * once, some count as hidden until a later call, and next_visible_ms is in the past. */
void inflight_queue_due(struct inflight_queue *inflight_queue, int64_t now_ms, int64_t attempt,
                        struct due_inflight *due);
