/* A flight's key is "topic@group@queue@offset", and its value the five numbers of struct flight,
 * big-endian. */
#include "node/pop/flights.h"

#include "common/memory.h"

#define FLIGHT_NUMBERS 5
#define COMMIT_MS 100
/* Any group may fill this much. */
#define SHARED_FLIGHTS 500000
/* Past that, a group may hold half of what is left of this, or else one pop's worth. */
#define RESERVED_FLIGHTS 250000

struct flights {
    const struct metadata *metadata;
    struct progress *progress;
    struct ledger *ledger;
    struct ledger *cursors;
    struct table lanes;        /* By position. They follow ledger_latest. */
    struct table group_counts; /* Each group's number of flights, unless that is 0. */
    size_t count;
    struct table moved; /* The positions whose committed offset may have to follow. */
    struct timer *commit_timer;
};

struct flight_key {
    struct position_key position;
    uint8_t rest[1 + DECIMAL_MAX_BYTES];
};

static struct bytes flight_key(struct position position, uint64_t queue_offset,
                               struct flight_key *room)
{
    uint8_t *text = (uint8_t *)room;
    size_t size = position_key(position, &room->position).size;
    text[size++] = '@';
    size += format_decimal((char *)text + size, (int64_t)queue_offset);
    return (struct bytes){text, size};
}

static uint64_t offset_of(struct bytes digits)
{
    int64_t offset = 0;
    bytes_to_int(digits, &offset);
    return (uint64_t)offset;
}

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    int64_t n[FLIGHT_NUMBERS] = {0};
    for (size_t i = 0; i < MIN_OF(FLIGHT_NUMBERS, value.size / 8); i++)
        n[i] = (int64_t)load_be64(value.data + 8 * i);
    *(struct flight *)parsed = (struct flight){n[0], n[1], n[2], n[3], n[4]};
}

static void lane_free(void *lane)
{
    lane_clear(lane);
    free(lane);
}

static void clear_index(struct flights *flights)
{
    table_clear(&flights->lanes, lane_free);
    table_clear(&flights->group_counts, free);
    flights->count = 0;
}

static void recount(struct flights *flights, struct bytes group, size_t before, size_t after)
{
    size_t *count = table_get(&flights->group_counts, group);
    if (!count)
        table_put(&flights->group_counts, group, count = NEW(size_t));
    *count = *count + after - before;
    flights->count = flights->count + after - before;
    if (*count == 0)
        free(table_remove(&flights->group_counts, group));
}

static void index_flight(void *module, struct bytes key)
{
    struct flights *flights = module;
    if (key.size == 0)
        clear_index(flights);
    const uint8_t *at = key.size ? memrchr(key.data, '@', key.size) : NULL;
    if (!at)
        return;
    struct bytes position = {key.data, (size_t)(at - key.data)};
    uint64_t offset = offset_of(bytes_after(key, position.size + 1));
    const struct flight *flight = ledger_latest(flights->ledger, key);
    struct lane *lane = table_get(&flights->lanes, position);
    if (!lane)
        table_put(&flights->lanes, position, lane = NEW(struct lane));
    size_t before = lane_count(lane);
    if (flight)
        lane_put(lane, offset, flight);
    else
        lane_remove(lane, offset);
    if (lane_count(lane) != before)
        recount(flights, position_of_key(position).group, before, lane_count(lane));
    if (lane_count(lane) == 0)
        lane_free(table_remove(&flights->lanes, position));
}

static const struct ledger_kind flights_kind = {
    .name = "pop_flights",
    .parsed_bytes = sizeof(struct flight),
    .parse = parse,
    .latest_changed = index_flight,
};

static const struct ledger_kind cursors_kind = {
    .name = "pop_cursors",
    .parsed_bytes = sizeof(struct committed),
    .parse = parse_committed,
};

static void note_moved(struct flights *flights, struct position position)
{
    struct position_key room;
    if (flights->moved.count == 0)
        timer_once(flights->commit_timer, COMMIT_MS);
    table_put(&flights->moved, position_key(position, &room), flights);
}

const struct flight *flights_find(const struct flights *flights, struct position position,
                                  uint64_t queue_offset)
{
    struct flight_key room;
    return ledger_latest(flights->ledger, flight_key(position, queue_offset, &room));
}

void flights_put(struct flights *flights, struct position position, uint64_t queue_offset,
                 struct flight flight)
{
    const int64_t n[FLIGHT_NUMBERS] = {flight.pop_ms, flight.visible_ms, flight.first_pop_ms,
                                       flight.deliveries, flight.attempt};
    uint8_t value[8 * FLIGHT_NUMBERS];
    for (size_t i = 0; i < FLIGHT_NUMBERS; i++)
        store_be64(value + 8 * i, (uint64_t)n[i]);
    struct flight_key room;
    struct bytes key = flight_key(position, queue_offset, &room);
    ledger_put(flights->ledger, key, (struct bytes){value, sizeof value});
}

void flights_remove(struct flights *flights, struct position position, uint64_t queue_offset)
{
    struct flight_key room;
    ledger_remove(flights->ledger, flight_key(position, queue_offset, &room));
    note_moved(flights, position);
}

int64_t flights_cursor(const struct flights *flights, struct position position)
{
    struct position_key room;
    const struct committed *cursor = ledger_latest(flights->cursors, position_key(position, &room));
    int64_t committed = offsets_get(flights->metadata->offsets, position);
    return cursor ? MAX_OF(cursor->offset, committed) : committed;
}

void flights_move_cursor(struct flights *flights, struct position position, uint64_t cursor)
{
    stage_committed(flights->cursors, position, (int64_t)cursor);
    note_moved(flights, position);
}

static struct lane *lane_of(const struct flights *flights, struct position position)
{
    struct position_key room;
    return table_get(&flights->lanes, position_key(position, &room));
}

void flights_restart(struct flights *flights, struct position position, uint64_t cursor)
{
    for (const struct lane *lane; (lane = lane_of(flights, position));)
        flights_remove(flights, position, lane_lowest(lane));
    offsets_commit(flights->metadata->offsets, position, (int64_t)cursor);
    flights_move_cursor(flights, position, cursor);
}

void flights_due(struct flights *flights, struct position position, int64_t now_ms, int64_t attempt,
                 struct due_flights *due)
{
    struct lane *lane = lane_of(flights, position);
    if (lane)
        lane_due(lane, now_ms, attempt, due);
    else
        *due = (struct due_flights){.next_visible_ms = INT64_MAX};
}

static void commit_position(struct flights *flights, struct position position)
{
    int64_t oldest = flights_cursor(flights, position);
    const struct lane *lane = lane_of(flights, position);
    if (lane)
        oldest = MIN_OF(oldest, (int64_t)lane_lowest(lane));
    if (oldest > offsets_get(flights->metadata->offsets, position))
        progress_commit(flights->progress, position, oldest);
}

void flights_note_progress(struct flights *flights)
{
    if (journal_is_master(flights->metadata->journal))
        TABLE_FOREACH (at, &flights->moved)
            commit_position(flights, position_of_key(at.key));
    table_clear(&flights->moved, NULL);
}

static void commit_moved(void *flights)
{
    flights_note_progress(flights);
}

struct flights *flights_new(const struct metadata *metadata, struct progress *progress)
{
    struct flights *flights = NEW(struct flights);
    flights->metadata = metadata;
    flights->progress = progress;
    flights->ledger = ledger_new(metadata->journal, &flights_kind, flights);
    flights->cursors = ledger_new(metadata->journal, &cursors_kind, flights);
    flights->commit_timer = timer_new(metadata->journal->loop, commit_moved, flights);
    /* In this order, a log that is cut between the two repeats messages rather than skip them. */
    progress_add_ledger(progress, flights->ledger);
    progress_add_ledger(progress, flights->cursors);
    return flights;
}

void flights_free(struct flights *flights)
{
    timer_free(flights->commit_timer);
    ledger_free(flights->ledger);
    ledger_free(flights->cursors);
    clear_index(flights);
    table_clear(&flights->moved, NULL);
    free(flights);
}

bool flights_have_room(const struct flights *flights, struct bytes group)
{
    const size_t *own = table_get(&flights->group_counts, group);
    return flights->count < SHARED_FLIGHTS || !own || *own < DUE_MAX ||
           flights->count + 2 * *own < SHARED_FLIGHTS + RESERVED_FLIGHTS;
}
