/* The archive's state in checkpoints and snapshots. */
#include "store/archive/state.h"

#include "common/content.h"
#include "common/memory.h"
#include "common/pack.h"

#define SAVED_VERSION 1
#define SAVED_OBJECT_BYTES 70

struct saved_objects {
    struct content content;
    struct catalog_view *view;
};

static void write_objects(const struct content *content, struct stream *out)
{
    const struct catalog_view *view = ((const struct saved_objects *)content)->view;
    for (size_t i = 0; i < view->count && stream_spill(out); i++) {
        const struct object_summary *object = &view->objects[i].summary;
        const uint64_t numbers[] = {object->id.log_first,        object->id.log_end,
                                    object->id.attempt,          (uint64_t)object->oldest_ms,
                                    (uint64_t)object->newest_ms, object->records,
                                    object->record_bytes,        object->stored_bytes};
        uint8_t *at = buffer_reserve(&out->buffer, SAVED_OBJECT_BYTES);
        for (size_t j = 0; j < COUNT_OF(numbers); j++)
            store_be64(at + 8 * j, numbers[j]);
        store_be32(at + 64, object->id.period_s);
        at[68] = (uint8_t)object->stretch_objects;
        at[69] = view->objects[i].is_shared;
        out->buffer.size += SAVED_OBJECT_BYTES;
    }
}

static void free_objects(struct content *content)
{
    catalog_view_release(((struct saved_objects *)content)->view);
    free(content);
}

static struct content *objects_content(struct archive *archive)
{
    struct saved_objects *saved = NEW(struct saved_objects);
    saved->view = catalog_view_take(archive);
    saved->content =
        (struct content){write_objects, free_objects, saved->view->count * SAVED_OBJECT_BYTES};
    return &saved->content;
}

static void save_histories(const struct archive *archive, struct buffer *out)
{
    /* They take megabytes, so they are written in place, and their size afterwards. */
    static const uint8_t binary_32[] = {0xc6, 0, 0, 0, 0};
    const struct stored_queue_list *all = &archive->store->queues->all;
    pack_text(out, BYTES("histories"));
    buffer_add(out, (struct bytes){binary_32, sizeof binary_32});
    size_t start = out->size;
    for (size_t i = 0; i < all->count; i++) {
        const struct queue *queue = all->items[i];
        const struct queue_history *history = queue->history;
        struct row_key key;
        if (history)
            run_add(out,
                    &(struct queue_run){queue_name(&key, queue->topic->name, queue->id), 0,
                                        history->min, history->end, history->log_from,
                                        history->bytes, history->oldest_ms, history->newest_ms});
    }
    store_be32(out->data + start - 4, (uint32_t)(out->size - start));
}

static void save_heading(const struct archive *archive, size_t objects_size, struct buffer *out)
{
    pack_map(out, 10);
    pack_int_field(out, "version", SAVED_VERSION);
    pack_unsigned_field(out, "origin", archive->origin);
    pack_int_field(out, "origin_ms", archive->origin_ms);
    pack_unsigned_field(out, "end", archive->end);
    pack_int_field(out, "end_ms", archive->end_ms);
    pack_unsigned_field(out, "shared_from", archive->shared_from);
    pack_unsigned_field(out, "cut_off_end", archive->cut_off_end);
    pack_text(out, BYTES("objects"));
    pack_binary_heading(out, objects_size);
}

static void save_recent(const struct archive *archive, struct buffer *out)
{
    size_t count = 0;
    const struct recent_manifest *recent;
    STAILQ_FOREACH (recent, &archive->recent, link)
        count++;
    pack_text(out, BYTES("recent"));
    pack_array(out, count);
    STAILQ_FOREACH (recent, &archive->recent, link)
        pack_binary(out, buffer_bytes(&recent->encoded));
}

struct content *archive_snapshot(void *module)
{
    struct archive *archive = module;
    struct buffer before = {0}, after = {0};
    if (archive->origin == NO_ORIGIN)
        return content_of_buffer(&before);
    struct content *objects = objects_content(archive);
    save_heading(archive, objects->size, &before);
    save_histories(archive, &after);
    save_recent(archive, &after);
    return content_join(content_join(content_of_buffer(&before), objects),
                        content_of_buffer(&after));
}

typedef bool (*entry_visitor)(void *arg, const struct archive_entry *entry, struct error *err);

static bool visit_objects(const msgpack_object *map, entry_visitor visit, void *arg,
                          struct error *err)
{
    struct bytes rest = packed_bytes_field(map, "objects");
    struct object_id last = {0};
    for (; rest.size >= SAVED_OBJECT_BYTES; rest = bytes_after(rest, SAVED_OBJECT_BYTES)) {
        const uint8_t *at = rest.data;
        struct object_summary object = {
            .id = {load_be64(at), load_be64(at + 8), load_be64(at + 16), load_be32(at + 64)},
            .oldest_ms = (int64_t)load_be64(at + 24),
            .newest_ms = (int64_t)load_be64(at + 32),
            .records = load_be64(at + 40),
            .record_bytes = load_be64(at + 48),
            .stored_bytes = load_be64(at + 56),
            .stretch_objects = at[68]};
        bool is_sibling =
            object.id.log_first == last.log_first && object.id.log_end == last.log_end;
        if (object.id.log_first >= object.id.log_end ||
            (is_sibling ? object_id_compare(&object.id, &last) <= 0
                        : object.id.log_first < last.log_end))
            break;
        last = object.id;
        if (!visit(arg, &(struct archive_entry){object, at[69] != 0}, err))
            return false;
    }
    return rest.size == 0 || error_set(err, "the saved catalog is malformed");
}

static bool insert_entry(void *archive, const struct archive_entry *entry, struct error *err)
{
    (void)err;
    catalog_add_saved(archive, entry);
    return true;
}

static bool load_map(struct archive *archive, const msgpack_object *map, struct error *err)
{
    archive->origin = (uint64_t)packed_int_field(map, "origin", 0);
    archive->origin_ms = packed_int_field(map, "origin_ms", 0);
    archive->end = (uint64_t)packed_int_field(map, "end", 0);
    archive->end_ms = packed_int_field(map, "end_ms", -1);
    archive->shared_from = (uint64_t)packed_int_field(map, "shared_from", 0);
    archive->cut_off_end = (uint64_t)packed_int_field(map, "cut_off_end", 0);
    struct bytes histories = packed_bytes_field(map, "histories");
    for (struct queue_run run; run_next(&histories, &run);)
        history_begin(archive, &run);
    if (histories.size > 0)
        return error_set(err, "the saved histories are malformed");
    catalog_reset(archive, packed_bytes_field(map, "objects").size / SAVED_OBJECT_BYTES);
    if (!visit_objects(map, insert_entry, archive, err))
        return false;
    const msgpack_object *recent = packed_field(map, "recent");
    for (size_t i = 0; i < packed_count(recent); i++) {
        struct bytes encoded = packed_bytes(packed_item(recent, i));
        struct manifest manifest;
        if (!manifest_decode(encoded, &manifest, err))
            return false;
        recent_manifest_add(archive, &manifest, encoded);
        buffer_free(&manifest.runs);
    }
    return true;
}

bool archive_load(struct archive *archive, struct bytes saved, struct error *err)
{
    msgpack_unpacked map;
    if (!unpack_format(saved, SAVED_VERSION, &map, err))
        return false;
    bool ok = load_map(archive, &map.data, err);
    msgpack_unpacked_destroy(&map);
    return ok;
}

/* Where nothing was ever archived, the map is left empty. The caller destroys it. */
static bool unpack_saved(struct bytes parts, msgpack_unpacked *map, struct error *err)
{
    msgpack_unpacked_init(map);
    if (parts.size == 0)
        return true;
    if (!unpack(parts, map, err))
        return false;
    struct bytes saved = packed_bytes_field(&map->data, archive_part.name);
    msgpack_unpacked_destroy(map);
    return saved.size == 0 || unpack_format(saved, SAVED_VERSION, map, err);
}

bool archive_saved_visit(struct bytes parts, entry_visitor visit, void *arg, struct error *err)
{
    msgpack_unpacked map;
    if (!unpack_saved(parts, &map, err))
        return false;
    bool ok = visit_objects(&map.data, visit, arg, err);
    msgpack_unpacked_destroy(&map);
    return ok;
}

bool archive_saved_origin(struct bytes parts, uint64_t *origin, struct error *err)
{
    msgpack_unpacked map;
    if (!unpack_saved(parts, &map, err))
        return false;
    *origin = (uint64_t)packed_int_field(&map.data, "origin", (int64_t)NO_ORIGIN);
    msgpack_unpacked_destroy(&map);
    return true;
}

bool archive_saved_histories(struct bytes parts, history_visitor visit, void *arg,
                             struct error *err)
{
    msgpack_unpacked map;
    if (!unpack_saved(parts, &map, err))
        return false;
    struct bytes rest = packed_bytes_field(&map.data, "histories");
    for (struct queue_run run; run_next(&rest, &run);) {
        struct queue_history history = history_of_run(&run);
        if (history_has_messages(&history))
            visit(arg, queue_name_topic(run.queue), queue_name_id(run.queue), &history);
    }
    msgpack_unpacked_destroy(&map);
    return true;
}
