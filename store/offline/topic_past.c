#include "store/offline/topic_past.h"

#include "common/memory.h"
#include "common/pack.h"
#include "store/commit/apply.h"
#include "store/queue/queues.h"
#include "store/retention/trim.h"
#include "store/trim.h"

struct gap {
    uint64_t first;
    uint64_t end;
};

/* What could be read of a queue at the oldest checkpoint, in the archive or the log. */
struct saved_queue {
    uint64_t min;
    uint64_t next;
    uint64_t log_from;
};

static void past_queue_free(void *arg)
{
    struct past_queue *queue = arg;
    if (queue)
        buffer_free(&queue->gaps);
    free(queue);
}

static struct bytes key_of(const int32_t *id)
{
    return (struct bytes){(const uint8_t *)id, sizeof *id};
}

const struct past_queue *topic_past_queue(const struct topic_past *past, int32_t id)
{
    const struct past_queue *queue = table_get(&past->queues, key_of(&id));
    return queue && queue->first < queue->next ? queue : NULL;
}

static void raise_first(struct topic_past *past, int32_t id, uint64_t floor)
{
    struct past_queue *queue = table_get(&past->queues, key_of(&id));
    if (queue)
        queue->first = MIN_OF(MAX_OF(queue->first, floor), queue->next);
}

uint64_t past_queue_count_before(const struct past_queue *queue, uint64_t offset)
{
    offset = MIN_OF(MAX_OF(offset, queue->first), queue->next);
    uint64_t count = offset - queue->first;
    const struct gap *gaps = (const struct gap *)queue->gaps.data;
    for (size_t i = 0; i < queue->gaps.size / sizeof *gaps; i++) {
        uint64_t first = MAX_OF(gaps[i].first, queue->first), end = MIN_OF(gaps[i].end, offset);
        count -= end - MIN_OF(first, end);
    }
    return count;
}

static void skip_to(struct past_queue *queue, uint64_t next)
{
    struct gap gap = {queue->next, next};
    if (gap.first >= gap.end)
        return;
    buffer_add(&queue->gaps, (struct bytes){(const uint8_t *)&gap, sizeof gap});
    queue->next = next;
}

/* An object may outlive messages that have expired, or are of an earlier topic of the name. */
static bool last_was_readable(const struct topic_past *past, const struct past_queue *queue)
{
    const struct saved_queue *saved = table_get(&past->saved, key_of(&queue->id));
    return queue->is_in_log ||
           (saved && queue->log_last >= saved->log_from && queue->next > saved->min);
}

static void note_message(struct topic_past *past, const struct record *record)
{
    if (past->is_deleted)
        table_clear(&past->queues, past_queue_free);
    past->is_deleted = false;
    struct past_queue *queue = table_get(&past->queues, key_of(&record->queue_id));
    if (!queue || record->queue_offset < queue->next ||
        (record->queue_offset > queue->next && !last_was_readable(past, queue))) {
        queue = NEW(struct past_queue);
        *queue = (struct past_queue){record->queue_id, record->queue_offset, record->queue_offset,
                                     record->offset};
        past_queue_free(table_put(&past->queues, key_of(&record->queue_id), queue));
    }
    skip_to(queue, record->queue_offset);
    queue->next = record->queue_offset + 1;
    queue->log_last = record->offset;
    queue->is_in_log = record->offset >= commitlog_first(past->history->store.log);
}

static bool note_own_record(struct topic_past *past, const struct record *record, struct error *err)
{
    bool is_drop = bytes_equal(record->topic, BYTES(TOPIC_DROP_TOPIC));
    msgpack_unpacked map;
    past->note(past->arg, record);
    if (!is_drop && !bytes_equal(record->topic, BYTES(TRIM_TOPIC)))
        return true;
    if (!unpack_format(record->body, 1, &map, err))
        return false;
    bool is_ours = bytes_equal(packed_bytes_field(&map.data, "topic"), past->topic);
    struct bytes rest = packed_bytes_field(&map.data, "floors");
    for (; is_ours && rest.size >= FLOOR_BYTES; rest = bytes_after(rest, FLOOR_BYTES)) {
        struct queue_floor floor = queue_floor_decode(rest);
        raise_first(past, floor.queue_id, floor.offset);
    }
    if (is_ours && is_drop && !past->is_deleted) {
        past->is_deleted = true;
        past->deleted_ms = record->store_ms;
        past->deleted(past->arg);
    }
    msgpack_unpacked_destroy(&map);
    return true;
}

static bool note_record(void *arg, const struct record *record, struct error *err)
{
    struct topic_past *past = arg;
    if (bytes_equal(record->topic, past->topic) && record_is_queued(record))
        note_message(past, record);
    return !topic_is_system(record->topic) || record_is_forged(record) ||
           note_own_record(past, record, err);
}

/* The queues and their floors are both saved as names, each followed by its bytes. */
static struct bytes saved_of_topic(struct bytes saved, struct bytes topic)
{
    msgpack_unpacked map;
    struct error has_none;
    struct bytes found = NO_BYTES;
    if (!saved.size || !unpack(saved, &map, &has_none))
        return found;
    const msgpack_object *topics = packed_field(&map.data, "topics");
    for (size_t i = 0; i + 1 < packed_count(topics); i += 2)
        if (bytes_equal(packed_bytes(packed_item(topics, i)), topic))
            found = packed_bytes(packed_item(topics, i + 1));
    msgpack_unpacked_destroy(&map);
    return found;
}

bool topic_past_has_oldest(const struct topic_past *past)
{
    const struct loaded_checkpoint *oldest = &past->history->oldest;
    const struct checkpoint_place *place = &oldest->checkpoint.place;
    return oldest->found && (place->last_ms <= past->until_ms || place->applied <= past->end);
}

static void note_history(void *arg, struct bytes topic, int32_t id,
                         const struct queue_history *history)
{
    struct topic_past *past = arg;
    struct saved_queue *saved = table_get(&past->saved, key_of(&id));
    if (saved && bytes_equal(topic, past->topic))
        *saved = (struct saved_queue){history->min, saved->next, history->log_from};
}

static bool read_saved_queues(struct topic_past *past, struct error *err)
{
    const struct loaded_checkpoint *oldest = &past->history->oldest;
    if (!oldest->found)
        return true;
    struct bytes rest = saved_of_topic(oldest->checkpoint.queues, past->topic);
    for (; rest.size >= SAVED_QUEUE_BYTES; rest = bytes_after(rest, SAVED_QUEUE_BYTES)) {
        int32_t id = (int32_t)load_be32(rest.data);
        struct saved_queue *saved = NEW(struct saved_queue);
        *saved = (struct saved_queue){load_be64(rest.data + 4), load_be64(rest.data + 12),
                                      load_be64(rest.data + 20)};
        free(table_put(&past->saved, key_of(&id), saved));
    }
    return archive_saved_histories(oldest->checkpoint.parts, note_history, past, err);
}

/* Purges and deletions whose records have left the log still hide what the archive holds. */
static void apply_checkpoint(struct topic_past *past)
{
    const struct loaded_checkpoint *oldest = &past->history->oldest;
    if (!topic_past_has_oldest(past))
        return;
    struct bytes rest = saved_of_topic(checkpoint_part(oldest, TRIM_PART), past->topic);
    for (; rest.size >= SAVED_FLOOR_BYTES; rest = bytes_after(rest, SAVED_FLOOR_BYTES)) {
        struct queue_floor floor = queue_floor_decode(rest);
        const struct past_queue *queue = topic_past_queue(past, floor.queue_id);
        if (queue && queue->log_first < load_be64(rest.data + FLOOR_BYTES))
            raise_first(past, queue->id, floor.offset);
    }
    TABLE_FOREACH (at, &past->queues) {
        struct past_queue *queue = at.value;
        const struct saved_queue *saved = table_get(&past->saved, at.key);
        if (queue->is_in_log || past->saved.count == 0)
            continue;
        if (!saved)
            queue->first = queue->next;
        else if (queue->first < queue->next && last_was_readable(past, queue))
            skip_to(queue, saved->next);
    }
}

bool topic_past_find(struct topic_past *past, struct error *err)
{
    if (!read_saved_queues(past, err) ||
        !store_history_walk(past->history, past->topic, past->end, note_record, past, err))
        return false;
    apply_checkpoint(past);
    TABLE_FOREACH (at, &past->queues) {
        const struct past_queue *queue = at.value;
        uint64_t count = past_queue_count_before(queue, queue->next);
        past->messages += count;
        past->missing += queue->next - queue->first - count;
    }
    return true;
}

void topic_past_free(struct topic_past *past)
{
    table_clear(&past->queues, past_queue_free);
    table_clear(&past->saved, free);
}

struct past_visit {
    const struct topic_past *past;
    record_visitor visit;
    void *arg;
};

static bool visit_if_held(void *arg, const struct record *record, struct error *err)
{
    const struct past_visit *each = arg;
    if (!bytes_equal(record->topic, each->past->topic) || !record_is_queued(record))
        return true;
    const struct past_queue *queue = topic_past_queue(each->past, record->queue_id);
    return !queue || record->offset < queue->log_first || record->queue_offset < queue->first ||
           record->offset > queue->log_last || each->visit(each->arg, record, err);
}

bool topic_past_each(const struct topic_past *past, record_visitor visit, void *arg,
                     struct error *err)
{
    struct past_visit each = {past, visit, arg};
    return store_history_walk(past->history, past->topic, past->end, visit_if_held, &each, err);
}
