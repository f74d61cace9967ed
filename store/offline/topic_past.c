#include "store/offline/topic_past.h"

#include "common/memory.h"
#include "common/pack.h"
#include "store/commit/apply.h"
#include "store/queue/queues.h"
#include "store/retention/trim.h"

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

static void note_message(struct topic_past *past, const struct record *record)
{
    if (past->is_deleted)
        table_clear(&past->queues, free);
    past->is_deleted = false;
    struct past_queue *queue = table_get(&past->queues, key_of(&record->queue_id));
    /* Before a gap in the archive, messages have expired. */
    if (!queue || record->queue_offset < queue->next ||
        (record->queue_offset > queue->next && !queue->is_in_log)) {
        queue = NEW(struct past_queue);
        *queue = (struct past_queue){record->queue_id, record->queue_offset, record->queue_offset,
                                     record->offset};
        free(table_put(&past->queues, key_of(&record->queue_id), queue));
    }
    queue->blanks += record->queue_offset - queue->next;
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
    for (; is_ours && rest.size >= FLOOR_BYTES; rest = bytes_after(rest, FLOOR_BYTES))
        raise_first(past, (int32_t)load_be32(rest.data), load_be64(rest.data + 4));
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

/* Purges and deletions whose records have left the log still hide what the archive holds. */
static void apply_checkpoint(struct topic_past *past)
{
    const struct loaded_checkpoint *oldest = &past->history->oldest;
    if (!topic_past_has_oldest(past))
        return;
    struct bytes rest = saved_of_topic(checkpoint_part(oldest, TRIM_PART), past->topic);
    for (; rest.size >= SAVED_FLOOR_BYTES; rest = bytes_after(rest, SAVED_FLOOR_BYTES)) {
        const struct past_queue *queue = topic_past_queue(past, (int32_t)load_be32(rest.data));
        if (queue && queue->log_first < load_be64(rest.data + 12))
            raise_first(past, queue->id, load_be64(rest.data + 4));
    }
    struct table known = {0};
    rest = saved_of_topic(oldest->checkpoint.queues, past->topic);
    for (; rest.size >= SAVED_QUEUE_BYTES; rest = bytes_after(rest, SAVED_QUEUE_BYTES))
        table_put(&known, key_of(&(int32_t){(int32_t)load_be32(rest.data)}), past);
    TABLE_FOREACH (at, &past->queues) {
        struct past_queue *queue = at.value;
        if (known.count && !queue->is_in_log && !table_get(&known, at.key))
            queue->first = queue->next;
    }
    table_clear(&known, NULL);
}

bool topic_past_find(struct topic_past *past, struct error *err)
{
    if (!store_history_walk(past->history, past->topic, past->end, note_record, past, err))
        return false;
    apply_checkpoint(past);
    TABLE_FOREACH (at, &past->queues) {
        const struct past_queue *queue = at.value;
        past->messages += queue->next - MIN_OF(queue->first + queue->blanks, queue->next);
    }
    return true;
}

void topic_past_free(struct topic_past *past)
{
    table_clear(&past->queues, free);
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
