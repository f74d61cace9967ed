/* A progress record's body, and the saved state, is
 *   {"v": 1, "next": [level, offset, ...], "imported": a seed's id, or 0}. */
#include "node/broker/delay/levels.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pack.h"
#include "node/broker/delay/delivery_batch.h"

#define FORMAT_VERSION 1
/* The wall clock may be set meanwhile, and a refusal may end without a word. */
#define MAX_SLEEP_MS 1000
#define NEVER INT64_MAX

struct level {
    struct queue *queue; /* NULL until a message is parked. */
    uint64_t applied_next;
    uint64_t appended_next; /* The master's, which is ahead while deliveries are unconfirmed. */
    uint64_t seed_next;
    int64_t head_due_ms; /* 0 while unknown. */
    uint64_t needed_offset;
    /* The messages before this queue offset were there at this time. */
    uint64_t seen_end;
    int64_t seen_ms;
};

struct levels {
    const struct journal *journal;
    const struct delay_levels *delays;
    struct level levels[DELAY_LEVELS_MAX];
    int64_t applied_seed_id;
    int64_t seed_id; /* Not 0 while a seed waits to be applied. */
    bool seed_is_appended;

    bool is_running;
    bool leads;
    struct task step;
    struct timer *timer;
    struct parked_reader reader;
    struct delivery_batch deliveries;
};

#define FOREACH_LEVEL(level, all)                                                                  \
    for (struct level *level = (all); (level) < (all) + DELAY_LEVELS_MAX; (level)++)

static int number_of(const struct levels *levels, const struct level *level)
{
    return (int)(level - levels->levels) + 1;
}

static void find_queues(struct levels *levels)
{
    FOREACH_LEVEL(level, levels->levels)
    level->queue = store_find_queue(levels->journal->store, BYTES(SCHEDULE_TOPIC),
                                    number_of(levels, level) - 1);
}

static void wake(void *arg)
{
    struct levels *levels = arg;
    if (levels->is_running)
        loop_defer(levels->journal->loop, &levels->step);
}

static void pack_heading(struct buffer *out, size_t count, int64_t imported)
{
    pack_map(out, 3);
    pack_int_field(out, "v", FORMAT_VERSION);
    pack_int_field(out, "imported", imported);
    pack_text(out, BYTES("next"));
    pack_array(out, 2 * count);
}

static void pack_all(struct buffer *out, const uint64_t next[DELAY_LEVELS_MAX], int64_t imported)
{
    size_t count = 0;
    for (int i = 0; i < DELAY_LEVELS_MAX; i++)
        count += next[i] > 0;
    pack_heading(out, count, imported);
    for (int i = 0; i < DELAY_LEVELS_MAX; i++) {
        if (next[i] == 0)
            continue;
        pack_int(out, i + 1);
        pack_int(out, (int64_t)next[i]);
    }
}

static bool append_seed(struct levels *levels)
{
    uint64_t next[DELAY_LEVELS_MAX];
    for (int i = 0; i < DELAY_LEVELS_MAX; i++) {
        const struct level *level = &levels->levels[i];
        uint64_t end = queue_max_offset(level->queue);
        if (level->seed_next > end)
            log_warn("the progress that is taken over puts delay level %d at %" PRIu64
                     ", past its queue's end; going on from %" PRIu64,
                     i + 1, level->seed_next, end);
        next[i] = MAX_OF(level->appended_next, MIN_OF(level->seed_next, end));
    }
    struct buffer body = {0};
    pack_all(&body, next, levels->seed_id);
    levels->seed_is_appended =
        delivery_batch_send(&levels->deliveries, BYTES(LEVELS_PROGRESS_TOPIC), buffer_bytes(&body));
    buffer_free(&body);
    for (int i = 0; levels->seed_is_appended && i < DELAY_LEVELS_MAX; i++)
        levels->levels[i].appended_next = next[i];
    return levels->seed_is_appended;
}

/* A store time that is still to come was taken from a wrong clock. Waiting for it would hold up
 * the whole level, so the delay counts from when this node first saw the message. */
static int64_t parked_at(struct level *level, const struct record *record, int64_t now_ms)
{
    bool was_seen = record->queue_offset < level->seen_end && level->seen_ms <= now_ms;
    if (was_seen)
        return MIN_OF(record->store_ms, level->seen_ms);
    if (record->store_ms <= now_ms)
        return record->store_ms;
    level->seen_end = queue_max_offset(level->queue);
    level->seen_ms = now_ms;
    return now_ms;
}

/* Fills the delivery batch from *next on. Returns when there will be more to do. */
static int64_t collect_due(struct levels *levels, struct level *level, uint64_t *next,
                           int64_t now_ms)
{
    int64_t delay_ms = delay_of_level(levels->delays, number_of(levels, level));
    for (int tried = 0; *next < queue_max_offset(level->queue); (*next)++) {
        struct record record;
        struct slice slice;
        if (tried++ == DELIVERY_BATCH_MAX_MESSAGES)
            return now_ms;
        enum parked_status status =
            parked_read(&levels->reader, level->queue, *next, NULL, &record, &slice);
        if (status == PARKED_LATER)
            return now_ms + MAX_SLEEP_MS;
        if (status == PARKED_LOST)
            continue;
        int64_t due_ms = parked_at(level, &record, now_ms) + delay_ms;
        if (due_ms > now_ms || !delivery_batch_has_room(&levels->deliveries, &record)) {
            slice_release(&slice);
            level->head_due_ms = due_ms;
            return due_ms;
        }
        delivery_batch_add_delivery(&levels->deliveries, &record, slice);
    }
    return NEVER;
}

static int64_t deliver_level(struct levels *levels, struct level *level, int64_t now_ms)
{
    /* Further off than the level's delay, it was worked out before the clock went back. */
    int64_t wait_ms = level->head_due_ms - now_ms;
    if (wait_ms > 0 && wait_ms <= delay_of_level(levels->delays, number_of(levels, level)))
        return level->head_due_ms;
    uint64_t next = MAX_OF(level->appended_next, queue_min_offset(level->queue));
    int64_t again_ms = collect_due(levels, level, &next, now_ms);
    if (next == level->appended_next)
        return again_ms;

    struct buffer body = {0};
    pack_heading(&body, 1, 0);
    pack_int(&body, number_of(levels, level));
    pack_int(&body, (int64_t)next);
    bool sent =
        delivery_batch_send(&levels->deliveries, BYTES(LEVELS_PROGRESS_TOPIC), buffer_bytes(&body));
    buffer_free(&body);
    if (sent) {
        level->appended_next = next;
        return again_ms;
    }
    level->head_due_ms = 0;
    return now_ms + MAX_SLEEP_MS;
}

static void lead(void *arg)
{
    struct levels *levels = arg;
    levels->leads = true;
    levels->seed_is_appended = false;
    find_queues(levels);
    FOREACH_LEVEL(level, levels->levels)
    {
        level->appended_next = level->applied_next;
        level->head_due_ms = 0;
        level->seen_end = 0;
    }
}

static void step(void *arg)
{
    struct levels *levels = arg;
    if (!levels->leads)
        return;
    int64_t now_ms = wall_ms(), again_ms = NEVER;
    if (!delivery_batch_may_start(&levels->deliveries) ||
        (levels->seed_id && !levels->seed_is_appended && !append_seed(levels))) {
        timer_once(levels->timer, MAX_SLEEP_MS);
        return;
    }
    FOREACH_LEVEL(level, levels->levels)
    {
        int64_t level_ms = level->queue ? deliver_level(levels, level, now_ms) : NEVER;
        again_ms = MIN_OF(again_ms, level_ms);
    }
    if (again_ms != NEVER)
        timer_once(levels->timer, MAX_OF(0, MIN_OF(again_ms - now_ms, MAX_SLEEP_MS)));
}

static void step_down(void *arg)
{
    struct levels *levels = arg;
    levels->leads = false;
    levels->seed_is_appended = false;
}

static const struct leader_calls leader_calls = {lead, step_down, wake};

static void store_changed(void *arg, enum store_event event)
{
    if (event == STORE_PRESSURE)
        wake(arg);
}

static bool take_progress(struct levels *levels, struct bytes body, struct error *err)
{
    msgpack_unpacked unpacked;
    if (!unpack(body, &unpacked, err))
        return false;
    bool readable = packed_check_format(&unpacked.data, "v", FORMAT_VERSION, err);
    const msgpack_object *next = readable ? packed_field(&unpacked.data, "next") : NULL;
    for (size_t i = 0; i + 1 < packed_count(next); i += 2) {
        int64_t number = packed_int(packed_item(next, i), 0);
        if (number < 1 || number > DELAY_LEVELS_MAX)
            continue;
        struct level *level = &levels->levels[number - 1];
        level->applied_next = (uint64_t)packed_int(packed_item(next, i + 1), 0);
        level->appended_next = MAX_OF(level->appended_next, level->applied_next);
    }
    int64_t imported = packed_int_field(&unpacked.data, "imported", 0);
    levels->applied_seed_id = imported ? imported : levels->applied_seed_id;
    msgpack_unpacked_destroy(&unpacked);
    return readable;
}

static void apply(void *module, const struct record *record)
{
    struct levels *levels = module;
    struct error err;
    if (bytes_equal(record->topic, BYTES(SCHEDULE_TOPIC))) {
        if ((uint32_t)record->queue_id >= DELAY_LEVELS_MAX)
            return;
        struct level *level = &levels->levels[record->queue_id];
        if (!level->queue)
            find_queues(levels);
        if (record->queue_offset < level->applied_next) /* The queue has started afresh. */
            level->applied_next = level->appended_next = record->queue_offset;
        if (record->queue_offset <= level->appended_next)
            wake(levels);
    } else if (bytes_equal(record->topic, BYTES(LEVELS_PROGRESS_TOPIC))) {
        if (!take_progress(levels, record->body, &err))
            store_reject_record(levels->journal->store, record, &err);
    }
}

static void save(void *module, struct buffer *out)
{
    struct levels *levels = module;
    uint64_t next[DELAY_LEVELS_MAX];
    for (int i = 0; i < DELAY_LEVELS_MAX; i++)
        next[i] = levels->levels[i].applied_next;
    pack_all(out, next, levels->applied_seed_id);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct levels *levels = module;
    FOREACH_LEVEL(level, levels->levels)
    *level = (struct level){.seed_next = level->seed_next};
    levels->applied_seed_id = 0;
    return saved.size == 0 || take_progress(levels, saved, err) ||
           error_context(err, "the saved progress of delay levels");
}

void levels_progress(const struct levels *levels, uint64_t next[DELAY_LEVELS_MAX])
{
    for (int i = 0; i < DELAY_LEVELS_MAX; i++)
        next[i] = MAX_OF(levels->levels[i].applied_next, levels->levels[i].seed_next);
}

static uint64_t oldest_needed(void *module)
{
    struct levels *levels = module;
    uint64_t oldest = UINT64_MAX;
    find_queues(levels);
    FOREACH_LEVEL(level, levels->levels)
    {
        if (level->applied_next >= queue_max_offset(level->queue))
            continue;
        parked_locate(&levels->reader, level->queue, level->applied_next, &level->needed_offset);
        oldest = MIN_OF(oldest, level->needed_offset);
    }
    return oldest;
}

uint64_t levels_pending(const struct levels *levels)
{
    uint64_t pending = 0;
    for (int i = 0; i < DELAY_LEVELS_MAX; i++) {
        const struct level *level = &levels->levels[i];
        uint64_t next = MAX_OF(level->applied_next, queue_min_offset(level->queue));
        pending += MAX_OF(next, queue_max_offset(level->queue)) - next;
    }
    return pending;
}

static const struct store_part part = {
    .name = "delay", .apply = apply, .save = save, .load = load, .oldest_needed = oldest_needed};

struct levels *levels_new(const struct journal *journal, const struct deletions *deletions,
                          const struct delay_levels *delays)
{
    struct levels *levels = NEW(struct levels);
    levels->journal = levels->deliveries.journal = journal;
    levels->deliveries.deletions = deletions;
    levels->delays = delays;
    levels->step = (struct task){.run = step, .arg = levels};
    levels->timer = timer_new(journal->loop, wake, levels);
    levels->reader = (struct parked_reader){journal->store, wake, levels};
    store_add_part(journal->store, &part, levels);
    store_watch(journal->store, store_changed, levels);
    leader_watch_add(journal->leader_watch, &leader_calls, levels);
    return levels;
}

void levels_seed(struct levels *levels, const uint64_t next[DELAY_LEVELS_MAX], int64_t id)
{
    for (int i = 0; i < DELAY_LEVELS_MAX; i++)
        levels->levels[i].seed_next = next[i];
    levels->seed_id = id;
    levels->seed_is_appended = false;
    wake(levels);
}

int64_t levels_seed_id(const struct levels *levels)
{
    return levels->applied_seed_id;
}

void levels_start(struct levels *levels)
{
    find_queues(levels);
    levels->is_running = true;
    wake(levels);
}

void levels_stop(struct levels *levels)
{
    levels->is_running = false;
    loop_cancel(levels->journal->loop, &levels->step);
}

void levels_free(struct levels *levels)
{
    levels_stop(levels);
    timer_free(levels->timer);
    free(levels);
}
