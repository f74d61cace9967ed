/* A record's body, and a saved state, is
 *   {"version": 1, "changes": [key, value or false, ...], "imported": fingerprint, or 0}. */
#include "node/broker/state/replicated_map.h"

#include <stdalign.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pack.h"

#define FORMAT_VERSION 1
/* Small enough for the smallest segments in use. */
#define RECORD_TARGET_BYTES 8192
#define NOT_APPENDED UINT64_MAX

struct map_entry {
    struct bytes value; /* NO_BYTES for a pending removal. */
    uint64_t end;       /* For a pending change, where its record ends. */
    alignas(max_align_t) uint8_t parsed[];
};

struct replicated_map {
    const struct journal *journal;
    const struct replicated_map_kind *kind;
    void *module;
    struct store_part part;
    char *topic_name;
    struct bytes topic;

    struct table applied;
    struct table pending; /* The newest change of each key that is not applied yet. */
    struct table staged;  /* The keys of pending that are not appended yet. */
    struct buffer saved;  /* The state as last saved; empty once that is out of date. */
    int64_t imported_fingerprint;

    struct table foreign;        /* What Apache's file holds. */
    int64_t foreign_fingerprint; /* 0 unless foreign is in force. */
    bool foreign_appended;
    bool file_read; /* Until then an export, as in recovery, could replace Apache's file. */
    uint64_t end_at_start;
};

static struct map_entry *entry_new(const struct replicated_map *map, struct bytes key,
                                   struct bytes value)
{
    size_t parsed_bytes = map->kind->parsed_bytes;
    struct map_entry *entry =
        allocate_zeroed(1, sizeof *entry + parsed_bytes + key.size + value.size);
    entry->end = NOT_APPENDED;
    if (!value.data)
        return entry;
    uint8_t *text = entry->parsed + parsed_bytes;
    memcpy(text, key.data, key.size);
    memcpy(text + key.size, value.data, value.size);
    entry->value = (struct bytes){text + key.size, value.size};
    map->kind->parse((struct bytes){text, key.size}, entry->value, entry->parsed);
    return entry;
}

static const struct table *in_force(const struct replicated_map *map)
{
    return map->foreign_fingerprint ? &map->foreign : &map->applied;
}

static void tell_changed(const struct replicated_map *map, struct bytes key)
{
    if (map->kind->changed)
        map->kind->changed(map->module, key);
}

static void tell_latest(const struct replicated_map *map, struct bytes key)
{
    if (map->kind->latest_changed)
        map->kind->latest_changed(map->module, key);
}

/* keys is the staged or the pending table. */
static void take_back(struct replicated_map *map, struct table *keys)
{
    struct buffer key = {0};
    TABLE_FOREACH (at, keys) {
        key.size = 0;
        buffer_add(&key, at.key);
        free(table_remove(&map->pending, buffer_bytes(&key)));
        tell_latest(map, buffer_bytes(&key));
    }
    table_clear(keys, NULL);
    buffer_free(&key);
}

const void *replicated_map_get(const struct replicated_map *map, struct bytes key)
{
    const struct map_entry *entry = table_get(in_force(map), key);
    return entry ? entry->parsed : NULL;
}

const void *replicated_map_latest(const struct replicated_map *map, struct bytes key)
{
    const struct map_entry *entry = map->pending.count ? table_get(&map->pending, key) : NULL;
    if (!entry)
        return replicated_map_get(map, key);
    return entry->value.data ? entry->parsed : NULL;
}

size_t replicated_map_count(const struct replicated_map *map)
{
    return in_force(map)->count + map->pending.count;
}

bool replicated_map_next(const struct replicated_map *map, struct table_cursor *cursor)
{
    if (!table_next(in_force(map), cursor))
        return false;
    cursor->value = ((struct map_entry *)cursor->value)->parsed;
    return true;
}

void replicated_map_put(struct replicated_map *map, struct bytes key, struct bytes value)
{
    table_put(&map->staged, key, map);
    free(table_put(&map->pending, key, entry_new(map, key, value)));
    tell_latest(map, key);
}

void replicated_map_remove(struct replicated_map *map, struct bytes key)
{
    replicated_map_put(map, key, NO_BYTES);
}

void replicated_map_remove_matching(struct replicated_map *map,
                                    bool (*matches)(struct bytes key, void *arg), void *arg)
{
    struct table doomed = {0};
    const struct table *sources[] = {in_force(map), &map->pending};
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        TABLE_FOREACH (at, sources[i])
            if (matches(at.key, arg))
                table_put(&doomed, at.key, map);
    TABLE_FOREACH (at, &doomed)
        replicated_map_remove(map, at.key);
    table_clear(&doomed, NULL);
}

static void pack_change(struct buffer *out, struct bytes key, const struct map_entry *entry)
{
    pack_binary(out, key);
    if (entry->value.data)
        pack_binary(out, entry->value);
    else
        pack_bool(out, false);
}

static void pack_heading(struct buffer *out, size_t changes, int64_t imported)
{
    pack_map(out, 3);
    pack_int_field(out, "version", FORMAT_VERSION);
    pack_int_field(out, "imported", imported);
    pack_text(out, BYTES("changes"));
    pack_array(out, changes * 2);
}

/* Appends one record's worth of the staged changes. The last record carries imported. */
static bool append_some(struct replicated_map *map, struct table_cursor *cursor, int64_t imported,
                        struct refusal *refusal)
{
    struct table_cursor appended = *cursor;
    struct buffer changes = {0};
    struct buffer body = {0};
    size_t count = 0;
    for (; changes.size < RECORD_TARGET_BYTES && table_next(&map->staged, cursor); count++)
        pack_change(&changes, cursor->key, table_get(&map->pending, cursor->key));
    pack_heading(&body, count, count == map->staged.count ? imported : 0);
    buffer_add(&body, buffer_bytes(&changes));
    bool ok = journal_append_own(map->journal, map->topic, buffer_bytes(&body), refusal);
    buffer_free(&changes);
    buffer_free(&body);

    uint64_t end = store_ends(map->journal->store).appended;
    for (size_t i = 0; ok && i < count && table_next(&map->staged, &appended); i++) {
        ((struct map_entry *)table_get(&map->pending, appended.key))->end = end;
        table_remove(&map->staged, appended.key);
    }
    return ok;
}

static bool append_staged(struct replicated_map *map, int64_t imported, struct refusal *refusal)
{
    struct table_cursor cursor = {0};
    bool ok = true;
    do
        ok = append_some(map, &cursor, imported, refusal);
    while (ok && map->staged.count);
    return ok;
}

/* Stages what makes the map equal Apache's file. Changes made since then win. */
static void stage_foreign(struct replicated_map *map)
{
    TABLE_FOREACH (at, &map->applied)
        if (!table_get(&map->foreign, at.key) && !table_get(&map->pending, at.key))
            replicated_map_remove(map, at.key);
    TABLE_FOREACH (at, &map->foreign)
        if (!table_get(&map->pending, at.key))
            replicated_map_put(map, at.key, ((struct map_entry *)at.value)->value);
}

bool replicated_map_flush(struct replicated_map *map, struct refusal *refusal)
{
    int64_t importing = map->foreign_appended ? 0 : map->foreign_fingerprint;
    if (importing)
        stage_foreign(map);
    else if (map->staged.count == 0)
        return true;

    bool ok = append_staged(map, importing, refusal);
    if (ok && importing)
        map->foreign_appended = true;
    if (!ok && map->kind->retries)
        return false;
    take_back(map, &map->staged);
    return ok;
}

static void drop_foreign(struct replicated_map *map)
{
    map->foreign_fingerprint = 0;
    table_clear(&map->foreign, free);
    tell_changed(map, NO_BYTES);
}

static void apply_change(struct replicated_map *map, struct bytes key, struct bytes value,
                         uint64_t end)
{
    if (value.data)
        free(table_put(&map->applied, key, entry_new(map, key, value)));
    else
        free(table_remove(&map->applied, key));
    const struct map_entry *pending = table_get(&map->pending, key);
    if (pending && pending->end <= end)
        free(table_remove(&map->pending, key));
    if (!pending)
        tell_latest(map, key);
    tell_changed(map, key);
}

static bool apply_changes(struct replicated_map *map, struct bytes body, uint64_t end,
                          struct error *err)
{
    msgpack_unpacked unpacked;
    if (!unpack_format(body, FORMAT_VERSION, &unpacked, err))
        return false;
    const msgpack_object *changes = packed_field(&unpacked.data, "changes");
    for (size_t i = 0; i + 1 < packed_count(changes); i += 2) {
        struct bytes key = packed_bytes(packed_item(changes, i));
        if (key.size)
            apply_change(map, key, packed_bytes(packed_item(changes, i + 1)), end);
    }
    int64_t imported = packed_int_field(&unpacked.data, "imported", 0);
    msgpack_unpacked_destroy(&unpacked);
    map->saved.size = 0;
    if (imported)
        map->imported_fingerprint = imported;
    if (imported && imported == map->foreign_fingerprint)
        drop_foreign(map);
    return true;
}

static void apply(void *module, const struct record *record)
{
    struct replicated_map *map = module;
    struct error err;
    if (bytes_equal(record->topic, map->topic) &&
        !apply_changes(map, record->body, record->offset + record->size, &err))
        store_reject_record(map->journal->store, record, &err);
}

static void save(void *module, struct buffer *out)
{
    struct replicated_map *map = module;
    if (map->saved.size == 0) {
        pack_heading(&map->saved, map->applied.count, map->imported_fingerprint);
        TABLE_FOREACH (at, &map->applied)
            pack_change(&map->saved, at.key, at.value);
    }
    buffer_add(out, buffer_bytes(&map->saved));
}

/* With every checkpoint gone, our last export is all that knows what the expired log held. */
static void restore_from_export(struct replicated_map *map)
{
    const struct replicated_map_kind *kind = map->kind;
    const struct json *root = takeover_read_ours(map->journal->store, kind->config_file);
    if (!root)
        return;
    JSON_FOREACH (member, json_field(root, kind->config_table))
        kind->import_member(map, member);
    TABLE_FOREACH (at, &map->foreign)
        apply_change(map, at.key, ((struct map_entry *)at.value)->value, 0);
    table_clear(&map->foreign, free);
    json_free(root);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct replicated_map *map = module;
    table_clear(&map->applied, free);
    tell_latest(map, NO_BYTES);
    map->saved.size = 0;
    map->imported_fingerprint = 0;
    bool ok = saved.size == 0 || apply_changes(map, saved, 0, err);
    if (map->kind->config_file && !map->file_read && store_recovery(map->journal->store).lost_state)
        restore_from_export(map);
    tell_changed(map, NO_BYTES);
    return ok || error_context(err, "the saved %s", map->kind->name);
}

static void write_members(const struct replicated_map *map, uint64_t version, struct buffer *out)
{
    json_open_object_field(out, "dataVersion");
    json_put_int_field(out, "counter", (int64_t)version);
    json_put_int_field(out, "timestamp", 0);
    json_close_object(out);
    json_open_object_field(out, map->kind->config_table);
    map->kind->export_members(map->module, out);
    json_close_object(out);
}

void replicated_map_write_document(const struct replicated_map *map, struct buffer *out)
{
    json_open_object(out);
    /* Apache's slaves take a document only if its version has changed. */
    write_members(map, store_ends(map->journal->store).applied, out);
    json_close_object(out);
}

static bool export_config(void *module, struct buffer *out)
{
    struct replicated_map *map = module;
    if (!map->file_read || map->foreign_fingerprint)
        return false;
    json_open_object(out);
    takeover_mark_ours(out);
    write_members(map, 0, out);
    json_close_object(out);
    return true;
}

/* The master's log now speaks for this node. The file is replaced at once, or a crash and a
 * promotion would append its stale content. */
static void yield_to_master(struct replicated_map *map)
{
    drop_foreign(map);
    struct buffer text = {0};
    struct error err;
    char *path = store_config_path(map->journal->store, map->kind->config_file);
    export_config(map, &text);
    if (!file_replace_keeping_backup(path, buffer_bytes(&text), &err))
        log_error("%s", err.text);
    free(path);
    buffer_free(&text);
}

static void store_changed(void *arg, enum store_event event)
{
    struct replicated_map *map = arg;
    if (event != STORE_PROGRESS || !map->foreign_fingerprint)
        return;
    const struct replica *replica = map->journal->replica;
    if (replica_role(replica) == ROLE_SLAVE && !replica_is_under_apache(replica) &&
        store_ends(map->journal->store).applied > map->end_at_start)
        yield_to_master(map);
}

static void step_down(void *arg)
{
    struct replicated_map *map = arg;
    table_clear(&map->staged, NULL);
    take_back(map, &map->pending);
    map->foreign_appended = false;
}

static void append_foreign(void *arg)
{
    struct replicated_map *map = arg;
    struct refusal refusal;
    if (map->foreign_fingerprint && !replicated_map_flush(map, &refusal))
        log_warn("config/%s waits to be taken over: %s", map->kind->config_file, refusal.why.text);
}

static const struct leader_calls leader_calls = {.step_down = step_down, .resume = append_foreign};

void replicated_map_import(struct replicated_map *map, struct bytes key, struct bytes value)
{
    if (key.size)
        free(table_put(&map->foreign, key, entry_new(map, key, value)));
}

void replicated_map_take_over(struct replicated_map *map, const struct takeover *file)
{
    if (file->fingerprint == map->imported_fingerprint ||
        file->fingerprint == map->foreign_fingerprint)
        return;
    table_clear(&map->foreign, free);
    JSON_FOREACH (member, json_field(file->root, map->kind->config_table))
        map->kind->import_member(map, member);
    map->foreign_fingerprint = file->fingerprint;
    map->foreign_appended = false;
    map->end_at_start = store_ends(map->journal->store).appended;
    tell_changed(map, NO_BYTES);
    if (journal_is_master(map->journal))
        append_foreign(map);
}

const char *replicated_map_config_file(const struct replicated_map *map)
{
    return map->kind->config_file;
}

bool replicated_map_start(struct replicated_map *map, struct error *err)
{
    const struct replicated_map_kind *kind = map->kind;
    struct store *store = map->journal->store;
    struct takeover file = {0};
    if (kind->config_file &&
        !takeover_read(store, kind->config_file, map->applied.count == 0, &file, err))
        return false;
    map->file_read = true;
    if (kind->config_file)
        store_watch(store, store_changed, map);
    if (!file.root)
        return true;
    replicated_map_take_over(map, &file);
    if (map->foreign_fingerprint)
        log_info("taking over config/%s, which Apache RocketMQ wrote: %zu entries",
                 kind->config_file, map->foreign.count);
    json_free(file.root);
    return true;
}

struct replicated_map *replicated_map_new(const struct journal *journal,
                                          const struct replicated_map_kind *kind, void *module)
{
    struct replicated_map *map = NEW(struct replicated_map);
    map->journal = journal;
    map->kind = kind;
    map->module = module;
    map->topic_name = text_format("rmq_sys_gantry_%s", kind->name);
    map->topic = bytes_of(map->topic_name);
    map->part = (struct store_part){.name = kind->name,
                                    .apply = apply,
                                    .save = save,
                                    .load = load,
                                    .config_file = kind->config_file,
                                    .export_config = kind->config_file ? export_config : NULL};
    store_add_part(journal->store, &map->part, map);
    leader_watch_add(journal->leader_watch, &leader_calls, map);
    return map;
}

void replicated_map_free(struct replicated_map *map)
{
    table_clear(&map->applied, free);
    table_clear(&map->pending, free);
    table_clear(&map->staged, NULL);
    table_clear(&map->foreign, free);
    buffer_free(&map->saved);
    free(map->topic_name);
    free(map);
}
