/* The queues' floors. They are saved apart from the extents, as they outlive a rebuild of the
 * queues and a reseed, which both replay records that are older than the floors. */
#include "common/pack.h"
#include "store/queue/state.h"
#include "store/trim.h"

#define SAVED_VERSION 1

uint64_t queue_floor(const struct queue *queue)
{
    return MIN_OF(queue->floor, queue->extent.next);
}

void queue_raise_floor(struct queue *queue, uint64_t floor, uint64_t log_offset)
{
    floor = MIN_OF(floor, queue->extent.next);
    if (floor <= queue->floor)
        return;
    queue->floor = floor;
    queue->floor_raised_at = log_offset;
}

bool queue_floor_covers(const struct queue *queue, const struct record *record)
{
    return record->queue_offset < queue->floor && record->offset < queue->floor_raised_at;
}

bool queues_hide_entries(const struct queues *queues)
{
    for (size_t i = 0; i < queues->all.count; i++)
        if (queue_floor(queues->all.items[i]) > queues->all.items[i]->extent.min)
            return true;
    return false;
}

void queues_list_minimums(const struct queues *queues, struct bytes topic, int64_t before_ms,
                          struct buffer *floors)
{
    const struct stored_topic *found = table_get(&queues->topics, topic);
    const struct queue *queue;
    if (!found)
        return;
    SLIST_FOREACH (queue, &found->queues, topic_link) {
        struct queue_floor floor = {queue->id, queue_min_offset(queue)};
        bool is_newer = queue->tally.from <= floor.offset && queue->tally.oldest_ms >= before_ms;
        if (floor.offset < queue->extent.next && !is_newer)
            buffer_add(floors, (struct bytes){(const uint8_t *)&floor, sizeof floor});
    }
}

void queues_save_floors(const struct queues *queues, struct buffer *out)
{
    struct buffer topics = {0}, floors = {0};
    size_t count = 0;
    TABLE_FOREACH (cursor, &queues->topics) {
        const struct stored_topic *topic = cursor.value;
        const struct queue *queue;
        floors.size = 0;
        SLIST_FOREACH (queue, &topic->queues, topic_link) {
            if (queue->floor == 0)
                continue;
            uint8_t *at = buffer_reserve(&floors, SAVED_FLOOR_BYTES);
            store_be32(at, (uint32_t)queue->id);
            store_be64(at + 4, queue->floor);
            store_be64(at + 12, queue->floor_raised_at);
            floors.size += SAVED_FLOOR_BYTES;
        }
        if (floors.size == 0)
            continue;
        pack_binary(&topics, topic->name);
        pack_binary(&topics, buffer_bytes(&floors));
        count += 2;
    }
    pack_map(out, 2);
    pack_int_field(out, "version", SAVED_VERSION);
    pack_text(out, BYTES("topics"));
    pack_array(out, count);
    buffer_add(out, buffer_bytes(&topics));
    buffer_free(&topics);
    buffer_free(&floors);
}

bool queues_load_floors(struct queues *queues, struct bytes saved, struct error *err)
{
    for (size_t i = 0; i < queues->all.count; i++)
        queues->all.items[i]->floor = 0;
    msgpack_unpacked map;
    if (!saved.data)
        return true;
    if (!unpack_format(saved, SAVED_VERSION, &map, err))
        return false;
    const msgpack_object *topics = packed_field(&map.data, "topics");
    for (size_t i = 0; i + 1 < packed_count(topics); i += 2) {
        struct bytes name = packed_bytes(packed_item(topics, i));
        struct bytes rest = packed_bytes(packed_item(topics, i + 1));
        for (; rest.size >= SAVED_FLOOR_BYTES; rest = bytes_after(rest, SAVED_FLOOR_BYTES)) {
            struct queue_floor floor = queue_floor_decode(rest);
            struct queue *queue = queues_get(queues, name, floor.queue_id);
            queue->floor = floor.offset;
            queue->floor_raised_at = load_be64(rest.data + 12);
        }
    }
    msgpack_unpacked_destroy(&map);
    return true;
}
