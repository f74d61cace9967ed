#include "node/broker/pop/pop_batch.h"

#include "common/clock.h"
#include "common/memory.h"
#include "node/broker/consume/fetch.h"
#include "store/properties.h"

_Static_assert(POP_MAX_MESSAGES <= DUE_MAX, "a pop's messages must fit the arrays here");

/* Changes in quick succession move a handle ahead of the clock. Further ahead, the clock was wrong.
 */
#define HANDLE_LEAD_MAX_MS 1000

static struct store *store_of(const struct pop_batch *batch)
{
    return batch->sources->journal->store;
}

static const struct deletions *deletions_at(const struct pop_batch *batch, struct position position)
{
    return deletions_for_readers(batch->sources->metadata->deletions, position.topic);
}

static bool is_deleted(const struct pop_batch *batch, struct position position,
                       const struct record *record)
{
    const struct deletions *deletions = deletions_at(batch, position);
    return deletions && deletions_cover(deletions, record);
}

static bool has_room(const struct pop_batch *batch)
{
    return batch->count < batch->max_messages && batch->body.size < FETCH_MAX_BYTES / 2;
}

static void list_message(struct pop_batch *batch, struct position position, uint64_t offset)
{
    INVARIANT(batch->count < batch->max_messages);
    if (!batch->messages)
        batch->messages = allocate(batch->max_messages * sizeof *batch->messages);
    batch->messages[batch->count++] = (struct popped_message){position.queue_id, offset};
}

static void put_popped(const struct pop_batch *batch, struct position position, uint64_t offset,
                       struct inflight_message popped)
{
    popped.pop_ms = batch->pop_ms;
    popped.visible_ms = batch->now_ms + batch->invisible_ms;
    popped.attempt = batch->attempt;
    inflight_put(batch->sources->inflight, position, offset, popped);
}

/* The pop's time is the receipt handle of all its messages. Unless it is later than a message's
 * earlier handles, their holder could acknowledge this delivery or hide it. */
static void outdate_handle(struct pop_batch *batch, struct position position, int64_t old_pop_ms)
{
    if (old_pop_ms < batch->pop_ms || old_pop_ms - batch->now_ms > HANDLE_LEAD_MAX_MS)
        return;
    batch->pop_ms = old_pop_ms + 1;
    for (size_t i = 0; i < batch->count; i++) {
        uint64_t offset = batch->messages[i].queue_offset;
        position.queue_id = batch->messages[i].queue_id;
        const struct inflight_message *taken =
            inflight_find(batch->sources->inflight, position, offset);
        if (taken)
            put_popped(batch, position, offset, *taken);
    }
}

static void hand_out(struct pop_batch *batch, struct position position, uint64_t offset,
                     struct inflight_message popped)
{
    outdate_handle(batch, position, popped.pop_ms);
    put_popped(batch, position, offset, popped);
    list_message(batch, position, offset);
}

static void add_again(struct pop_batch *batch, struct record record,
                      const struct inflight_message *popped)
{
    struct buffer properties = {0};
    buffer_add(&properties, record.properties);
    properties_add_int(&properties, BYTES("1ST_POP_TIME"), popped->first_pop_ms);
    if (record_stored_properties_size(buffer_bytes(&properties)) <= PROPERTIES_MAX_BYTES)
        record.properties = buffer_bytes(&properties);
    record_add_encoded(&batch->body, &record);
    buffer_free(&properties);
}

/* A pop that is tried again, its answer lost, is no new delivery. */
static bool is_same_attempt(const struct pop_batch *batch, const struct inflight_message *popped)
{
    return batch->attempt && popped->attempt == batch->attempt;
}

static void count_delivery(const struct pop_batch *batch, struct record *record,
                           struct inflight_message *popped)
{
    popped->deliveries += !is_same_attempt(batch, popped);
    record->reconsume_times =
        (int32_t)MIN_OF(record->reconsume_times + popped->deliveries - 1, INT32_MAX);
}

static void redeliver(struct pop_batch *batch, struct position position, struct record record)
{
    const struct pop_sources *sources = batch->sources;
    struct inflight_message popped =
        *inflight_find(sources->inflight, position, record.queue_offset);
    /* A crash may have kept some in-flight messages of a pop, and cut off the others with the
     * cursor's move. That pop was never answered, so all its messages are still new. */
    bool was_cut_off = inflight_cursor(sources->inflight, position) <= (int64_t)record.queue_offset;
    if (was_cut_off || is_deleted(batch, position, &record)) {
        inflight_remove(sources->inflight, position, record.queue_offset);
        batch->next_visible_ms = batch->now_ms;
        return;
    }
    count_delivery(batch, &record, &popped);

    struct refusal refusal;
    struct record failed = record;
    failed.reconsume_times--;
    /* If the dead letter is refused, delivering it again beats losing it. */
    if (popped.deliveries - 1 > batch->max_retries &&
        retries_bury(sources->retries, position.group, &failed, &refusal)) {
        inflight_remove(sources->inflight, position, record.queue_offset);
        batch->next_visible_ms = batch->now_ms;
        return;
    }
    add_again(batch, record, &popped);
    hand_out(batch, position, record.queue_offset, popped);
}

static enum read_status take_due(struct pop_batch *batch, struct position position,
                                 struct queue *queue, const struct due_inflight *due,
                                 struct read_miss *miss)
{
    for (size_t i = 0; i < due->count && has_room(batch); i++) {
        struct record record;
        struct slice slice;
        enum read_status status = READ_GONE;
        if (due->offsets[i] >= queue_min_offset(queue) && due->offsets[i] < queue_max_offset(queue))
            status = store_read_at(store_of(batch), queue, due->offsets[i], &record, &slice, miss);
        else
            inflight_remove(batch->sources->inflight, position, due->offsets[i]);
        if (status == READ_COLD || read_has_failed(status))
            return status;
        if (status == READ_OK) {
            redeliver(batch, position, record);
            slice_release(&slice);
        } else {
            batch->next_visible_ms = batch->now_ms;
        }
    }
    return READ_OK;
}

static enum read_status find_cursor(struct pop_batch *batch, struct position position,
                                    struct queue *queue, uint64_t *cursor, struct read_miss *miss)
{
    struct inflight *inflight = batch->sources->inflight;
    uint64_t min = queue_min_offset(queue);
    uint64_t max = queue_max_offset(queue);
    int64_t known = inflight_cursor(inflight, position);
    if (known != NO_OFFSET) {
        *cursor = MAX_OF((uint64_t)known, min);
        if (*cursor > max)
            inflight_restart(inflight, position, *cursor = max);
        return READ_OK;
    }
    int64_t start = (int64_t)min;
    if (!batch->from_start &&
        !progress_find_start(batch->sources->progress, position, &start, miss))
        return READ_COLD;
    *cursor = start == NO_OFFSET ? max : (uint64_t)start;
    inflight_move_cursor(inflight, position, *cursor);
    return READ_OK;
}

static enum read_status take_new(struct pop_batch *batch, struct position position,
                                 struct queue *queue, struct read_miss *miss)
{
    struct slice slices[DUE_MAX];
    uint64_t offsets[DUE_MAX];
    struct fetch fetch = {.queue = queue,
                          .deletions = deletions_at(batch, position),
                          .filter = batch->filter,
                          .max_messages = batch->max_messages - batch->count,
                          .max_bytes = FETCH_MAX_BYTES / 2,
                          .slices = slices,
                          .queue_offsets = offsets};
    enum read_status status = find_cursor(batch, position, queue, &fetch.next, miss);
    uint64_t cursor = fetch.next;
    if (status != READ_OK)
        return status;
    if (has_room(batch) && !batch->only_again && cursor < queue_max_offset(queue))
        status = fetch_messages(store_of(batch), &fetch, miss);
    for (size_t i = 0; i < fetch.count; i++) {
        buffer_add(&batch->body, slices[i].bytes);
        slice_release(&slices[i]);
        hand_out(batch, position, offsets[i],
                 (struct inflight_message){.first_pop_ms = batch->now_ms, .deliveries = 1});
    }
    if (fetch.next != cursor)
        inflight_move_cursor(batch->sources->inflight, position, fetch.next);
    batch->remaining += queue_max_offset(queue) - fetch.next;
    if (status == READ_OK && fetch.next < queue_max_offset(queue))
        batch->next_visible_ms = batch->now_ms;
    return status;
}

static void add_in_order(struct pop_batch *batch, struct position position, struct slice slice,
                         uint64_t cursor)
{
    struct record record;
    struct error err;
    INVARIANT(record_decode(slice.bytes, &record, &err));
    const struct inflight_message *known =
        inflight_find(batch->sources->inflight, position, record.queue_offset);
    struct inflight_message popped =
        known ? *known : (struct inflight_message){.first_pop_ms = batch->now_ms, .deliveries = 1};
    if (known || record.queue_offset < cursor) {
        count_delivery(batch, &record, &popped);
        add_again(batch, record, &popped);
    } else {
        buffer_add(&batch->body, slice.bytes);
    }
    hand_out(batch, position, record.queue_offset, popped);
}

/* Goes back to the oldest unacknowledged message, and repeats all that follow it, acknowledged or
 * not. Otherwise a consumer would finish an earlier message after a later one. */
static enum read_status take_in_order(struct pop_batch *batch, struct position position,
                                      struct queue *queue, const struct due_inflight *due,
                                      struct read_miss *miss)
{
    struct inflight *inflight = batch->sources->inflight;
    uint64_t cursor = (uint64_t)MAX_OF(inflight_cursor(inflight, position), 0);
    struct slice slices[DUE_MAX];
    uint64_t offsets[DUE_MAX];
    size_t room = batch->max_messages - batch->count;
    struct fetch fetch = {.queue = queue,
                          .deletions = deletions_at(batch, position),
                          .filter = batch->filter,
                          .max_messages = batch->only_again ? MIN_OF(room, due->count) : room,
                          .max_bytes = FETCH_MAX_BYTES / 2,
                          .next = MAX_OF(MIN_OF(due->offsets[0], cursor), queue_min_offset(queue)),
                          .slices = slices,
                          .queue_offsets = offsets};
    enum read_status status = fetch_messages(store_of(batch), &fetch, miss);
    for (size_t i = 0; i < fetch.count; i++) {
        add_in_order(batch, position, slices[i], cursor);
        slice_release(&slices[i]);
    }
    /* A filter that has changed may have passed over some. */
    for (size_t i = 0, taken = 0; i < due->count && due->offsets[i] < fetch.next; i++) {
        while (taken < fetch.count && offsets[taken] < due->offsets[i])
            taken++;
        if (taken == fetch.count || offsets[taken] != due->offsets[i])
            inflight_remove(inflight, position, due->offsets[i]);
    }
    if (fetch.next != cursor)
        inflight_move_cursor(inflight, position, fetch.next);
    batch->remaining += queue_max_offset(queue) - fetch.next;
    if (status == READ_OK)
        batch->next_visible_ms = batch->now_ms;
    return status;
}

/* How many of the lowest due in-flight messages end here, as expired messages or as dead letters.
 */
static size_t count_ending(const struct pop_batch *batch, struct position position,
                           const struct queue *queue, const struct due_inflight *due)
{
    size_t count = 0;
    for (; count < due->count; count++) {
        uint64_t offset = due->offsets[count];
        if (offset >= queue_min_offset(queue) && offset < queue_max_offset(queue) &&
            inflight_find(batch->sources->inflight, position, offset)->deliveries <=
                batch->max_retries)
            break;
    }
    return count;
}

static enum read_status take_ordered(struct pop_batch *batch, struct position position,
                                     struct queue *queue, struct due_inflight *due,
                                     struct read_miss *miss)
{
    const struct inflight *inflight = batch->sources->inflight;
    if (is_same_attempt(batch, inflight_find(inflight, position, due->offsets[0]))) {
        /* In-flight messages past the cursor were no part of that attempt. */
        while (due->count > 1 &&
               (int64_t)due->offsets[due->count - 1] >= inflight_cursor(inflight, position))
            due->count--;
        return take_due(batch, position, queue, due, miss);
    }
    size_t ending = count_ending(batch, position, queue, due);
    if (ending == 0)
        return has_room(batch) ? take_in_order(batch, position, queue, due, miss) : READ_OK;
    due->count = ending;
    return take_due(batch, position, queue, due, miss);
}

enum read_status pop_batch_queue(struct pop_batch *batch, struct position position,
                                 struct read_miss *miss)
{
    const struct pop_sources *sources = batch->sources;
    struct queue *queue = store_find_queue(store_of(batch), position.topic, position.queue_id);
    int64_t reset = progress_take_reset(sources->progress, position);
    if (reset != NO_OFFSET)
        inflight_restart(sources->inflight, position, (uint64_t)reset);

    struct due_inflight due;
    inflight_due(sources->inflight, position, batch->now_ms, batch->attempt, &due);
    batch->next_visible_ms = MIN_OF(batch->next_visible_ms, due.next_visible_ms);
    if (batch->ordered && due.any_hidden)
        return READ_OK;
    if (batch->ordered && due.count)
        return take_ordered(batch, position, queue, &due, miss);
    /* One answer lists a queue once, so it holds either kind but not both. */
    return due.count ? take_due(batch, position, queue, &due, miss)
                     : take_new(batch, position, queue, miss);
}

static enum read_status peek_at(struct pop_batch *batch, struct position position,
                                struct queue *queue, uint64_t offset, struct read_miss *miss)
{
    if (offset < queue_min_offset(queue) || offset >= queue_max_offset(queue))
        return READ_OK;
    struct record record;
    struct slice slice;
    enum read_status status = store_read_at(store_of(batch), queue, offset, &record, &slice, miss);
    if (status == READ_OK) {
        if (!is_deleted(batch, position, &record)) {
            buffer_add(&batch->body, slice.bytes);
            list_message(batch, position, offset);
        }
        slice_release(&slice);
    }
    return status == READ_COLD || read_has_failed(status) ? status : READ_OK;
}

static enum read_status peek_new(struct pop_batch *batch, struct position position,
                                 struct queue *queue, uint64_t cursor, struct read_miss *miss)
{
    struct slice slices[DUE_MAX];
    uint64_t offsets[DUE_MAX];
    struct fetch fetch = {.queue = queue,
                          .deletions = deletions_at(batch, position),
                          .max_messages = batch->max_messages - batch->count,
                          .max_bytes = FETCH_MAX_BYTES / 2,
                          .next = cursor,
                          .slices = slices,
                          .queue_offsets = offsets};
    enum read_status status = fetch_messages(store_of(batch), &fetch, miss);
    for (size_t i = 0; i < fetch.count; i++) {
        buffer_add(&batch->body, slices[i].bytes);
        slice_release(&slices[i]);
        list_message(batch, position, offsets[i]);
    }
    return status;
}

enum read_status pop_batch_peek(struct pop_batch *batch, struct position position,
                                struct read_miss *miss)
{
    const struct pop_sources *sources = batch->sources;
    struct queue *queue = store_find_queue(store_of(batch), position.topic, position.queue_id);
    struct due_inflight due = {.next_visible_ms = INT64_MAX};
    int64_t known = inflight_cursor(sources->inflight, position);
    /* The next pop will forget what is in flight, and start at the reset's offset. */
    if (progress_awaits_reset(sources->progress, position))
        known = offsets_get(sources->metadata->offsets, position);
    else
        inflight_due(sources->inflight, position, batch->now_ms, batch->attempt, &due);
    batch->next_visible_ms = MIN_OF(batch->next_visible_ms, due.next_visible_ms);
    if (batch->ordered && due.any_hidden)
        return READ_OK;

    uint64_t end = queue_max_offset(queue);
    uint64_t cursor = MIN_OF(MAX_OF((uint64_t)MAX_OF(known, 0), queue_min_offset(queue)), end);
    batch->remaining += due.count + end - cursor;
    enum read_status status = READ_OK;
    for (size_t i = 0; status == READ_OK && i < due.count && has_room(batch); i++)
        status = peek_at(batch, position, queue, due.offsets[i], miss);
    if (status == READ_OK && has_room(batch) && !batch->only_again && cursor < end)
        status = peek_new(batch, position, queue, cursor, miss);
    return status;
}

void pop_batch_free(struct pop_batch *batch)
{
    buffer_free(&batch->body);
    free(batch->messages);
}

void pop_batch_take_back(const struct pop_sources *sources, const struct receipt_handle *handle)
{
    const struct inflight_message *found =
        inflight_find(sources->inflight, handle->position, handle->queue_offset);
    struct refusal shows_again_anyway;
    if (!found || found->pop_ms != handle->pop_ms ||
        !journal_admits(sources->journal, &shows_again_anyway))
        return;
    struct inflight_message popped = *found;
    popped.visible_ms = MIN_OF(popped.pop_ms, wall_ms());
    popped.deliveries--;
    popped.attempt = 0;
    inflight_put(sources->inflight, handle->position, handle->queue_offset, popped);
    (void)progress_flush(sources->progress, &shows_again_anyway);
}
