/* The clock, and the agenda of what is to happen. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/memory.h"
#include "tests/sim/world/parts.h"

struct slot {
    uint64_t key; /* The time, then the order of scheduling. */
    struct happening happening;
};
#define ORDER_BITS 32

struct slots {
    struct slot *items;
    size_t count;
    size_t capacity;
};

struct agenda {
    struct slots heap;
    struct slots held;
    uint32_t scheduled;
};

uint64_t mix(uint64_t x)
{
    x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93u;
    x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93u;
    return x ^ (x >> 32);
}

uint64_t world_draw(struct world *world, uint64_t bound)
{
    uint64_t x = mix(++world->random);
    return bound > UINT32_MAX ? x % bound : ((x >> 32) * bound) >> 32;
}

bool world_chance(struct world *world, int percent)
{
    return percent > 0 && world_draw(world, 100) < (uint64_t)percent;
}

int64_t world_latency(struct world *world)
{
    return 1 +
           (int64_t)world_draw(world, world_chance(world, world->settings.slow_percent) ? 80 : 2);
}

void world_trace(const struct world *world, int node, const char *format, ...)
{
    if (!world->settings.trace)
        return;
    printf("%7" PRId64 " %c  ", world->now_ms, node == NOBODY ? '-' : 'A' + node);
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

static size_t grow(struct slots *slots)
{
    if (slots->count == slots->capacity) {
        slots->capacity = 2 * slots->capacity + 64;
        slots->items = reallocate(slots->items, slots->capacity, sizeof *slots->items);
    }
    return slots->count++;
}

static void push(struct world *world, int64_t delay_ms, const struct happening *happening)
{
    struct slots *heap = &world->agenda->heap;
    uint64_t key = (uint64_t)(world->now_ms + delay_ms) << ORDER_BITS | world->agenda->scheduled++;
    size_t at = grow(heap);
    for (; at > 0 && heap->items[(at - 1) / 2].key > key; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = (struct slot){key, *happening};
}

static struct slot pop(struct slots *heap)
{
    struct slot first = heap->items[0], last = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; at = child, child = 2 * child + 1) {
        child += child + 1 < heap->count && heap->items[child + 1].key < heap->items[child].key;
        if (last.key < heap->items[child].key)
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
    return first;
}

void world_schedule(struct world *world, int64_t delay_ms, struct happening happening)
{
    if (happening.node != NOBODY)
        happening.boot = world->nodes[happening.node].boot;
    push(world, delay_ms, &happening);
}

void world_retry_held(struct world *world)
{
    struct slots *held = &world->agenda->held;
    for (size_t i = 0; i < held->count; i++)
        push(world, (int64_t)world_draw(world, 3), &held->items[i].happening);
    held->count = 0;
}

static void happen(struct world *world, const struct happening *happening)
{
    const struct node *node = happening->node == NOBODY ? NULL : &world->nodes[happening->node];
    bool stale = node && node->boot != happening->boot;
    if (!stale && ((node && node->paused) || !happening->run(world, happening))) {
        size_t at = grow(&world->agenda->held);
        world->agenda->held.items[at].happening = *happening;
    } else if (happening->owns_data) {
        free(happening->data);
    }
}

bool world_run_until(struct world *world, bool (*done)(const struct world *), int64_t limit_ms)
{
    struct slots *heap = &world->agenda->heap;
    int64_t end_ms = world->now_ms + limit_ms;
    while (!world->violation[0]) {
        if (done && done(world))
            return true;
        if (!heap->count || (int64_t)(heap->items[0].key >> ORDER_BITS) > end_ms) {
            world->now_ms = end_ms;
            break;
        }
        struct slot slot = pop(heap);
        world->now_ms = (int64_t)(slot.key >> ORDER_BITS);
        happen(world, &slot.happening);
    }
    return false;
}

void world_run(struct world *world, int64_t ms)
{
    world_run_until(world, NULL, ms);
}

int world_master(const struct world *world)
{
    int best = NOBODY;
    for (int i = 0; i < world->settings.nodes; i++) {
        const struct decider_status *status = world->nodes[i].status;
        if (status && status->role == HA_MASTER &&
            (best == NOBODY ||
             epoch_compare(status->saved.promised, world->nodes[best].status->saved.promised) > 0))
            best = i;
    }
    return best;
}

/* Producers with stale routes: whoever takes a send gets one. */
static bool produce(struct world *world, const struct happening *happening)
{
    int pause_ms = world->settings.send_every_ms;
    for (int i = 0; pause_ms && i < MAX_NODES; i++)
        if (world->nodes[i].disk.ends.appended < MAX_LOG / 2)
            node_send(world, i);
    int64_t next_ms = pause_ms ? 1 + (int64_t)world_draw(world, 2 * (uint64_t)pause_ms) : 50;
    world_schedule(world, next_ms, *happening);
    return true;
}

static void describe_node(const struct world_settings *settings, struct node *node, int index)
{
    node->index = index;
    node->settings = (struct decider_settings){
        .cluster_name = "cluster",
        .broker_name = "group",
        .address = {(char)('A' + index)},
        .ha_address = {(char)('a' + index)},
        .segment_bytes = 1,
        .sync_flush = !settings->async_flush,
        .controller_mode = !settings->fixed_roles,
        .min_in_sync = settings->copies,
        .broker_id = settings->fixed_roles ? index : -1,
        .copies = index == 0 ? settings->copies : 1,
        .has_nameservers = true,
        .slave_timeout_ms = 500,
        .drain_ms = 35000,
        .max_gap_bytes = 200,
    };
    node->disk.entries = reallocate(NULL, MAX_LOG, sizeof(struct entry));
    node->disk.ends.epochs = node->disk.epochs;
}

struct world *world_new(const struct world_settings *settings, uint64_t seed)
{
    struct world *world = NEW(struct world);
    world->settings = *settings;
    world->random = mix(seed);
    world->now_ms = 10000;
    world->agenda = NEW(struct agenda);
    world->confirmed_log = reallocate(NULL, MAX_LOG, sizeof *world->confirmed_log);
    world->lists = reallocate(NULL, MAX_LISTS, sizeof *world->lists);
    world->lists[world->list_count++].count = 0;
    world->epoch_count = 1;
    for (int i = 0; i < MAX_NODES; i++)
        describe_node(settings, &world->nodes[i], i);
    world_schedule(world, 1, (struct happening){produce, NOBODY});
    return world;
}

static void free_slots(struct slots *slots)
{
    for (size_t i = 0; i < slots->count; i++)
        if (slots->items[i].happening.owns_data)
            free(slots->items[i].happening.data);
    free(slots->items);
}

void world_free(struct world *world)
{
    for (int i = 0; i < MAX_NODES; i++) {
        decider_free(world->nodes[i].decider);
        free(world->nodes[i].disk.entries);
    }
    network_free(world);
    snapshots_free(world);
    free_slots(&world->agenda->heap);
    free_slots(&world->agenda->held);
    free(world->agenda);
    free(world->lists);
    free(world->confirmed_log);
    free(world);
}
