#include "node/pop/lane.h"

#include "common/clock.h"
#include "common/memory.h"

#define REVEALED_A_CALL 4096

struct indexed {
    uint64_t offset;
    int64_t pop_ms;
    int64_t visible_ms;
    int64_t attempt;
    uint32_t places[HEAP_COUNT];
    enum lane_heap state;
};

static struct bytes key_of(const uint64_t *offset)
{
    return (struct bytes){(const uint8_t *)offset, sizeof *offset};
}

static struct indexed **items(const struct lane *lane, enum lane_heap heap)
{
    return (struct indexed **)lane->heaps[heap].data;
}

static size_t size_of(const struct lane *lane, enum lane_heap heap)
{
    return lane->heaps[heap].size / sizeof(struct indexed *);
}

static struct indexed *first(const struct lane *lane, enum lane_heap heap)
{
    return size_of(lane, heap) ? items(lane, heap)[0] : NULL;
}

static bool is_before(enum lane_heap heap, const struct indexed *a, const struct indexed *b)
{
    if (heap == HEAP_HIDDEN && a->visible_ms != b->visible_ms)
        return a->visible_ms < b->visible_ms;
    return a->offset < b->offset;
}

static void place(struct lane *lane, enum lane_heap heap, struct indexed *item, size_t at)
{
    items(lane, heap)[at] = item;
    item->places[heap] = (uint32_t)at;
}

/* Fills the hole at this place with the item, which moves up or down to where it belongs. */
static void settle(struct lane *lane, enum lane_heap heap, struct indexed *item, size_t at)
{
    struct indexed **all = items(lane, heap);
    size_t size = size_of(lane, heap);
    for (; at > 0 && is_before(heap, item, all[(at - 1) / 2]); at = (at - 1) / 2)
        place(lane, heap, all[(at - 1) / 2], at);
    for (size_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && is_before(heap, all[child + 1], all[child]);
        if (!is_before(heap, all[child], item))
            break;
        place(lane, heap, all[child], at);
    }
    place(lane, heap, item, at);
}

static void enter(struct lane *lane, enum lane_heap heap, struct indexed *item)
{
    buffer_reserve(&lane->heaps[heap], sizeof(struct indexed *));
    lane->heaps[heap].size += sizeof(struct indexed *);
    settle(lane, heap, item, size_of(lane, heap) - 1);
}

static void leave(struct lane *lane, enum lane_heap heap, const struct indexed *item)
{
    struct indexed *last = items(lane, heap)[size_of(lane, heap) - 1];
    lane->heaps[heap].size -= sizeof(struct indexed *);
    if (last != item)
        settle(lane, heap, last, item->places[heap]);
}

static void move(struct lane *lane, struct indexed *item, enum lane_heap state)
{
    leave(lane, item->state, item);
    item->state = state;
    enter(lane, state, item);
}

void lane_put(struct lane *lane, uint64_t offset, const struct flight *flight)
{
    struct indexed *item = table_get(&lane->by_offset, key_of(&offset));
    if (item) {
        leave(lane, item->state, item);
    } else {
        item = NEW(struct indexed);
        item->offset = offset;
        table_put(&lane->by_offset, key_of(&offset), item);
        enter(lane, HEAP_ALL, item);
    }
    item->pop_ms = flight->pop_ms;
    item->visible_ms = flight->visible_ms;
    item->attempt = flight->attempt;
    item->state = HEAP_HIDDEN;
    enter(lane, HEAP_HIDDEN, item);
    lane->newest_pop_ms = MAX_OF(lane->newest_pop_ms, flight->pop_ms);
}

void lane_remove(struct lane *lane, uint64_t offset)
{
    struct indexed *item = table_remove(&lane->by_offset, key_of(&offset));
    if (!item)
        return;
    leave(lane, HEAP_ALL, item);
    leave(lane, item->state, item);
    free(item);
}

void lane_clear(struct lane *lane)
{
    table_clear(&lane->by_offset, free);
    for (size_t i = 0; i < HEAP_COUNT; i++)
        buffer_free(&lane->heaps[i]);
    *lane = (struct lane){0};
}

uint64_t lane_lowest(const struct lane *lane)
{
    return items(lane, HEAP_ALL)[0]->offset;
}

/* A flight from the future was popped under a wrong clock. Its invisible time counts from now,
 * unless it has been set since, by a clock that was right again. */
static void correct_times(struct lane *lane, int64_t now_ms)
{
    TABLE_FOREACH (at, &lane->by_offset) {
        struct indexed *item = at.value;
        if (item->pop_ms - now_ms <= CLOCK_TOLERANCE_MS || item->visible_ms < item->pop_ms)
            continue;
        item->visible_ms -= item->pop_ms - now_ms;
        item->pop_ms = now_ms;
        move(lane, item, HEAP_HIDDEN);
    }
    lane->newest_pop_ms = now_ms;
}

static void keep_lowest(struct due_flights *due, uint64_t offset)
{
    if (due->count == DUE_MAX && offset > due->offsets[DUE_MAX - 1])
        return;
    size_t at = due->count < DUE_MAX ? due->count++ : DUE_MAX - 1;
    for (; at > 0 && due->offsets[at - 1] > offset; at--)
        due->offsets[at] = due->offsets[at - 1];
    due->offsets[at] = offset;
}

static void list_due(struct lane *lane, struct due_flights *due)
{
    struct indexed *taken[DUE_MAX];
    size_t count = 0;
    for (struct indexed *item; count < DUE_MAX && (item = first(lane, HEAP_DUE)); count++) {
        leave(lane, HEAP_DUE, item);
        taken[count] = item;
        due->offsets[count] = item->offset;
    }
    due->count = count;
    for (size_t i = 0; i < count; i++)
        enter(lane, HEAP_DUE, taken[i]);
}

void lane_due(struct lane *lane, int64_t now_ms, int64_t attempt, struct due_flights *due)
{
    *due = (struct due_flights){.next_visible_ms = INT64_MAX};
    if (lane->newest_pop_ms - now_ms > CLOCK_TOLERANCE_MS)
        correct_times(lane, now_ms);
    for (int i = 0; i < REVEALED_A_CALL; i++) {
        struct indexed *item = first(lane, HEAP_HIDDEN);
        if (!item || item->visible_ms > now_ms)
            break;
        move(lane, item, HEAP_DUE);
    }
    list_due(lane, due);

    /* An attempt holds at most DUE_MAX, so one more than that shows whether others are hidden. */
    size_t hidden = MIN_OF(size_of(lane, HEAP_HIDDEN), DUE_MAX + 1);
    for (size_t i = 0; i < hidden; i++) {
        const struct indexed *item = items(lane, HEAP_HIDDEN)[i];
        if (attempt && item->attempt == attempt) {
            keep_lowest(due, item->offset);
        } else {
            due->any_hidden = true;
            due->next_visible_ms = MIN_OF(due->next_visible_ms, item->visible_ms);
        }
    }
}
