/* The master's work: finding the records of timers shortly before they are due, delivering them in
 * order, and moving pending ones out of retention's way. */
#include "node/broker/delay/timer/state.h"

#define LOOK_AHEAD_MS 500
/* Lookups start when the first is this close, so that each has many to do. */
#define LOOK_AT_LATEST_MS 400
#define READY_MAX_TIMERS 32768
#define STEP_MAX_TIMERS 1024

bool timers_append(struct timers *timers, const struct timer_progress *progress)
{
    struct buffer body = {0};
    timer_progress_write(progress, &body);
    bool ok =
        delivery_batch_send(&timers->deliveries, BYTES(TIMER_PROGRESS_TOPIC), buffer_bytes(&body));
    buffer_free(&body);
    if (ok)
        timer_progress_merge(&timers->appended, progress);
    return ok;
}

static const struct ready_timer *first_ready(const struct timers *timers)
{
    return timers->ready.count > 0 ? key_heap_items(&timers->ready) : NULL;
}

static void finish_lookup(void *arg)
{
    struct timers *timers = arg;
    struct timer_lookup *lookup = &timers->lookup;
    for (size_t i = 0; i < lookup->count; i++) {
        struct ready_timer timer = {lookup->keys[i], lookup->entries[i].entry};
        key_heap_push(&timers->ready, &timer, sizeof timer);
    }
    lookup->count = 0;
    lookup->is_running = false;
    timers_wake(timers);
}

/* The earliest timer must get through, however many later ones are ready. */
static bool has_room_for(const struct timers *timers, struct timer_key key)
{
    return timers->ready.count < READY_MAX_TIMERS || key_is_before(key, first_ready(timers)->key);
}

static int64_t look_ahead(struct timers *timers, int64_t now_ms)
{
    struct timer_lookup *lookup = &timers->lookup;
    struct timer_key key;
    if (lookup->is_running || !schedule_peek(&timers->schedule, &key) || !has_room_for(timers, key))
        return TIMER_NEVER;
    if (key.due_ms > now_ms + LOOK_AT_LATEST_MS)
        return key.due_ms - LOOK_AT_LATEST_MS;
    for (int tried = 0; tried < STEP_MAX_TIMERS && lookup->count < LOOKUP_MAX_TIMERS &&
                        schedule_peek(&timers->schedule, &key) &&
                        key.due_ms <= now_ms + LOOK_AHEAD_MS && has_room_for(timers, key);
         tried++) {
        schedule_pop(&timers->schedule);
        if (timer_is_done(&timers->appended, key))
            continue;
        lookup->keys[lookup->count] = key;
        lookup->entries[lookup->count++].queue_offset = key.queue_offset;
    }
    if (lookup->count == 0)
        return now_ms;
    lookup->is_running = true;
    store_look_up(timers->journal->store, timers->queue, lookup->entries, lookup->count,
                  finish_lookup, timers);
    return TIMER_NEVER;
}

static bool is_earliest(const struct timers *timers, struct timer_key key)
{
    struct timer_key scheduled;
    return (timers->lookup.count == 0 || key_is_before(key, timers->lookup.keys[0])) &&
           (!schedule_peek(&timers->schedule, &scheduled) || key_is_before(key, scheduled));
}

enum outcome {
    TAKEN,
    DELIVERY_BATCH_IS_FULL,
    NOT_READABLE_YET,
};

static enum outcome take_due(struct timers *timers, const struct ready_timer *timer)
{
    struct record record;
    struct slice slice;
    if (timer_is_done(&timers->appended, timer->key))
        return TAKEN;
    enum parked_status status = parked_read(&timers->reader, timers->queue, timer->key.queue_offset,
                                            &timer->entry, &record, &slice);
    if (status != PARKED_READ)
        return status == PARKED_LOST ? TAKEN : NOT_READABLE_YET;
    bool has_room = delivery_batch_has_room(&timers->deliveries, &record);
    if (has_room && parked_timer_of(&record, timers->apache_precision_ms).kind != TIMER_RECALL &&
        !cancellations_cover(&timers->cancellations, &record))
        delivery_batch_add_delivery(&timers->deliveries, &record, slice);
    else
        slice_release(&slice);
    return has_room ? TAKEN : DELIVERY_BATCH_IS_FULL;
}

static int64_t deliver_batch(struct timers *timers, int64_t now_ms)
{
    struct ready_timer taken[DELIVERY_BATCH_MAX_MESSAGES];
    size_t count = 0;
    const struct ready_timer *first;
    enum outcome outcome = TAKEN;
    while ((first = first_ready(timers)) && first->key.due_ms <= now_ms &&
           count < COUNT_OF(taken) && is_earliest(timers, first->key) &&
           (outcome = take_due(timers, first)) == TAKEN) {
        taken[count++] = *first;
        key_heap_pop(&timers->ready, sizeof *first);
    }
    int64_t again_ms = outcome == NOT_READABLE_YET                ? now_ms + TIMER_MAX_SLEEP_MS
                       : first && is_earliest(timers, first->key) ? first->key.due_ms
                                                                  : TIMER_NEVER;
    if (count == 0)
        return again_ms;
    struct timer_mark mark = {taken[count - 1].key, timers->loaded};
    if (timers_append(timers, &(struct timer_progress){.marks = &mark, .mark_count = 1}))
        return again_ms;
    for (size_t i = 0; i < count; i++)
        key_heap_push(&timers->ready, &taken[i], sizeof *taken);
    return now_ms + TIMER_MAX_SLEEP_MS;
}

int64_t timers_deliver(struct timers *timers, int64_t now_ms)
{
    int64_t deliver_ms = now_ms;
    for (int done = 0; deliver_ms <= now_ms && done < STEP_MAX_TIMERS;
         done += DELIVERY_BATCH_MAX_MESSAGES)
        deliver_ms = deliver_batch(timers, now_ms);
    int64_t look_ms = look_ahead(timers, now_ms);
    return MIN_OF(deliver_ms, look_ms);
}

struct roll {
    uint64_t log_end;
    uint64_t queue_end;
    int64_t drops_after_ms;
    bool drops_recalls;
};

/* A recall is kept as long as a message, since Apache's broker may have rolled it ahead of one. */
static void take_for_roll(struct timers *timers, const struct roll *roll,
                          const struct record *record, struct slice slice)
{
    struct parked_timer timer = parked_timer_of(record, timers->apache_precision_ms);
    if (timer_is_done(&timers->appended, timer.key) ||
        (timer.key.due_ms > roll->drops_after_ms &&
         (timer.kind != TIMER_RECALL || roll->drops_recalls)) ||
        (timer.kind != TIMER_RECALL && cancellations_cover(&timers->cancellations, record)))
        slice_release(&slice);
    else
        delivery_batch_add_copy(&timers->deliveries, record, slice);
}

static int64_t roll_batch(struct timers *timers, const struct roll *roll, int64_t now_ms)
{
    uint64_t start = MAX_OF(timers->appended.floor, queue_min_offset(timers->queue)), floor = start;
    int64_t again_ms = TIMER_NEVER;
    for (; floor < roll->queue_end; floor++) {
        struct record record;
        struct slice slice;
        enum parked_status status =
            parked_read(&timers->reader, timers->queue, floor, NULL, &record, &slice);
        if (status == PARKED_LOST)
            continue;
        if (status == PARKED_LATER) {
            again_ms = now_ms + TIMER_MAX_SLEEP_MS;
            break;
        }
        if (record.offset >= roll->log_end || floor - start >= STEP_MAX_TIMERS ||
            !delivery_batch_has_room(&timers->deliveries, &record)) {
            again_ms = record.offset >= roll->log_end ? TIMER_NEVER : now_ms;
            slice_release(&slice);
            break;
        }
        take_for_roll(timers, roll, &record, slice);
    }
    if (floor > start && !timers_append(timers, &(struct timer_progress){.floor = floor}))
        return now_ms + TIMER_MAX_SLEEP_MS;
    return again_ms;
}

/* A held timer must keep its place, by which it is dropped. */
int64_t timers_roll(struct timers *timers, uint64_t log_end, uint64_t queue_end, int64_t now_ms)
{
    if (timers->held_after_ms != TIMER_NEVER)
        return now_ms + TIMER_MAX_SLEEP_MS;
    return roll_batch(timers, &(struct roll){log_end, queue_end, TIMER_NEVER}, now_ms);
}

void timers_leave(struct timers *timers, uint64_t queue_end, int64_t after_ms, bool drops_recalls)
{
    roll_batch(timers, &(struct roll){UINT64_MAX, queue_end, after_ms, drops_recalls}, 0);
    timers_wake(timers);
}

void timers_raise_floor(struct timers *timers)
{
    uint64_t floor = schedule_lowest_offset(&timers->schedule);
    const struct ready_timer *ready = key_heap_items(&timers->ready);
    floor = MIN_OF(floor, timers->loaded);
    for (size_t i = 0; i < timers->ready.count; i++)
        floor = MIN_OF(floor, ready[i].key.queue_offset);
    for (size_t i = 0; i < timers->lookup.count; i++)
        floor = MIN_OF(floor, timers->lookup.keys[i].queue_offset);
    if (floor > timers->appended.floor)
        (void)timers_append(timers, &(struct timer_progress){.floor = floor});
}

int64_t timers_done_before(const struct timers *timers, int64_t now_ms)
{
    struct timer_key key;
    int64_t due_ms = now_ms;
    if (schedule_peek(&timers->schedule, &key))
        due_ms = MIN_OF(due_ms, key.due_ms);
    if (timers->lookup.count > 0)
        due_ms = MIN_OF(due_ms, timers->lookup.keys[0].due_ms);
    return first_ready(timers) ? MIN_OF(due_ms, first_ready(timers)->key.due_ms) : due_ms;
}
