/* A record's body is {"version": 1, "topic": name, "floors": bytes}, with an i32 queue id and a u64
 * offset for each floor. */
#include "store/retention/trim.h"

#include "common/clock.h"
#include "common/memory.h"
#include "common/pack.h"
#include "store/queue/queues.h"
#include "store/trim.h"

#define TRIM_VERSION 1
/* Small enough for the smallest segments in use. */
#define FLOORS_A_RECORD 512

struct trims {
    keep_viewer view_keep; /* May be NULL. */
    void *view_keep_arg;
};

static void apply(void *module, const struct record *record)
{
    struct store *store = module;
    msgpack_unpacked map;
    struct error err;
    if (!bytes_equal(record->topic, BYTES(TRIM_TOPIC)))
        return;
    if (!unpack_format(record->body, TRIM_VERSION, &map, &err)) {
        store_reject_record(store, record, &err);
        return;
    }
    struct bytes topic = packed_bytes_field(&map.data, "topic");
    struct bytes rest = packed_bytes_field(&map.data, "floors");
    for (; rest.size >= FLOOR_BYTES; rest = bytes_after(rest, FLOOR_BYTES)) {
        struct queue_floor floor = queue_floor_decode(rest);
        struct queue *queue = queues_find(store->queues, topic, floor.queue_id);
        if (queue)
            queue_raise_floor(queue, floor.offset, record->offset);
    }
    msgpack_unpacked_destroy(&map);
}

static void save(void *module, struct buffer *out)
{
    const struct store *store = module;
    queues_save_floors(store->queues, out);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct store *store = module;
    return queues_load_floors(store->queues, saved, err);
}

static const struct store_part part = {
    .name = TRIM_PART, .apply = apply, .save = save, .load = load};

void trims_attach(struct store *store)
{
    store->trims = NEW(struct trims);
    store_add_part(store, &part, store);
}

void trims_free(struct store *store)
{
    free(store->trims);
}

static enum append_result append_some(struct store *store, struct bytes topic,
                                      const struct queue_floor *floors, size_t count,
                                      struct error *err)
{
    struct buffer body = {0};
    pack_map(&body, 3);
    pack_int_field(&body, "version", TRIM_VERSION);
    pack_text_field(&body, "topic", topic);
    pack_text(&body, BYTES("floors"));
    pack_binary_heading(&body, count * FLOOR_BYTES);
    for (size_t i = 0; i < count; i++) {
        uint8_t *at = buffer_reserve(&body, FLOOR_BYTES);
        store_be32(at, (uint32_t)floors[i].queue_id);
        store_be64(at + 4, floors[i].offset);
        body.size += FLOOR_BYTES;
    }
    struct record record = {
        .topic = BYTES(TRIM_TOPIC), .born_ms = wall_ms(), .body = buffer_bytes(&body)};
    enum append_result result = store_append(store, &record, 1, err);
    buffer_free(&body);
    return result;
}

enum append_result store_append_floors(struct store *store, struct bytes topic,
                                       const struct queue_floor *floors, size_t count,
                                       struct error *err)
{
    INVARIANT(store_format(store) >= 2);
    enum append_result result = APPEND_OK;
    for (size_t at = 0; result == APPEND_OK && at < count; at += FLOORS_A_RECORD)
        result = append_some(store, topic, floors + at, MIN_OF(count - at, FLOORS_A_RECORD), err);
    return result;
}

bool store_is_trimmed(struct store *store, const struct record *record)
{
    const struct queue *queue = queues_find(store->queues, record->topic, record->queue_id);
    return queue && record_is_queued(record) && queue_floor_covers(queue, record);
}

void store_list_queues(struct store *store, struct bytes topic, int64_t before_ms,
                       struct buffer *floors)
{
    queues_list_minimums(store->queues, topic, before_ms, floors);
}

bool store_holds_trimmed(const struct store *store)
{
    return queues_hide_entries(store->queues);
}

void store_set_keep_viewer(struct store *store, keep_viewer viewer, void *arg)
{
    store->trims->view_keep = viewer;
    store->trims->view_keep_arg = arg;
}

int64_t store_topic_keep_ms(const struct store *store, struct bytes topic)
{
    const struct trims *trims = store->trims;
    return trims->view_keep ? trims->view_keep(trims->view_keep_arg, topic) : 0;
}
