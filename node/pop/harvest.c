#include "node/pop/harvest.h"

#include "node/consume/fetch.h"
#include "store/properties.h"

static struct store *store_of(const struct harvest *harvest)
{
    return harvest->sources->metadata->journal->store;
}

static bool has_room(const struct harvest *harvest)
{
    return harvest->count < harvest->max_messages && harvest->body.size < FETCH_MAX_BYTES / 2;
}

/* Lists a message as "0 queue offset,offset"; the 0 says that no retry topic is involved. */
static void list_offset(struct harvest *harvest, int32_t queue_id, uint64_t offset, bool first)
{
    harvest->count++;
    if (!first) {
        buffer_printf(&harvest->message_offsets, ",%llu", (unsigned long long)offset);
        return;
    }
    struct buffer *lists[] = {&harvest->start_offsets, &harvest->message_offsets};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        buffer_printf(lists[i], "%s0 %d %llu", lists[i]->size ? ";" : "", queue_id,
                      (unsigned long long)offset);
}

static void hand_out(struct harvest *harvest, struct position position, uint64_t offset,
                     struct flight flight, bool first)
{
    flight.pop_ms = harvest->pop_ms;
    flight.visible_ms = harvest->pop_ms + harvest->invisible_ms;
    flight.attempt = harvest->attempt;
    flights_put(harvest->sources->flights, position, offset, flight);
    list_offset(harvest, position.queue_id, offset, first);
}

static void add_again(struct harvest *harvest, struct record record, const struct flight *flight)
{
    struct buffer properties = {0};
    buffer_add(&properties, record.properties);
    properties_add_int(&properties, BYTES("1ST_POP_TIME"), flight->first_pop_ms);
    if (record_stored_properties_size(buffer_bytes(&properties)) <= PROPERTIES_MAX_BYTES)
        record.properties = buffer_bytes(&properties);
    record_add_encoded(&harvest->body, &record);
    buffer_free(&properties);
}

/* A pop that is tried again, its answer lost, is no new delivery. */
static bool is_same_attempt(const struct harvest *harvest, const struct flight *flight)
{
    return harvest->attempt && flight->attempt == harvest->attempt;
}

static void count_delivery(const struct harvest *harvest, struct record *record,
                           struct flight *flight)
{
    flight->deliveries += !is_same_attempt(harvest, flight);
    record->reconsume_times =
        (int32_t)MIN_OF(record->reconsume_times + flight->deliveries - 1, INT32_MAX);
}

static void redeliver(struct harvest *harvest, struct position position, struct record record,
                      bool first)
{
    const struct pop_sources *sources = harvest->sources;
    struct flight flight = *flights_find(sources->flights, position, record.queue_offset);
    /* A crash may have kept some flights of a pop, and cut off the others with the cursor's move.
     * That pop was never answered, so all its messages are still new. */
    if (flights_cursor(sources->flights, position) <= (int64_t)record.queue_offset) {
        flights_remove(sources->flights, position, record.queue_offset);
        harvest->next_visible_ms = harvest->pop_ms;
        return;
    }
    count_delivery(harvest, &record, &flight);

    struct refusal refusal;
    struct record failed = record;
    failed.reconsume_times--;
    /* If the dead letter is refused, delivering it again beats losing it. */
    if (flight.deliveries - 1 > harvest->max_retries &&
        retries_bury(sources->retries, position.group, &failed, &refusal)) {
        flights_remove(sources->flights, position, record.queue_offset);
        harvest->next_visible_ms = harvest->pop_ms;
        return;
    }
    add_again(harvest, record, &flight);
    hand_out(harvest, position, record.queue_offset, flight, first);
}

static enum read_status take_due(struct harvest *harvest, struct position position,
                                 struct queue *queue, const struct due_flights *due,
                                 struct error *err)
{
    size_t before = harvest->count;
    for (size_t i = 0; i < due->count && has_room(harvest); i++) {
        struct record record;
        struct slice slice;
        enum read_status status = READ_GONE;
        if (due->offsets[i] >= queue_min_offset(queue) && due->offsets[i] < queue_max_offset(queue))
            status = store_read_at(store_of(harvest), queue, due->offsets[i], &record, &slice, err);
        else
            flights_remove(harvest->sources->flights, position, due->offsets[i]);
        if (status == READ_COLD || status == READ_DAMAGED)
            return status;
        if (status == READ_OK) {
            redeliver(harvest, position, record, harvest->count == before);
            slice_release(&slice);
        } else {
            harvest->next_visible_ms = harvest->pop_ms;
        }
    }
    return READ_OK;
}

static enum read_status find_cursor(struct harvest *harvest, struct position position,
                                    struct queue *queue, uint64_t *cursor)
{
    struct flights *flights = harvest->sources->flights;
    uint64_t min = queue_min_offset(queue);
    uint64_t max = queue_max_offset(queue);
    int64_t known = flights_cursor(flights, position);
    if (known != NO_OFFSET) {
        *cursor = MAX_OF((uint64_t)known, min);
        if (*cursor > max)
            flights_restart(flights, position, *cursor = max);
        return READ_OK;
    }
    bool young = harvest->from_start;
    if (!young && queue_is_young(store_of(harvest), queue, &young) == READ_COLD)
        return READ_COLD;
    *cursor = young ? min : max;
    flights_move_cursor(flights, position, *cursor);
    return READ_OK;
}

static enum read_status take_new(struct harvest *harvest, struct position position,
                                 struct queue *queue, struct error *err)
{
    struct slice slices[DUE_MAX];
    uint64_t offsets[DUE_MAX];
    struct fetch fetch = {.queue = queue,
                          .filter = harvest->filter,
                          .max_messages = harvest->max_messages - harvest->count,
                          .max_bytes = FETCH_MAX_BYTES / 2,
                          .slices = slices,
                          .queue_offsets = offsets};
    enum read_status status = find_cursor(harvest, position, queue, &fetch.next);
    uint64_t cursor = fetch.next;
    if (status != READ_OK)
        return status;
    if (has_room(harvest) && !harvest->only_again && cursor < queue_max_offset(queue))
        status = fetch_messages(store_of(harvest), &fetch, err);
    for (size_t i = 0; i < fetch.count; i++) {
        buffer_add(&harvest->body, slices[i].bytes);
        slice_release(&slices[i]);
        hand_out(harvest, position, offsets[i],
                 (struct flight){.first_pop_ms = harvest->pop_ms, .deliveries = 1}, i == 0);
    }
    if (fetch.next != cursor)
        flights_move_cursor(harvest->sources->flights, position, fetch.next);
    harvest->remaining += queue_max_offset(queue) - fetch.next;
    if (status == READ_OK && fetch.next < queue_max_offset(queue))
        harvest->next_visible_ms = harvest->pop_ms;
    return status;
}

static void add_in_order(struct harvest *harvest, struct position position, struct slice slice,
                         uint64_t cursor, bool first)
{
    struct record record;
    struct error err;
    INVARIANT(record_decode(slice.bytes, &record, &err));
    const struct flight *known =
        flights_find(harvest->sources->flights, position, record.queue_offset);
    struct flight flight =
        known ? *known : (struct flight){.first_pop_ms = harvest->pop_ms, .deliveries = 1};
    if (known || record.queue_offset < cursor) {
        count_delivery(harvest, &record, &flight);
        add_again(harvest, record, &flight);
    } else {
        buffer_add(&harvest->body, slice.bytes);
    }
    hand_out(harvest, position, record.queue_offset, flight, first);
}

/* Goes back to the oldest unacknowledged message, and repeats all that follow it, acknowledged or
 * not. Otherwise a consumer would finish an earlier message after a later one. */
static enum read_status take_in_order(struct harvest *harvest, struct position position,
                                      struct queue *queue, const struct due_flights *due,
                                      struct error *err)
{
    struct flights *flights = harvest->sources->flights;
    uint64_t cursor = (uint64_t)MAX_OF(flights_cursor(flights, position), 0);
    struct slice slices[DUE_MAX];
    uint64_t offsets[DUE_MAX];
    size_t room = harvest->max_messages - harvest->count;
    struct fetch fetch = {.queue = queue,
                          .filter = harvest->filter,
                          .max_messages = harvest->only_again ? MIN_OF(room, due->count) : room,
                          .max_bytes = FETCH_MAX_BYTES / 2,
                          .next = MAX_OF(MIN_OF(due->offsets[0], cursor), queue_min_offset(queue)),
                          .slices = slices,
                          .queue_offsets = offsets};
    enum read_status status = fetch_messages(store_of(harvest), &fetch, err);
    for (size_t i = 0; i < fetch.count; i++) {
        add_in_order(harvest, position, slices[i], cursor, i == 0);
        slice_release(&slices[i]);
    }
    /* A filter that has changed may have passed over some. */
    for (size_t i = 0, taken = 0; i < due->count && due->offsets[i] < fetch.next; i++) {
        while (taken < fetch.count && offsets[taken] < due->offsets[i])
            taken++;
        if (taken == fetch.count || offsets[taken] != due->offsets[i])
            flights_remove(flights, position, due->offsets[i]);
    }
    if (fetch.next != cursor)
        flights_move_cursor(flights, position, fetch.next);
    harvest->remaining += queue_max_offset(queue) - fetch.next;
    if (status == READ_OK)
        harvest->next_visible_ms = harvest->pop_ms;
    return status;
}

/* How many of the lowest due flights end here, as expired messages or as dead letters. */
static size_t count_ending(const struct harvest *harvest, struct position position,
                           const struct queue *queue, const struct due_flights *due)
{
    size_t count = 0;
    for (; count < due->count; count++) {
        uint64_t offset = due->offsets[count];
        if (offset >= queue_min_offset(queue) && offset < queue_max_offset(queue) &&
            flights_find(harvest->sources->flights, position, offset)->deliveries <=
                harvest->max_retries)
            break;
    }
    return count;
}

static enum read_status take_ordered(struct harvest *harvest, struct position position,
                                     struct queue *queue, struct due_flights *due,
                                     struct error *err)
{
    const struct flights *flights = harvest->sources->flights;
    if (is_same_attempt(harvest, flights_find(flights, position, due->offsets[0]))) {
        /* Flights past the cursor were no part of that attempt. */
        while (due->count > 1 &&
               (int64_t)due->offsets[due->count - 1] >= flights_cursor(flights, position))
            due->count--;
        return take_due(harvest, position, queue, due, err);
    }
    size_t ending = count_ending(harvest, position, queue, due);
    if (ending == 0)
        return has_room(harvest) ? take_in_order(harvest, position, queue, due, err) : READ_OK;
    due->count = ending;
    return take_due(harvest, position, queue, due, err);
}

enum read_status harvest_queue(struct harvest *harvest, struct position position, struct error *err)
{
    const struct pop_sources *sources = harvest->sources;
    struct queue *queue = store_find_queue(store_of(harvest), position.topic, position.queue_id);
    int64_t reset = progress_take_reset(sources->progress, position);
    if (reset != NO_OFFSET)
        flights_restart(sources->flights, position, (uint64_t)reset);

    struct due_flights due;
    flights_due(sources->flights, position, harvest->pop_ms, harvest->attempt, &due);
    harvest->next_visible_ms = MIN_OF(harvest->next_visible_ms, due.next_visible_ms);
    if (harvest->ordered && due.any_hidden)
        return READ_OK;
    if (harvest->ordered && due.count)
        return take_ordered(harvest, position, queue, &due, err);
    /* One answer lists a queue once, so it holds either kind but not both. */
    return due.count ? take_due(harvest, position, queue, &due, err)
                     : take_new(harvest, position, queue, err);
}

void harvest_free(struct harvest *harvest)
{
    buffer_free(&harvest->body);
    buffer_free(&harvest->start_offsets);
    buffer_free(&harvest->message_offsets);
}
