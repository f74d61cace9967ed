#include "store/offline/history.h"

#include "common/file.h"
#include "common/memory.h"
#include "common/pack.h"
#include "common/table.h"
#include "store/offline/earlier.h"

struct bytes checkpoint_part(const struct loaded_checkpoint *loaded, const char *name)
{
    msgpack_unpacked parts;
    struct error has_none;
    if (!loaded->found || !unpack(loaded->checkpoint.parts, &parts, &has_none))
        return NO_BYTES;
    struct bytes state = packed_bytes_field(&parts.data, name);
    msgpack_unpacked_destroy(&parts);
    return state;
}

struct history_walk {
    const struct store_history *history;
    struct bytes topic;
    uint64_t end;
    record_visitor visit;
    void *arg;
    bool ok;
    struct error *err;
    struct table visited; /* From a queue id to the log offset after its last archived record. */
};

static bool visit_logged(void *arg, const struct record *record)
{
    struct history_walk *walk = arg;
    if (!walk->ok || record->offset >= walk->end)
        return false;
    walk->ok = walk->visit(walk->arg, record, walk->err);
    return walk->ok;
}

static void refuse_damage(void *arg, const struct error *what)
{
    struct history_walk *walk = arg;
    if (walk->ok)
        *walk->err = *what;
    walk->ok = false;
}

static bool walk_log(struct history_walk *walk, uint64_t from)
{
    struct inspection inspection = {from, visit_logged, refuse_damage, walk};
    return inspect_log(&walk->history->store, &inspection, walk->err) && walk->ok;
}

static bool visit_archived(void *arg, const struct record *record, struct error *err)
{
    struct history_walk *walk = arg;
    int32_t id = record_is_queued(record) ? record->queue_id : OBJECT_NO_QUEUE;
    struct bytes key = {(const uint8_t *)&id, sizeof id};
    uint64_t *end = table_get(&walk->visited, key);
    if (!end) {
        end = NEW(uint64_t);
        table_put(&walk->visited, key, end);
    }
    /* Where no catalog chose between them, a stretch may have the objects of two attempts. */
    if (record->offset < *end)
        return true;
    *end = record->offset + record->size;
    return record->offset >= commitlog_first(walk->history->store.log) ||
           record->offset >= walk->end || walk->visit(walk->arg, record, err);
}

static bool walk_object(void *arg, const struct archive_entry *entry, struct error *err)
{
    struct history_walk *walk = arg;
    const struct store_history *history = walk->history;
    if (entry->summary.id.log_first >= commitlog_first(history->store.log))
        return true;
    struct archive_backend *backend = entry->is_shared ? history->shared : history->folder;
    if (!backend)
        return error_set(
            err, "the older messages are in a bucket; add --bucket with the group's archiveUrl");
    struct object *object = object_open(backend, &entry->summary.id, err);
    if (!object)
        return false;
    bool ok = object_each_record(object, walk->topic, visit_archived, walk, err);
    object_close(object);
    return ok;
}

/* A store that has lost its checkpoints has a catalog that began afresh. */
static bool walk_older_than_catalog(struct history_walk *walk, struct bytes parts)
{
    uint64_t origin;
    struct name_list files = {0};
    bool ok = archive_saved_origin(parts, &origin, walk->err) &&
              folder_list(walk->history->folder->location, &files, walk->err);
    for (size_t i = 0; ok && i < files.count; i++) {
        struct archive_entry entry = {0};
        if (object_name_parse(files.names[i], &entry.summary.id) &&
            entry.summary.id.log_end <= origin)
            ok = walk_object(walk, &entry, walk->err);
    }
    name_list_free(&files);
    return ok;
}

static bool walk_archive(struct history_walk *walk)
{
    const struct loaded_checkpoint *newest = &walk->history->newest;
    struct bytes parts = newest->found ? newest->checkpoint.parts : NO_BYTES;
    bool ok = walk_older_than_catalog(walk, parts) &&
              archive_saved_visit(parts, walk_object, walk, walk->err);
    table_clear(&walk->visited, free);
    return ok;
}

bool store_history_walk_archive(const struct store_history *history, struct bytes topic,
                                uint64_t end, record_visitor visit, void *arg, struct error *err)
{
    struct history_walk walk = {history, topic, end, visit, arg, true, err};
    return walk_archive(&walk);
}

bool store_history_walk_log(const struct store_history *history, uint64_t end, record_visitor visit,
                            void *arg, struct error *err)
{
    struct history_walk walk = {history, NO_BYTES, end, visit, arg, true, err};
    return walk_log(&walk, 0);
}

bool store_history_walk(const struct store_history *history, struct bytes topic, uint64_t end,
                        record_visitor visit, void *arg, struct error *err)
{
    return store_history_walk_archive(history, topic, end, visit, arg, err) &&
           store_history_walk_log(history, end, visit, arg, err);
}

/* The log offset of a record from before that time, at or after which the cut lies, or 0. */
static uint64_t offset_before(const struct store_history *history, int64_t until_ms)
{
    struct loaded_checkpoint earlier = {0};
    struct error the_whole_log_will_do;
    bool is_found = !history->store.folder.apache_ran &&
                    earlier_find_checkpoint(&history->store, &history->newest, until_ms, &earlier,
                                            &the_whole_log_will_do);
    buffer_free(&earlier.bytes);
    uint64_t offset = earlier.checkpoint.place.last_offset;
    return is_found && offset != NO_RECORD ? offset : 0;
}

bool store_history_find_end(const struct store_history *history, struct bytes topic,
                            int64_t until_ms, uint64_t *end, struct error *err)
{
    struct time_cut cut = {until_ms};
    struct history_walk walk = {history, topic, UINT64_MAX, time_cut_note, &cut, true, err};
    *end = UINT64_MAX;
    if (until_ms == INT64_MAX)
        return true;
    /* Damage past that time is no reason to fail. */
    if (!walk_log(&walk, offset_before(history, until_ms)) && !cut.is_past)
        return false;
    bool ok = cut.end || walk_archive(&walk);
    *end = cut.end;
    return ok;
}

static bool note_time(void *arg, const struct record *record, struct error *err)
{
    (void)err;
    ((struct store_history *)arg)->newest_ms = record->store_ms;
    return true;
}

static bool keep_if_oldest(void *arg, const char *path, struct error *err)
{
    (void)err;
    struct store_history *history = arg;
    struct loaded_checkpoint *oldest = &history->oldest;
    struct error another_will_do;
    if (!oldest->found && checkpoint_read(path, oldest, &another_will_do))
        oldest->found = oldest->checkpoint.place.applied >= commitlog_first(history->store.log);
    return true;
}

bool store_history_open(struct store_history *history, const char *root, const char *commitlog,
                        struct error *err)
{
    if (!stopped_store_open(&history->store, root, commitlog, err))
        return false;
    root = history->store.folder.root;
    history->folder = archive_folder_of_store(root);
    if (!checkpoints_find(root, UINT64_MAX, &history->newest, err) ||
        !checkpoints_visit(root, keep_if_oldest, history, err))
        return false;
    const struct checkpoint_place *place = &history->newest.checkpoint.place;
    history->newest_ms = history->newest.found ? MAX_OF(place->last_ms, 0) : 0;
    struct history_walk walk = {history, NO_BYTES, UINT64_MAX, note_time, history, true, err};
    return walk_log(&walk, history->newest.found ? place->applied : 0);
}

void store_history_close(struct store_history *history)
{
    if (history->folder)
        history->folder->calls->free(history->folder);
    buffer_free(&history->oldest.bytes);
    buffer_free(&history->newest.bytes);
    stopped_store_close(&history->store);
}
