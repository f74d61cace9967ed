#include "store/queue/upcoming.h"

#include "store/queue/state.h"

#define TAIL_AHEAD 2
#define QUEUE_AHEAD 4

void upcoming_add(struct upcoming *upcoming, uint64_t log_offset, struct queue *queue)
{
    if (upcoming->end - upcoming->first == UPCOMING_MAX)
        return;
    size_t slot = upcoming->end++ % UPCOMING_MAX;
    upcoming->ring[slot].log_offset = log_offset;
    upcoming->ring[slot].queue = queue;
}

/* First the queue, and once that has come, its tail. */
static void prefetch(const struct upcoming *upcoming)
{
    if (upcoming->end - upcoming->first <= QUEUE_AHEAD)
        return;
    const struct queue *far = upcoming->ring[(upcoming->first + QUEUE_AHEAD) % UPCOMING_MAX].queue;
    const struct queue *near = upcoming->ring[(upcoming->first + TAIL_AHEAD) % UPCOMING_MAX].queue;
    __builtin_prefetch(&far->extent, 1);
    __builtin_prefetch(&far->written, 1);
    __builtin_prefetch(&far->watchers);
    if (near->tail)
        __builtin_prefetch(near->tail + (near->extent.next - near->tail_first) * ENTRY_BYTES, 1);
}

struct queue *upcoming_take(struct upcoming *upcoming, uint64_t log_offset)
{
    prefetch(upcoming);
    while (upcoming->first != upcoming->end) {
        size_t slot = upcoming->first % UPCOMING_MAX;
        if (upcoming->ring[slot].log_offset > log_offset)
            break;
        upcoming->first++;
        if (upcoming->ring[slot].log_offset == log_offset)
            return upcoming->ring[slot].queue;
    }
    return NULL;
}

void upcoming_clear(struct upcoming *upcoming)
{
    upcoming->first = upcoming->end;
}
