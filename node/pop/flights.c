/* A flight's key is "topic@group@queue@offset", and its value the five numbers of struct flight,
 * big-endian. */
#include "node/pop/flights.h"

#include "common/memory.h"

#define FLIGHT_NUMBERS 5
#define COMMIT_MS 100

/* One queue's flights. It may list offsets that have landed, but misses none. */
struct lane {
    struct table offsets;
    int64_t earliest_visible_ms;
};

struct flights {
    const struct metadata *metadata;
    struct progress *progress;
    struct ledger *ledger;
    struct ledger *cursors;
    struct table lanes;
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
    table_clear(&((struct lane *)lane)->offsets, NULL);
    free(lane);
}

static void index_flight(void *module, struct bytes key)
{
    struct flights *flights = module;
    const uint8_t *at = key.size ? memrchr(key.data, '@', key.size) : NULL;
    if (!at)
        return;
    struct bytes position = {key.data, (size_t)(at - key.data)};
    struct bytes digits = bytes_after(key, position.size + 1);
    const struct flight *flight = ledger_latest(flights->ledger, key);
    struct lane *lane = table_get(&flights->lanes, position);
    if (flight && !lane) {
        lane = NEW(struct lane);
        table_put(&flights->lanes, position, lane);
    }
    if (flight) {
        table_put(&lane->offsets, digits, lane);
        lane->earliest_visible_ms = MIN_OF(lane->earliest_visible_ms, flight->visible_ms);
    } else if (lane && !ledger_get(flights->ledger, key)) {
        table_remove(&lane->offsets, digits);
        if (lane->offsets.count == 0)
            lane_free(table_remove(&flights->lanes, position));
    }
}

static const struct ledger_kind flights_kind = {
    .name = "pop_flights",
    .parsed_bytes = sizeof(struct flight),
    .parse = parse,
    .changed = index_flight,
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
    index_flight(flights, key);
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

static const struct table *offsets_in(const struct flights *flights, struct position position)
{
    static const struct table none;
    struct position_key room;
    const struct lane *lane = table_get(&flights->lanes, position_key(position, &room));
    return lane ? &lane->offsets : &none;
}

void flights_restart(struct flights *flights, struct position position, uint64_t cursor)
{
    TABLE_FOREACH (at, offsets_in(flights, position))
        flights_remove(flights, position, offset_of(at.key));
    offsets_commit(flights->metadata->offsets, position, (int64_t)cursor);
    flights_move_cursor(flights, position, cursor);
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

void flights_due(struct flights *flights, struct position position, int64_t now_ms, bool exact,
                 int64_t attempt, struct due_flights *due)
{
    *due = (struct due_flights){.next_visible_ms = INT64_MAX};
    struct position_key room;
    struct lane *lane = table_get(&flights->lanes, position_key(position, &room));
    if (!lane)
        return;
    if (!exact && now_ms < lane->earliest_visible_ms) {
        due->next_visible_ms = lane->earliest_visible_ms;
        return;
    }
    TABLE_FOREACH (at, &lane->offsets) {
        uint64_t offset = offset_of(at.key);
        const struct flight *flight = flights_find(flights, position, offset);
        if (!flight)
            continue;
        if (flight->visible_ms <= now_ms || (attempt && flight->attempt == attempt)) {
            keep_lowest(due, offset);
        } else {
            due->any_hidden = true;
            due->next_visible_ms = MIN_OF(due->next_visible_ms, flight->visible_ms);
        }
    }
    /* An unconfirmed change may yet be undone, so look again in a second at the latest. */
    lane->earliest_visible_ms = due->count ? 0 : MIN_OF(due->next_visible_ms, now_ms + 1000);
}

static void commit_position(struct flights *flights, struct position position)
{
    int64_t oldest = flights_cursor(flights, position);
    TABLE_FOREACH (at, offsets_in(flights, position)) {
        uint64_t offset = offset_of(at.key);
        if ((int64_t)offset < oldest && flights_find(flights, position, offset))
            oldest = (int64_t)offset;
    }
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
    table_clear(&flights->lanes, lane_free);
    table_clear(&flights->moved, NULL);
    free(flights);
}

size_t flights_count(const struct flights *flights)
{
    return ledger_count(flights->ledger);
}
