/* The map's key "held" has three big-endian numbers: the series, the end, and the time after which
 * timers are far. The target's name follows. The key "last" has the end of the last batch that was
 * offered. Any other key is a series, with the end taken. */
#include "node/broker/delay/timer/moves.h"

#include "common/clock.h"
#include "common/memory.h"
#include "common/random.h"
#include "node/broker/delay/timer/state.h"
#include "node/broker/state/names.h"
#include "store/properties.h"
#include "store/replicate.h"

#define SINCE_FORMAT 2
#define HELD_KEY BYTES("held")
#define LAST_KEY BYTES("last")
#define NUMBER_BYTES sizeof(uint64_t)
#define HOLD_BYTES (3 * NUMBER_BYTES)
#define SCANNED_A_STEP 1024
#define MOVED_MAX_BYTES ((uint64_t)256 << 10)

struct timer_hold {
    struct moved_batch batch;
    int64_t after_ms;
    struct bytes target;
};

struct timer_moves {
    struct timers *timers;
    const struct topics *topics;
    struct replicated_map *map;
    int64_t series;
    bool has_begun;
};

static void add_number(struct buffer *out, int64_t number)
{
    store_be64(buffer_reserve(out, NUMBER_BYTES), (uint64_t)number);
    out->size += NUMBER_BYTES;
}

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    struct timer_hold *hold = parsed;
    if (value.size == NUMBER_BYTES)
        hold->batch.end = (int64_t)load_be64(value.data);
    if (value.size >= HOLD_BYTES)
        *hold = (struct timer_hold){
            {(int64_t)load_be64(value.data), (int64_t)load_be64(value.data + NUMBER_BYTES)},
            (int64_t)load_be64(value.data + 2 * NUMBER_BYTES),
            bytes_after(value, HOLD_BYTES)};
}

static void follow_hold(void *module, struct bytes key)
{
    struct timer_moves *moves = module;
    const struct timer_hold *hold = key.size ? replicated_map_latest(moves->map, HELD_KEY) : NULL;
    moves->timers->held_after_ms = hold ? hold->after_ms : TIMER_NEVER;
    timers_wake(moves->timers);
}

static bool is_to_move(struct timers *timers, const struct record *record, int64_t after_ms)
{
    struct parked_timer timer = parked_timer_of(record, timers->apache_precision_ms);
    return timer.kind != TIMER_RECALL && timer.key.due_ms > after_ms &&
           !timer_is_done(&timers->appended, timer.key) &&
           !cancellations_cover(&timers->cancellations, record) &&
           !deletions_cover(timers->deliveries.deletions, record);
}

/* The record's properties then live in room, which may have held them before. */
static void set_due(struct record *record, int64_t due_ms, struct buffer *room)
{
    static const char *const replaced[] = {"TIMER_DELIVER_MS", "TIMER_OUT_MS", "TIMER_ROLL_TIMES",
                                           NULL};
    struct buffer properties = {0};
    properties_copy_without(&properties, record->properties, replaced);
    timer_add_due(&properties, due_ms);
    buffer_free(room);
    *room = properties;
    record->properties = buffer_bytes(room);
}

/* The target may round differently, and has never seen an earlier copy. */
static void add_offered(const struct timers *timers, struct record record, struct buffer *out)
{
    struct buffer properties = {0};
    set_due(&record, parked_timer_of(&record, timers->apache_precision_ms).key.due_ms, &properties);
    record_add_encoded(out, &record);
    buffer_free(&properties);
}

static uint64_t first_pending(const struct timers *timers)
{
    return MAX_OF(timers->appended.floor, queue_min_offset(timers->queue));
}

/* Returns how far it came, which is short of the end at a cold record or with a full batch. */
static uint64_t gather(struct timers *timers, uint64_t end, int64_t after_ms, struct buffer *out)
{
    uint64_t max_bytes = MIN_OF(MOVED_MAX_BYTES, store_segment_bytes(timers->journal->store) / 8);
    uint64_t at = first_pending(timers);
    end = MIN_OF(end, at + SCANNED_A_STEP);
    for (size_t count = 0; at < end; at++) {
        struct record record;
        struct slice slice;
        enum parked_status status =
            parked_read(&timers->reader, timers->queue, at, NULL, &record, &slice);
        if (status == PARKED_LATER)
            break;
        if (status == PARKED_LOST)
            continue;
        bool is_moving = is_to_move(timers, &record, after_ms);
        bool is_full =
            count == DELIVERY_BATCH_MAX_MESSAGES || (count && out->size + record.size > max_bytes);
        if (is_moving && !is_full) {
            add_offered(timers, record, out);
            count++;
        }
        slice_release(&slice);
        if (is_moving && is_full)
            break;
    }
    return at;
}

static bool go_on_with(struct timer_moves *moves, const struct timer_hold *hold,
                       const struct move_step *step, struct move_offer *offer,
                       struct refusal *refusal)
{
    struct timers *timers = moves->timers;
    uint64_t end = MIN_OF((uint64_t)hold->batch.end, timers->loaded);
    if (step->taken.series == hold->batch.series && step->taken.end == hold->batch.end) {
        timers_leave(timers, end, hold->after_ms, false);
    } else if (first_pending(timers) < end &&
               gather(timers, end, hold->after_ms, &offer->records) >= end) {
        offer->state = MOVE_OFFERED;
        offer->batch = hold->batch;
        buffer_add(&offer->target, hold->target);
    }
    if (first_pending(timers) < end)
        return true;
    replicated_map_remove(moves->map, HELD_KEY);
    return replicated_map_flush(moves->map, refusal);
}

static bool begin_batch(struct timer_moves *moves, const struct move_step *step,
                        struct move_offer *offer, struct refusal *refusal)
{
    struct timers *timers = moves->timers;
    uint64_t until = MIN_OF((uint64_t)step->until, timers->loaded);
    if (first_pending(timers) >= until) {
        offer->state = MOVE_IS_OVER;
        return true;
    }
    int64_t after_ms = wall_ms() + step->far_ms;
    uint64_t end = gather(timers, until, after_ms, &offer->records);
    if (offer->records.size == 0) {
        timers_leave(timers, end, after_ms, step->drops_recalls);
        return true;
    }
    offer->state = MOVE_OFFERED;
    offer->batch = (struct moved_batch){moves->series, (int64_t)end};
    offer->starts_series = !moves->has_begun;
    moves->has_begun = true;
    buffer_add(&offer->target, step->target);
    uint8_t last[NUMBER_BYTES];
    store_be64(last, end);
    replicated_map_put(moves->map, LAST_KEY, (struct bytes){last, sizeof last});
    struct buffer hold = {0};
    add_number(&hold, offer->batch.series);
    add_number(&hold, offer->batch.end);
    add_number(&hold, after_ms);
    buffer_add(&hold, step->target);
    replicated_map_put(moves->map, HELD_KEY, buffer_bytes(&hold));
    buffer_free(&hold);
    return replicated_map_flush(moves->map, refusal);
}

static bool check_writable(const struct timer_moves *moves, struct refusal *refusal)
{
    const struct journal *journal = moves->timers->journal;
    return journal_admits(journal, refusal) &&
           (store_format(journal->store) >= SINCE_FORMAT ||
            refuse(refusal, REASON_TURNED_OFF,
                   "timers move only once all nodes of the group run this release"));
}

bool timer_moves_step(struct timer_moves *moves, const struct move_step *step,
                      struct move_offer *offer, struct refusal *refusal)
{
    struct timers *timers = moves->timers;
    *offer = (struct move_offer){MOVE_GOES_ON, (int64_t)queue_max_offset(timers->queue)};
    if (!check_writable(moves, refusal))
        return false;
    if (!timers->is_running || !timers->leads || timers->loaded < (uint64_t)offer->queue_end ||
        (timers->seed.imported && timers->seed.imported != timers->appended.imported) ||
        !delivery_batch_may_start(&timers->deliveries))
        return true;
    const struct timer_hold *hold = replicated_map_latest(moves->map, HELD_KEY);
    return hold ? go_on_with(moves, hold, step, offer, refusal)
                : begin_batch(moves, step, offer, refusal);
}

int64_t timer_moves_last(const struct timer_moves *moves)
{
    const struct timer_hold *last = replicated_map_latest(moves->map, LAST_KEY);
    return last ? last->batch.end : 0;
}

static const struct timer_hold *taken_of(const struct timer_moves *moves, int64_t series)
{
    uint8_t key[NUMBER_BYTES];
    store_be64(key, (uint64_t)series);
    return replicated_map_latest(moves->map, (struct bytes){key, sizeof key});
}

bool timer_moves_has_taken(const struct timer_moves *moves, struct moved_batch batch)
{
    const struct timer_hold *taken = taken_of(moves, batch.series);
    return taken && taken->batch.end >= batch.end;
}

/* A recall in this group was for another send of that id and time. A millisecond later, the timer
 * is out of its reach. */
static void avoid_recalls(struct timers *timers, struct record *record, struct buffer *properties)
{
    int64_t due_ms = parked_timer_of(record, timers->apache_precision_ms).key.due_ms;
    while (timers_is_recalled(timers, record))
        set_due(record, ++due_ms, properties);
}

/* The topic may have fewer queues here. */
static bool readdress(const struct timer_moves *moves, struct record *record,
                      struct buffer *properties, struct refusal *refusal)
{
    static const char *const replaced[] = {"REAL_QID", NULL};
    struct bytes name = properties_get(record->properties, BYTES("REAL_TOPIC"));
    int64_t queue_id = properties_get_int(record->properties, BYTES("REAL_QID"), -1);
    if (!bytes_equal(record->topic, BYTES(TIMER_TOPIC)) || !record_is_queued(record) ||
        topic_is_closed(name))
        return refuse(refusal, REASON_BAD_MESSAGE, "the batch has a record that is no timer");
    const struct topic *topic = topics_need(moves->topics, name, refusal);
    if (!topic)
        return false;
    properties_copy_without(properties, record->properties, replaced);
    properties_add_int(properties, BYTES("REAL_QID"),
                       MAX_OF(queue_id, 0) % MAX_OF(topic->read_queues, 1));
    record->properties = buffer_bytes(properties);
    avoid_recalls(moves->timers, record, properties);
    record->queue_id = 0;
    record->prepared_offset = 0;
    return delivery_batch_check_size(moves->timers->journal->store, record, refusal);
}

bool timer_moves_take(struct timer_moves *moves, struct moved_batch batch, struct bytes records,
                      struct refusal *refusal)
{
    struct record parked[DELIVERY_BATCH_MAX_MESSAGES + 1];
    struct buffer properties[DELIVERY_BATCH_MAX_MESSAGES] = {0};
    bool ok = check_writable(moves, refusal) && timers_check_loaded(moves->timers, refusal);
    if (timer_moves_has_taken(moves, batch)) {
        batch.end = taken_of(moves, batch.series)->batch.end;
        records = NO_BYTES;
    }
    size_t count = 0;
    for (; ok && records.size; count++) {
        if (count == COUNT_OF(properties) || !record_decode(records, &parked[count], &refusal->why))
            ok = refuse(refusal, REASON_BAD_MESSAGE, "the batch is damaged, or too long");
        ok = ok && readdress(moves, &parked[count], &properties[count], refusal);
        if (ok)
            records = bytes_after(records, parked[count].size);
    }
    uint8_t key[NUMBER_BYTES], end[NUMBER_BYTES];
    store_be64(key, (uint64_t)batch.series);
    store_be64(end, (uint64_t)batch.end);
    ok = ok && replicated_map_append_with(moves->map, (struct bytes){key, sizeof key},
                                          (struct bytes){end, sizeof end}, parked, count, refusal);
    for (size_t i = 0; i < COUNT_OF(properties); i++)
        buffer_free(&properties[i]);
    return ok;
}

static void lead(void *arg)
{
    struct timer_moves *moves = arg;
    moves->series = (int64_t)random_id();
    moves->has_begun = false;
}

static const struct leader_calls leader_calls = {.lead = lead};
static const struct replicated_map_kind moves_kind = {.name = "timer_moves",
                                                      .parsed_bytes = sizeof(struct timer_hold),
                                                      .parse = parse,
                                                      .latest_changed = follow_hold};

struct timer_moves *timer_moves_new(struct timers *timers, const struct topics *topics)
{
    struct timer_moves *moves = NEW(struct timer_moves);
    *moves = (struct timer_moves){timers, topics};
    moves->map = replicated_map_new(timers->journal, &moves_kind, moves);
    leader_watch_add(timers->journal->leader_watch, &leader_calls, moves);
    return moves;
}

void timer_moves_free(struct timer_moves *moves)
{
    replicated_map_free(moves->map);
    free(moves);
}
