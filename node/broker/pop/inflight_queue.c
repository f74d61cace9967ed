#include "node/broker/pop/inflight_queue.h"

#include "common/clock.h"
#include "common/memory.h"

#define REVEALED_A_CALL 4096

struct indexed {
    uint64_t offset;
    int64_t pop_ms;
    int64_t visible_ms;
    int64_t attempt;
    uint32_t places[HEAP_COUNT];
    enum inflight_queue_heap state;
};

static struct bytes key_of(const uint64_t *offset)
{
    return (struct bytes){(const uint8_t *)offset, sizeof *offset};
}

static struct indexed **items(const struct inflight_queue *inflight_queue,
                              enum inflight_queue_heap heap)
{
    return (struct indexed **)inflight_queue->heaps[heap].data;
}

static size_t size_of(const struct inflight_queue *inflight_queue, enum inflight_queue_heap heap)
{
    return inflight_queue->heaps[heap].size / sizeof(struct indexed *);
}

static struct indexed *first(const struct inflight_queue *inflight_queue,
                             enum inflight_queue_heap heap)
{
    return size_of(inflight_queue, heap) ? items(inflight_queue, heap)[0] : NULL;
}

static bool is_before(enum inflight_queue_heap heap, const struct indexed *a,
                      const struct indexed *b)
{
    if (heap == HEAP_HIDDEN && a->visible_ms != b->visible_ms)
        return a->visible_ms < b->visible_ms;
    return a->offset < b->offset;
}

static void place(struct inflight_queue *inflight_queue, enum inflight_queue_heap heap,
                  struct indexed *item, size_t at)
{
    items(inflight_queue, heap)[at] = item;
    item->places[heap] = (uint32_t)at;
}

/* Fills the hole at this place with the item, which moves up or down to where it belongs. */
static void settle(struct inflight_queue *inflight_queue, enum inflight_queue_heap heap,
                   struct indexed *item, size_t at)
{
    struct indexed **all = items(inflight_queue, heap);
    size_t size = size_of(inflight_queue, heap);
    for (; at > 0 && is_before(heap, item, all[(at - 1) / 2]); at = (at - 1) / 2)
        place(inflight_queue, heap, all[(at - 1) / 2], at);
    for (size_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && is_before(heap, all[child + 1], all[child]);
        if (!is_before(heap, all[child], item))
            break;
        place(inflight_queue, heap, all[child], at);
    }
    place(inflight_queue, heap, item, at);
}

static void enter(struct inflight_queue *inflight_queue, enum inflight_queue_heap heap,
                  struct indexed *item)
{
    buffer_reserve(&inflight_queue->heaps[heap], sizeof(struct indexed *));
    inflight_queue->heaps[heap].size += sizeof(struct indexed *);
    settle(inflight_queue, heap, item, size_of(inflight_queue, heap) - 1);
}

static void leave(struct inflight_queue *inflight_queue, enum inflight_queue_heap heap,
                  const struct indexed *item)
{
    struct indexed *last = items(inflight_queue, heap)[size_of(inflight_queue, heap) - 1];
    inflight_queue->heaps[heap].size -= sizeof(struct indexed *);
    if (last != item)
        settle(inflight_queue, heap, last, item->places[heap]);
}

static void move(struct inflight_queue *inflight_queue, struct indexed *item,
                 enum inflight_queue_heap state)
{
    leave(inflight_queue, item->state, item);
    item->state = state;
    enter(inflight_queue, state, item);
}

void inflight_queue_put(struct inflight_queue *inflight_queue, uint64_t offset,
                        const struct inflight_message *popped)
{
    struct indexed *item = table_get(&inflight_queue->by_offset, key_of(&offset));
    if (item) {
        leave(inflight_queue, item->state, item);
    } else {
        item = NEW(struct indexed);
        item->offset = offset;
        table_put(&inflight_queue->by_offset, key_of(&offset), item);
        enter(inflight_queue, HEAP_ALL, item);
    }
    item->pop_ms = popped->pop_ms;
    item->visible_ms = popped->visible_ms;
    item->attempt = popped->attempt;
    item->state = HEAP_HIDDEN;
    enter(inflight_queue, HEAP_HIDDEN, item);
    inflight_queue->newest_pop_ms = MAX_OF(inflight_queue->newest_pop_ms, popped->pop_ms);
}

void inflight_queue_remove(struct inflight_queue *inflight_queue, uint64_t offset)
{
    struct indexed *item = table_remove(&inflight_queue->by_offset, key_of(&offset));
    if (!item)
        return;
    leave(inflight_queue, HEAP_ALL, item);
    leave(inflight_queue, item->state, item);
    free(item);
}

void inflight_queue_clear(struct inflight_queue *inflight_queue)
{
    table_clear(&inflight_queue->by_offset, free);
    for (size_t i = 0; i < HEAP_COUNT; i++)
        buffer_free(&inflight_queue->heaps[i]);
    *inflight_queue = (struct inflight_queue){0};
}

uint64_t inflight_queue_lowest(const struct inflight_queue *inflight_queue)
{
    return items(inflight_queue, HEAP_ALL)[0]->offset;
}

/* An in-flight message from the future was popped under a wrong clock. Its invisible time counts
 * from now, unless it has been set since, by a clock that was right again. */
static void correct_times(struct inflight_queue *inflight_queue, int64_t now_ms)
{
    TABLE_FOREACH (at, &inflight_queue->by_offset) {
        struct indexed *item = at.value;
        if (item->pop_ms - now_ms <= CLOCK_TOLERANCE_MS || item->visible_ms < item->pop_ms)
            continue;
        item->visible_ms -= item->pop_ms - now_ms;
        item->pop_ms = now_ms;
        move(inflight_queue, item, HEAP_HIDDEN);
    }
    inflight_queue->newest_pop_ms = now_ms;
}

static void keep_lowest(struct due_inflight *due, uint64_t offset)
{
    if (due->count == DUE_MAX && offset > due->offsets[DUE_MAX - 1])
        return;
    size_t at = due->count < DUE_MAX ? due->count++ : DUE_MAX - 1;
    for (; at > 0 && due->offsets[at - 1] > offset; at--)
        due->offsets[at] = due->offsets[at - 1];
    due->offsets[at] = offset;
}

static void list_due(struct inflight_queue *inflight_queue, struct due_inflight *due)
{
    struct indexed *taken[DUE_MAX];
    size_t count = 0;
    for (struct indexed *item; count < DUE_MAX && (item = first(inflight_queue, HEAP_DUE));
         count++) {
        leave(inflight_queue, HEAP_DUE, item);
        taken[count] = item;
        due->offsets[count] = item->offset;
    }
    due->count = count;
    for (size_t i = 0; i < count; i++)
        enter(inflight_queue, HEAP_DUE, taken[i]);
}

void inflight_queue_due(struct inflight_queue *inflight_queue, int64_t now_ms, int64_t attempt,
                        struct due_inflight *due)
{
    *due = (struct due_inflight){.next_visible_ms = INT64_MAX};
    if (inflight_queue->newest_pop_ms - now_ms > CLOCK_TOLERANCE_MS)
        correct_times(inflight_queue, now_ms);
    for (int i = 0; i < REVEALED_A_CALL; i++) {
        struct indexed *item = first(inflight_queue, HEAP_HIDDEN);
        if (!item || item->visible_ms > now_ms)
            break;
        move(inflight_queue, item, HEAP_DUE);
    }
    list_due(inflight_queue, due);

    /* An attempt holds at most DUE_MAX, so one more than that shows whether others are hidden. */
    size_t hidden = MIN_OF(size_of(inflight_queue, HEAP_HIDDEN), DUE_MAX + 1);
    for (size_t i = 0; i < hidden; i++) {
        const struct indexed *item = items(inflight_queue, HEAP_HIDDEN)[i];
        if (attempt && item->attempt == attempt) {
            keep_lowest(due, item->offset);
        } else {
            due->any_hidden = true;
            due->next_visible_ms = MIN_OF(due->next_visible_ms, item->visible_ms);
        }
    }
}
