/* node/broker/delay/timer/schedule.h: pending timers in order of due time, at about five bytes
 * each. It does no I/O. A zeroed schedule is empty and ready. */
#pragma once

#include "common/buffer.h"

/* Due times are cut to this range, which reaches past the year 30000. */
#define TIMER_MAX_DUE_MS (((int64_t)1 << 50) - 1)

/* Sorting the timers of one stretch of the queue takes the loop about a millisecond. */
#define STRETCH_TIMERS 8192

/* A timer is named by its offset in the timer queue, which also breaks ties. */
struct timer_key {
    int64_t due_ms;
    uint64_t queue_offset;
};

static inline bool key_is_before(struct timer_key a, struct timer_key b)
{
    return a.due_ms != b.due_ms ? a.due_ms < b.due_ms : a.queue_offset < b.queue_offset;
}

/* A binary heap of items of one size, each of which starts with its key. */
struct key_heap {
    struct buffer items;
    size_t count;
};
void key_heap_push(struct key_heap *heap, const void *item, size_t item_bytes);
void key_heap_pop(struct key_heap *heap, size_t item_bytes);
void key_heap_clear(struct key_heap *heap);
static inline void *key_heap_items(const struct key_heap *heap)
{
    return heap->items.data;
}

struct schedule {
    /* The newest timers, all from one stretch of the queue. */
    struct key_heap open;
    uint64_t open_base;
    /* Each earlier stretch is a sorted, packed run. */
    struct key_heap runs;
    uint64_t count;
};

/* Queue offsets must rise from call to call. */
void schedule_add(struct schedule *schedule, struct timer_key key);
/* The same for all the pending timers of the stretch at base, in order of their keys. */
void schedule_add_stretch(struct schedule *schedule, uint64_t base, const struct timer_key *keys,
                          size_t count);
/* False when it is empty. */
bool schedule_peek(const struct schedule *schedule, struct timer_key *key);
void schedule_pop(struct schedule *schedule);
/* No timer has a lower queue offset. UINT64_MAX when it is empty. */
uint64_t schedule_lowest_offset(const struct schedule *schedule);
/* Removes the timers with a lower queue offset. */
void schedule_drop_below(struct schedule *schedule, uint64_t queue_offset);
void schedule_clear(struct schedule *schedule);
