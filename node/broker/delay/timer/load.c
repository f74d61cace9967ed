/* Bringing the timer queue into the schedule: from saved stretches where they fit, and otherwise
 * from the records. */
#include "common/memory.h"
#include "node/broker/delay/timer/state.h"

int64_t timers_take_in(struct timers *timers, const struct record *record)
{
    struct parked_timer timer = parked_timer_of(record, timers->apache_precision_ms);
    stretches_note(timers->stretches, record, timer);
    if (timer_is_done(&timers->appended, timer.key))
        return TIMER_NEVER;
    cancellations_note(&timers->cancellations, record, timer);
    schedule_add(&timers->schedule, timer.key);
    return timer.key.due_ms;
}

static enum stretch_status find_stretch(struct timers *timers, const struct stretch **stretch)
{
    struct record last;
    struct slice slice;
    enum stretch_status status =
        stretches_find(timers->stretches, timers->loaded, queue_max_offset(timers->queue), stretch);
    if (status != STRETCH_FOUND || timers->stretch_place > 0)
        return status;
    enum parked_status read = parked_read(&timers->reader, timers->queue,
                                          timers->loaded + STRETCH_TIMERS - 1, NULL, &last, &slice);
    if (read != PARKED_READ)
        return read == PARKED_LATER ? STRETCH_LATER : STRETCH_MISSING;
    bool fits = stretch_ends_with(*stretch, &last);
    slice_release(&slice);
    return fits ? STRETCH_FOUND : STRETCH_MISSING;
}

/* Only their records say what they cancel. False while one must be waited for. */
static bool note_cancellations(struct timers *timers, const struct stretch *stretch)
{
    for (; timers->stretch_place < STRETCH_TIMERS; timers->stretch_place++) {
        bool may_cancel;
        struct record record;
        struct slice slice;
        struct timer_key key = stretch_key(stretch, timers->stretch_place, &may_cancel);
        if (!may_cancel || timer_is_done(&timers->appended, key))
            continue;
        enum parked_status status =
            parked_read(&timers->reader, timers->queue, key.queue_offset, NULL, &record, &slice);
        if (status == PARKED_LATER)
            return false;
        if (status == PARKED_READ) {
            cancellations_note(&timers->cancellations, &record,
                               parked_timer_of(&record, timers->apache_precision_ms));
            slice_release(&slice);
        }
    }
    return true;
}

static enum stretch_status load_stretch(struct timers *timers)
{
    const struct stretch *stretch;
    enum stretch_status status = find_stretch(timers, &stretch);
    if (status != STRETCH_FOUND)
        return status;
    if (!note_cancellations(timers, stretch))
        return STRETCH_LATER;
    struct timer_key *pending = allocate(STRETCH_TIMERS * sizeof *pending);
    size_t count = 0;
    for (size_t i = 0; i < STRETCH_TIMERS; i++) {
        bool may_cancel;
        pending[count] = stretch_key(stretch, i, &may_cancel);
        count += !timer_is_done(&timers->appended, pending[count]);
    }
    schedule_add_stretch(&timers->schedule, timers->loaded, pending, count);
    free(pending);
    timers->loaded += STRETCH_TIMERS;
    timers->stretch_place = 0;
    return STRETCH_FOUND;
}

int64_t timers_load(struct timers *timers, int64_t now_ms)
{
    uint64_t start = MAX_OF(timers->seen_min, timers->appended.floor);
    if (timers->loaded < start) {
        timers->loaded = start;
        timers->stretch_place = 0;
    }
    for (int count = 0; timers->loaded < queue_max_offset(timers->queue); timers->loaded++) {
        struct record record;
        struct slice slice;
        if (count++ == TIMER_STEP_RECORDS)
            return now_ms;
        enum stretch_status saved =
            timers->loaded % STRETCH_TIMERS == 0 ? load_stretch(timers) : STRETCH_MISSING;
        if (saved != STRETCH_MISSING)
            return saved == STRETCH_FOUND ? now_ms : now_ms + TIMER_MAX_SLEEP_MS;
        enum parked_status status =
            parked_read(&timers->reader, timers->queue, timers->loaded, NULL, &record, &slice);
        if (status == PARKED_LATER)
            return now_ms + TIMER_MAX_SLEEP_MS;
        if (status == PARKED_READ) {
            timers_take_in(timers, &record);
            slice_release(&slice);
        }
    }
    return TIMER_NEVER;
}
