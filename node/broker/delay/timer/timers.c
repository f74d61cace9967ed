#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "node/broker/delay/timer/state.h"

#define TIDY_INTERVAL_MS 1000
#define SWEEP_INTERVAL_MS 10000
#define MAX_PENDING_RECALLS 250000
/* A stop rewrites no more than this for the sake of a hand-back. */
#define HAND_BACK_MAX_RECORDS 10000
#define HAND_BACK_MAX_BYTES ((uint64_t)32 << 20)

void timers_wake(void *arg)
{
    struct timers *timers = arg;
    if (timers->is_running)
        loop_defer(timers->journal->loop, &timers->step);
}

/* Starts again from the applied progress. */
static void reload(struct timers *timers)
{
    timer_progress_clear(&timers->appended);
    timer_progress_merge(&timers->appended, &timers->applied);
    schedule_clear(&timers->schedule);
    key_heap_clear(&timers->ready);
    cancellations_clear(&timers->cancellations);
    timers->lookup.count = 0;
    timers->loaded = 0;
    timers->is_loaded = false;
    timers->stretch_place = 0;
    stretches_reset(timers->stretches);
    timers->roll_before = 0;
    timers_wake(timers);
}

static int64_t load_some(struct timers *timers, int64_t now_ms)
{
    /* After a reseed the queue grows backwards, as records older than the snapshot arrive. */
    if (queue_min_offset(timers->queue) < timers->seen_min)
        reload(timers);
    timers->seen_min = queue_min_offset(timers->queue);
    return timers_load(timers, now_ms);
}

static bool append_seed(struct timers *timers)
{
    if (!timers->seed.imported || timers->seed.imported == timers->appended.imported)
        return true;
    for (size_t i = 0; i < timers->seed.mark_count; i++) {
        struct timer_mark *mark = &timers->seed.marks[i];
        mark->horizon = MIN_OF(mark->horizon, queue_max_offset(timers->queue));
    }
    return timers_append(timers, &timers->seed);
}

static int64_t forget_done(struct timers *timers, int64_t now_ms)
{
    struct timer_key key;
    for (int count = 0;
         schedule_peek(&timers->schedule, &key) && timer_is_done(&timers->appended, key); count++) {
        if (count == TIMER_STEP_RECORDS)
            return now_ms;
        schedule_pop(&timers->schedule);
    }
    return TIMER_NEVER;
}

static void tidy(struct timers *timers, bool may_append)
{
    int64_t now_ms = steady_ms();
    if (now_ms - timers->tidied_ms < TIDY_INTERVAL_MS)
        return;
    timers->tidied_ms = now_ms;
    schedule_drop_below(&timers->schedule, timers->appended.floor);
    stretches_drop_below(timers->stretches, timers->applied.floor);
    if (may_append)
        timers_raise_floor(timers);
    if (now_ms - timers->swept_ms >= SWEEP_INTERVAL_MS) {
        timers->swept_ms = now_ms;
        cancellations_sweep(&timers->cancellations, &timers->applied);
    }
}

static int64_t work(struct timers *timers, int64_t now_ms)
{
    /* Nothing is delivered before all is loaded, as any later record may be a recall. */
    int64_t load_ms = load_some(timers, now_ms);
    timers->is_loaded = load_ms == TIMER_NEVER;
    if (!timers->is_loaded)
        return load_ms;
    bool may_append =
        timers->leads && delivery_batch_may_start(&timers->deliveries) && append_seed(timers);
    int64_t again_ms = forget_done(timers, now_ms);
    if (may_append) {
        int64_t deliver_ms = timers_deliver(timers, MIN_OF(now_ms, timers->held_after_ms));
        if (deliver_ms <= timers->held_after_ms)
            again_ms = MIN_OF(again_ms, deliver_ms);
    }
    if (may_append && timers->roll_before > 0) {
        int64_t roll_ms = timers_roll(timers, timers->roll_before, timers->loaded, now_ms);
        timers->roll_before = roll_ms == TIMER_NEVER ? 0 : timers->roll_before;
        again_ms = MIN_OF(again_ms, roll_ms);
    }
    tidy(timers, may_append);
    return again_ms;
}

static void step(void *arg)
{
    struct timers *timers = arg;
    int64_t now_ms = wall_ms(), again_ms = work(timers, now_ms);
    bool is_idle = timers->appended.floor >= queue_max_offset(timers->queue) &&
                   timers->schedule.count + timers->cancellations.by_message.count == 0 &&
                   !timers->seed.imported;
    timers->wake_ms = is_idle ? TIMER_NEVER : MIN_OF(again_ms, now_ms + TIMER_MAX_SLEEP_MS);
    if (!is_idle)
        timer_once(timers->timer, MAX_OF(0, timers->wake_ms - now_ms));
}

static void lead(void *arg)
{
    struct timers *timers = arg;
    timers->leads = true;
}

/* The timers that it delivered in a tail that is cut are pending again. */
static void step_down(void *arg)
{
    struct timers *timers = arg;
    timers->leads = false;
    reload(timers);
}

static const struct leader_calls leader_calls = {lead, step_down, timers_wake};

static void store_changed(void *arg, enum store_event event)
{
    if (event == STORE_PRESSURE)
        timers_wake(arg);
}

static void apply_parked(struct timers *timers, const struct record *record)
{
    if (record->queue_offset < MAX_OF(timers->loaded, timers->applied.floor)) {
        /* The queue has started afresh, and old offsets mean nothing. */
        int64_t imported = timers->applied.imported;
        timer_progress_clear(&timers->applied);
        timers->applied.imported = imported;
        reload(timers);
    }
    int64_t due_ms = 0;
    if (timers->is_running && record->queue_offset == timers->loaded) {
        due_ms = timers_take_in(timers, record);
        timers->loaded++;
    }
    if (timers->wake_ms == TIMER_NEVER || due_ms - TIMER_MAX_SLEEP_MS < timers->wake_ms)
        timers_wake(timers);
}

static void apply_progress(struct timers *timers, const struct record *record)
{
    struct error err;
    if (!timer_progress_merge_written(&timers->applied, record->body, &err))
        store_reject_record(timers->journal->store, record, &err);
    if (!timers->leads)
        timer_progress_merge(&timers->appended, &timers->applied);
}

static void apply(void *module, const struct record *record)
{
    if (bytes_equal(record->topic, BYTES(TIMER_TOPIC)) && record->queue_id == 0 &&
        record_is_queued(record))
        apply_parked(module, record);
    else if (bytes_equal(record->topic, BYTES(TIMER_PROGRESS_TOPIC)))
        apply_progress(module, record);
}

static void save(void *module, struct buffer *out)
{
    timer_progress_write(&((struct timers *)module)->applied, out);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct timers *timers = module;
    timer_progress_clear(&timers->applied);
    bool ok = saved.size == 0 || timer_progress_merge_written(&timers->applied, saved, err) ||
              error_context(err, "the saved progress of timers");
    timers->needed_offset = 0;
    reload(timers);
    return ok;
}

static uint64_t oldest_needed(void *module)
{
    struct timers *timers = module;
    if (timers->applied.floor >= queue_max_offset(timers->queue))
        return UINT64_MAX;
    parked_locate(&timers->reader, timers->queue, timers->applied.floor, &timers->needed_offset);
    return timers->needed_offset;
}

static void release_log(void *module, uint64_t end)
{
    struct timers *timers = module;
    if (!timers->leads)
        return;
    timers->roll_before = end;
    timers_wake(timers);
}

static const struct store_part part = {.name = "timer",
                                       .apply = apply,
                                       .save = save,
                                       .load = load,
                                       .oldest_needed = oldest_needed,
                                       .release_log = release_log};

struct timers *timers_new(const struct journal *journal, const struct deletions *deletions,
                          int64_t apache_precision_ms)
{
    struct timers *timers = NEW(struct timers);
    timers->journal = timers->deliveries.journal = journal;
    timers->deliveries.deletions = deletions;
    timers->apache_precision_ms = apache_precision_ms;
    timers->held_after_ms = TIMER_NEVER;
    timers->step = (struct task){.run = step, .arg = timers};
    timers->timer = timer_new(journal->loop, timers_wake, timers);
    timers->reader = (struct parked_reader){journal->store, timers_wake, timers};
    timers->stretches = stretches_new(journal->loop, store_root(journal->store),
                                      apache_precision_ms, timers_wake, timers);
    store_add_part(journal->store, &part, timers);
    store_watch(journal->store, store_changed, timers);
    leader_watch_add(journal->leader_watch, &leader_calls, timers);
    return timers;
}

void timers_start(struct timers *timers)
{
    timers->queue = store_queue(timers->journal->store, BYTES(TIMER_TOPIC), 0);
    timers->is_running = true;
    timers_wake(timers);
}

void timers_seed(struct timers *timers, const struct timer_progress *seed)
{
    timer_progress_clear(&timers->seed);
    timer_progress_merge(&timers->seed, seed);
    timers_wake(timers);
}

int64_t timers_seed_id(const struct timers *timers)
{
    return timers->applied.imported;
}

/* Apache's broker can only be told where to start reading the queue, and then delivers all of it.
 */
static bool has_done_timers_above_floor(const struct timers *timers)
{
    return timers->appended.mark_count > 0;
}

static bool is_short_enough_to_roll(const struct timers *timers)
{
    return queue_max_offset(timers->queue) <= timers->appended.floor + HAND_BACK_MAX_RECORDS;
}

const char *timers_hand_back_warning(const struct timers *timers)
{
    if (!has_done_timers_above_floor(timers) || (timers->leads && is_short_enough_to_roll(timers)))
        return NULL;
    return "Apache RocketMQ would deliver the pending timer messages, but repeat those delivered "
           "since the oldest of them was stored";
}

static void roll_for_hand_back(struct timers *timers)
{
    struct store *store = timers->journal->store;
    uint64_t end = store_ends(store).appended + HAND_BACK_MAX_BYTES;
    timers_raise_floor(timers);
    while (has_done_timers_above_floor(timers) && is_short_enough_to_roll(timers) &&
           store_ends(store).appended < end &&
           timers_roll(timers, UINT64_MAX, timers->loaded, 0) == 0)
        continue;
}

static void halt(struct timers *timers)
{
    timers->is_running = false;
    loop_cancel(timers->journal->loop, &timers->step);
}

void timers_stop(struct timers *timers)
{
    halt(timers);
    if (!timers->leads)
        return;
    if (timers->loaded >= queue_max_offset(timers->queue) && !timers->seed.imported &&
        delivery_batch_may_start(&timers->deliveries))
        roll_for_hand_back(timers);
    if (has_done_timers_above_floor(timers))
        log_info("on this store, Apache RocketMQ would repeat timer messages already delivered");
}

void timers_free(struct timers *timers)
{
    halt(timers);
    stretches_free(timers->stretches);
    timer_free(timers->timer);
    timer_progress_clear(&timers->applied);
    timer_progress_clear(&timers->appended);
    timer_progress_clear(&timers->seed);
    schedule_clear(&timers->schedule);
    key_heap_clear(&timers->ready);
    cancellations_clear(&timers->cancellations);
    free(timers);
}

bool timers_recall(struct timers *timers, struct record *recall, struct refusal *refusal)
{
    if (timers->cancellations.by_message.count >= MAX_PENDING_RECALLS)
        return refuse(refusal, REASON_OVERLOADED,
                      "overload: %d recalls already wait for their messages' time",
                      MAX_PENDING_RECALLS);
    if (!journal_append(timers->journal, recall, 1, refusal))
        return false;
    cancellations_note(&timers->cancellations, recall,
                       parked_timer_of(recall, timers->apache_precision_ms));
    return true;
}

bool timers_check_loaded(const struct timers *timers, struct refusal *refusal)
{
    return timers->is_loaded ||
           refuse(refusal, REASON_OVERLOADED,
                  "this node is still loading its timers, and cannot tell which were recalled; "
                  "try again shortly");
}

bool timers_is_recalled(struct timers *timers, const struct record *parked)
{
    return cancellations_recall(&timers->cancellations, parked);
}

static int64_t round_down(const struct timers *timers, int64_t time_ms)
{
    return time_ms - time_ms % timers->apache_precision_ms;
}

bool timers_place_to_resume(const struct timers *timers, struct timer_place *place)
{
    *place = (struct timer_place){timers->applied.floor, round_down(timers, wall_ms())};
    return queue_max_offset(timers->queue) > 0;
}

bool timers_place_reached(const struct timers *timers, struct timer_place *place)
{
    if (!timers->leads || timers->loaded < queue_max_offset(timers->queue))
        return false;
    /* A step and a second back: Apache files a timer under the step before its time, and the latest
     * deliveries may not have reached its slave. */
    int64_t read_ms = timers_done_before(timers, wall_ms()) - timers->apache_precision_ms - 1000;
    *place = (struct timer_place){timers->loaded, round_down(timers, read_ms)};
    return true;
}

uint64_t timers_pending(const struct timers *timers)
{
    uint64_t end = queue_max_offset(timers->queue);
    uint64_t loaded = MAX_OF(timers->loaded, timers->appended.floor);
    return timers->schedule.count + timers->lookup.count + timers->ready.count +
           (end - MIN_OF(loaded, end));
}

bool timers_are_held(const struct timers *timers)
{
    return timers->leads && timers->held_after_ms <= wall_ms();
}
