#include "node/broker/delay/timer/schedule.h"

#include "common/error.h"
#include "common/memory.h"

static inline struct timer_key key_at(const struct key_heap *heap, size_t index, size_t item_bytes)
{
    struct timer_key key;
    memcpy(&key, heap->items.data + index * item_bytes, sizeof key);
    return key;
}

void key_heap_push(struct key_heap *heap, const void *item, size_t item_bytes)
{
    struct timer_key key;
    memcpy(&key, item, sizeof key);
    buffer_reserve(&heap->items, item_bytes);
    uint8_t *items = heap->items.data;
    size_t at = heap->count++;
    for (; at > 0 && key_is_before(key, key_at(heap, (at - 1) / 2, item_bytes)); at = (at - 1) / 2)
        memcpy(items + at * item_bytes, items + (at - 1) / 2 * item_bytes, item_bytes);
    memcpy(items + at * item_bytes, item, item_bytes);
    heap->items.size += item_bytes;
}

void key_heap_pop(struct key_heap *heap, size_t item_bytes)
{
    INVARIANT(heap->count > 0);
    uint8_t *items = heap->items.data;
    size_t last = --heap->count, at = 0;
    struct timer_key key = key_at(heap, last, item_bytes);
    for (size_t child = 1; child < last; at = child, child = 2 * at + 1) {
        if (child + 1 < last &&
            key_is_before(key_at(heap, child + 1, item_bytes), key_at(heap, child, item_bytes)))
            child++;
        if (!key_is_before(key_at(heap, child, item_bytes), key))
            break;
        memcpy(items + at * item_bytes, items + child * item_bytes, item_bytes);
    }
    memmove(items + at * item_bytes, items + last * item_bytes, item_bytes);
    heap->items.size -= item_bytes;
}

void key_heap_clear(struct key_heap *heap)
{
    buffer_free(&heap->items);
    *heap = (struct key_heap){0};
}

/* Each timer is its distance from the base in two bytes, then its due time's distance from the one
 * before, seven bits to a byte. */
#define PACKED_MAX_BYTES 10
struct packed {
    uint64_t base;
    uint64_t lowest; /* Queue offset, as of packing. */
    size_t size;
    size_t position;
    uint8_t bytes[];
};

struct timer_run {
    struct timer_key head;
    struct packed *rest;
};

static bool advance(struct timer_run *run)
{
    struct packed *rest = run->rest;
    if (rest->position == rest->size)
        return false;
    run->head.queue_offset = rest->base + load_be16(rest->bytes + rest->position);
    rest->position += 2;
    uint8_t byte = 0x80;
    for (int shift = 0; byte & 0x80; shift += 7) {
        byte = rest->bytes[rest->position++];
        run->head.due_ms += (int64_t)(byte & 0x7F) << shift;
    }
    return true;
}

static void add_sorted_run(struct schedule *schedule, const struct timer_key *keys, size_t count,
                           uint64_t base)
{
    if (count == 0)
        return;
    uint8_t *bytes = allocate(count * PACKED_MAX_BYTES), *at = bytes;
    struct packed packed = {.base = base, .lowest = UINT64_MAX};
    for (size_t i = 0; i < count; i++) {
        packed.lowest = MIN_OF(packed.lowest, keys[i].queue_offset);
        store_be16(at, (uint16_t)(keys[i].queue_offset - base));
        at += 2;
        uint64_t distance = (uint64_t)(keys[i].due_ms - (i > 0 ? keys[i - 1].due_ms : 0));
        for (; distance >= 0x80; distance >>= 7)
            *at++ = (uint8_t)(distance | 0x80);
        *at++ = (uint8_t)distance;
    }
    packed.size = (size_t)(at - bytes);
    struct timer_run run = {.rest = allocate(sizeof packed + packed.size)};
    *run.rest = packed;
    memcpy(run.rest->bytes, bytes, packed.size);
    free(bytes);
    advance(&run);
    key_heap_push(&schedule->runs, &run, sizeof run);
}

/* Empties the heap of keys into a run. */
static void add_run(struct schedule *schedule, struct key_heap *keys, uint64_t base)
{
    size_t count = keys->count;
    struct timer_key *sorted = allocate((count + 1) * sizeof *sorted);
    for (size_t i = 0; i < count; i++, key_heap_pop(keys, sizeof *sorted))
        sorted[i] = key_at(keys, 0, sizeof *sorted);
    add_sorted_run(schedule, sorted, count, base);
    free(sorted);
}

void schedule_add(struct schedule *schedule, struct timer_key key)
{
    INVARIANT(key.due_ms >= 0 && key.due_ms <= TIMER_MAX_DUE_MS &&
              key.queue_offset >= schedule->open_base);
    if (key.queue_offset - schedule->open_base >= STRETCH_TIMERS) {
        add_run(schedule, &schedule->open, schedule->open_base);
        schedule->open_base = key.queue_offset;
    }
    key_heap_push(&schedule->open, &key, sizeof key);
    schedule->count++;
}

void schedule_add_stretch(struct schedule *schedule, uint64_t base, const struct timer_key *keys,
                          size_t count)
{
    INVARIANT(base >= schedule->open_base);
    add_run(schedule, &schedule->open, schedule->open_base);
    add_sorted_run(schedule, keys, count, base);
    schedule->open_base = base + STRETCH_TIMERS;
    schedule->count += count;
}

static bool first_is_open(const struct schedule *schedule)
{
    return schedule->runs.count == 0 ||
           (schedule->open.count > 0 &&
            key_is_before(key_at(&schedule->open, 0, 0), key_at(&schedule->runs, 0, 0)));
}

bool schedule_peek(const struct schedule *schedule, struct timer_key *key)
{
    if (schedule->count > 0)
        *key = key_at(first_is_open(schedule) ? &schedule->open : &schedule->runs, 0, 0);
    return schedule->count > 0;
}

/* So that one far timer does not hold a whole run's memory, nor the queue's floor. */
static void repack(struct schedule *schedule, struct timer_run run, uint64_t lowest_kept)
{
    struct key_heap keys = {0};
    do {
        if (run.head.queue_offset >= lowest_kept)
            key_heap_push(&keys, &run.head, sizeof run.head);
        else
            schedule->count--;
    } while (advance(&run));
    add_run(schedule, &keys, run.rest->base);
    key_heap_clear(&keys);
    free(run.rest);
}

void schedule_pop(struct schedule *schedule)
{
    schedule->count--;
    if (first_is_open(schedule)) {
        key_heap_pop(&schedule->open, sizeof(struct timer_key));
        return;
    }
    struct timer_run run = *(struct timer_run *)key_heap_items(&schedule->runs);
    key_heap_pop(&schedule->runs, sizeof run);
    if (!advance(&run))
        free(run.rest);
    else if (run.rest->position > run.rest->size - run.rest->size / 8)
        repack(schedule, run, 0);
    else
        key_heap_push(&schedule->runs, &run, sizeof run);
}

uint64_t schedule_lowest_offset(const struct schedule *schedule)
{
    uint64_t lowest = UINT64_MAX;
    const struct timer_run *runs = key_heap_items(&schedule->runs);
    const struct timer_key *keys = key_heap_items(&schedule->open);
    for (size_t i = 0; i < schedule->runs.count; i++)
        lowest = MIN_OF(lowest, runs[i].rest->lowest);
    for (size_t i = 0; schedule->runs.count == 0 && i < schedule->open.count; i++)
        lowest = MIN_OF(lowest, keys[i].queue_offset);
    return lowest;
}

void schedule_drop_below(struct schedule *schedule, uint64_t queue_offset)
{
    if (schedule_lowest_offset(schedule) >= queue_offset)
        return;
    struct schedule old = *schedule;
    schedule->runs = schedule->open = (struct key_heap){0};
    const struct timer_run *runs = key_heap_items(&old.runs);
    for (size_t i = 0; i < old.runs.count; i++) {
        if (runs[i].rest->lowest < queue_offset)
            repack(schedule, runs[i], queue_offset);
        else
            key_heap_push(&schedule->runs, &runs[i], sizeof *runs);
    }
    const struct timer_key *keys = key_heap_items(&old.open);
    for (size_t i = 0; i < old.open.count; i++) {
        if (keys[i].queue_offset >= queue_offset)
            key_heap_push(&schedule->open, &keys[i], sizeof *keys);
        else
            schedule->count--;
    }
    key_heap_clear(&old.runs);
    key_heap_clear(&old.open);
}

void schedule_clear(struct schedule *schedule)
{
    const struct timer_run *runs = key_heap_items(&schedule->runs);
    for (size_t i = 0; i < schedule->runs.count; i++)
        free(runs[i].rest);
    key_heap_clear(&schedule->runs);
    key_heap_clear(&schedule->open);
    *schedule = (struct schedule){0};
}
