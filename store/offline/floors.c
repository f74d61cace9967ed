#include "store/offline/floors.h"

#include "common/pack.h"
#include "store/commit/apply.h"
#include "store/queue/queues.h"
#include "store/retention/trim.h"

void visit_floors_of_record(const struct record *record, floor_visitor visit, void *arg)
{
    msgpack_unpacked map;
    struct error has_none;
    if (!bytes_equal(record->topic, BYTES(TRIM_TOPIC)) || record_is_forged(record) ||
        !unpack(record->body, &map, &has_none))
        return;
    struct bytes rest = packed_bytes_field(&map.data, "floors");
    for (; rest.size >= FLOOR_BYTES; rest = bytes_after(rest, FLOOR_BYTES))
        visit(arg, packed_bytes_field(&map.data, "topic"), queue_floor_decode(rest),
              record->offset);
    msgpack_unpacked_destroy(&map);
}

void visit_floors_of_checkpoint(const struct loaded_checkpoint *loaded, floor_visitor visit,
                                void *arg)
{
    msgpack_unpacked map;
    struct error has_none;
    struct bytes saved = checkpoint_part(loaded, TRIM_PART);
    if (!saved.size || !unpack(saved, &map, &has_none))
        return;
    const msgpack_object *topics = packed_field(&map.data, "topics");
    for (size_t i = 0; i + 1 < packed_count(topics); i += 2) {
        struct bytes rest = packed_bytes(packed_item(topics, i + 1));
        for (; rest.size >= SAVED_FLOOR_BYTES; rest = bytes_after(rest, SAVED_FLOOR_BYTES))
            visit(arg, packed_bytes(packed_item(topics, i)), queue_floor_decode(rest),
                  load_be64(rest.data + FLOOR_BYTES));
    }
    msgpack_unpacked_destroy(&map);
}
