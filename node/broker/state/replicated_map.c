#include "node/broker/state/replicated_map.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "node/broker/state/map_load.h"

/* Small enough for the smallest segments in use. */
#define RECORD_TARGET_BYTES 8192
#define NOT_APPENDED UINT64_MAX

struct pending_change {
    struct sorted_entry *entry; /* NULL for a removal. */
    uint64_t end;               /* Where its record ends. */
};

struct replicated_map {
    const struct journal *journal;
    const struct replicated_map_kind *kind;
    void *module;
    struct store_part part;
    char *topic_name;
    struct bytes topic;

    struct map_state applied;
    struct table hashed;  /* The applied entries again, if the kind asks for it. */
    struct table pending; /* The newest change of each key that is not applied yet. */
    struct table staged;  /* The keys of pending that are not appended yet. */
    uint64_t take_backs;

    struct sorted_map seed;
    int64_t seed_id; /* 0 unless the seed is in force. */
    bool seed_is_appended;
};

static void free_pending(void *change)
{
    if (change)
        free(((struct pending_change *)change)->entry);
    free(change);
}

const struct sorted_view *replicated_map_view(const struct replicated_map *map)
{
    return map->seed_id ? &map->seed.view : &map->applied.entries.view;
}

const struct sorted_view *replicated_map_snapshot(struct replicated_map *map)
{
    return sorted_snapshot(map->seed_id ? &map->seed : &map->applied.entries);
}

static void tell_changed(const struct replicated_map *map, struct bytes key)
{
    if (map->kind->changed)
        map->kind->changed(map->module, key);
}

static void tell_latest(const struct replicated_map *map, struct bytes key)
{
    const struct map_index_kind *index = map->kind->index;
    if (index && key.size)
        index->set(index->of_module(map->module), key, replicated_map_latest(map, key));
    else if (index)
        index->clear(index->of_module(map->module));
    if (map->kind->latest_changed)
        map->kind->latest_changed(map->module, key);
}

/* keys is the staged or the pending table. */
static void take_back(struct replicated_map *map, struct table *keys)
{
    struct buffer key = {0};
    map->take_backs += keys->count > 0;
    TABLE_FOREACH (at, keys) {
        key.size = 0;
        buffer_add(&key, at.key);
        free_pending(table_remove(&map->pending, buffer_bytes(&key)));
        tell_latest(map, buffer_bytes(&key));
    }
    table_clear(keys, NULL);
    buffer_free(&key);
}

const void *replicated_map_get(const struct replicated_map *map, struct bytes key)
{
    const struct sorted_entry *entry = map->kind->is_hashed && !map->seed_id
                                           ? table_get(&map->hashed, key)
                                           : sorted_get(replicated_map_view(map), key);
    return entry ? entry->extra : NULL;
}

const void *replicated_map_latest(const struct replicated_map *map, struct bytes key)
{
    const struct pending_change *change = map->pending.count ? table_get(&map->pending, key) : NULL;
    if (!change)
        return replicated_map_get(map, key);
    return change->entry ? change->entry->extra : NULL;
}

size_t replicated_map_count(const struct replicated_map *map)
{
    return replicated_map_view(map)->count + map->pending.count;
}

size_t replicated_map_staged_count(const struct replicated_map *map)
{
    return map->staged.count;
}

uint64_t replicated_map_take_backs(const struct replicated_map *map)
{
    return map->take_backs;
}

void replicated_map_put(struct replicated_map *map, struct bytes key, struct bytes value)
{
    struct pending_change *change = allocate(sizeof *change);
    *change = (struct pending_change){value.data ? map_entry_new(map->kind, key, value) : NULL,
                                      NOT_APPENDED};
    table_put(&map->staged, key, map);
    free_pending(table_put(&map->pending, key, change));
    tell_latest(map, key);
}

void replicated_map_remove(struct replicated_map *map, struct bytes key)
{
    replicated_map_put(map, key, NO_BYTES);
}

void replicated_map_remove_pending(struct replicated_map *map,
                                   bool (*matches)(struct bytes key, void *arg), void *arg)
{
    TABLE_FOREACH (at, &map->pending)
        if (((const struct pending_change *)at.value)->entry && matches(at.key, arg))
            replicated_map_remove(map, at.key);
}

static struct pending_change *pending_of(const struct replicated_map *map, struct bytes key)
{
    return table_get(&map->pending, key);
}

/* Appends one record's worth of the staged changes. The last record carries imported. */
static bool append_some(struct replicated_map *map, struct table_cursor *cursor, int64_t imported,
                        struct refusal *refusal)
{
    struct table_cursor appended = *cursor;
    struct buffer changes = {0};
    struct buffer body = {0};
    size_t count = 0;
    for (; changes.size < RECORD_TARGET_BYTES && table_next(&map->staged, cursor); count++) {
        const struct sorted_entry *entry = pending_of(map, cursor->key)->entry;
        map_pack_change(&changes, cursor->key, entry ? sorted_value(entry) : NO_BYTES);
    }
    map_pack_heading(&body, count, count == map->staged.count ? imported : 0);
    buffer_add(&body, buffer_bytes(&changes));
    bool ok = journal_append_own(map->journal, map->topic, buffer_bytes(&body), refusal);
    buffer_free(&changes);
    buffer_free(&body);

    uint64_t end = store_ends(map->journal->store).appended;
    for (size_t i = 0; ok && i < count && table_next(&map->staged, &appended); i++) {
        pending_of(map, appended.key)->end = end;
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

/* Stages what makes the map equal the seed. Changes made since then win. */
static void stage_seed(struct replicated_map *map)
{
    SORTED_FOREACH (entry, &map->applied.entries.view)
        if (!sorted_get(&map->seed.view, sorted_key(entry)) && !pending_of(map, sorted_key(entry)))
            replicated_map_remove(map, sorted_key(entry));
    SORTED_FOREACH (entry, &map->seed.view)
        if (!pending_of(map, sorted_key(entry)))
            replicated_map_put(map, sorted_key(entry), sorted_value(entry));
}

bool replicated_map_flush(struct replicated_map *map, struct refusal *refusal)
{
    if (store_format(map->journal->store) < map->kind->since_format)
        return true;
    int64_t importing = map->seed_is_appended ? 0 : map->seed_id;
    if (importing)
        stage_seed(map);
    else if (map->staged.count == 0)
        return true;

    bool ok = append_staged(map, importing, refusal);
    if (ok && importing)
        map->seed_is_appended = true;
    if (!ok && map->kind->retries)
        return false;
    take_back(map, &map->staged);
    return ok;
}

bool replicated_map_append_with(struct replicated_map *map, struct bytes key, struct bytes value,
                                struct record *records, size_t count, struct refusal *refusal)
{
    struct buffer body = {0};
    map_pack_heading(&body, 1, 0);
    map_pack_change(&body, key, value);
    records[count] =
        (struct record){.topic = map->topic, .body = buffer_bytes(&body), .born_ms = wall_ms()};
    bool ok = journal_append(map->journal, records, count + 1, refusal);
    buffer_free(&body);
    if (!ok)
        return false;
    replicated_map_put(map, key, value);
    pending_of(map, key)->end = store_ends(map->journal->store).appended;
    table_remove(&map->staged, key);
    return true;
}

static void apply_change(struct replicated_map *map, struct bytes key, struct bytes value,
                         uint64_t end)
{
    struct sorted_entry *entry = value.data ? map_entry_new(map->kind, key, value) : NULL;
    map_state_change(&map->applied, key, entry);
    if (map->kind->is_hashed && entry)
        table_put(&map->hashed, key, entry);
    else if (map->kind->is_hashed)
        table_remove(&map->hashed, key);

    const struct pending_change *pending = pending_of(map, key);
    if (pending && pending->end <= end)
        free_pending(table_remove(&map->pending, key));
    if (!pending)
        tell_latest(map, key);
    tell_changed(map, key);
}

static bool apply_changes(struct replicated_map *map, struct bytes body, uint64_t end,
                          struct error *err)
{
    struct map_changes changes;
    if (!map_changes_open(body, &changes, err))
        return false;
    for (struct bytes key, value; map_changes_next(&changes, &key, &value);)
        apply_change(map, key, value, end);
    if (changes.imported)
        map->applied.seed_id = changes.imported;
    if (map->pending.count == 0) /* Gives back the room that a burst took. */
        table_clear(&map->pending, NULL);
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

static struct content *snapshot(void *module)
{
    struct replicated_map *map = module;
    return map_state_snapshot(&map->applied);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct replicated_map *map = module;
    sorted_clear(&map->applied.entries);
    table_clear(&map->hashed, NULL);
    map->applied.packed_bytes = 0;
    map->applied.seed_id = 0;
    tell_latest(map, NO_BYTES);
    bool ok = saved.size == 0 || apply_changes(map, saved, 0, err);
    tell_changed(map, NO_BYTES);
    return ok || error_context(err, "the saved %s", map->kind->name);
}

static struct part_load *begin_load(void *module, struct bytes saved, struct error *err)
{
    struct replicated_map *map = module;
    return map_load_begin(map->kind, map->module, &map->applied, saved, err);
}

void replicated_map_restore(struct replicated_map *map, const struct sorted_view *entries)
{
    SORTED_FOREACH (entry, entries)
        apply_change(map, sorted_key(entry), sorted_value(entry), 0);
}

static void step_down(void *arg)
{
    struct replicated_map *map = arg;
    table_clear(&map->staged, NULL);
    take_back(map, &map->pending);
    map->seed_is_appended = false;
}

static void append_seed(void *arg)
{
    struct replicated_map *map = arg;
    struct refusal refusal;
    if (map->seed_id && !replicated_map_flush(map, &refusal))
        log_warn("the %s wait to be taken over: %s", map->kind->name, refusal.why.text);
}

static const struct leader_calls leader_calls = {.step_down = step_down, .resume = append_seed};

void replicated_map_collect(const struct replicated_map *map, struct sorted_map *entries,
                            struct bytes key, struct bytes value)
{
    if (key.size)
        sorted_put(entries, map_entry_new(map->kind, key, value));
}

void replicated_map_seed(struct replicated_map *map, struct sorted_map *entries, int64_t id)
{
    sorted_clear(&map->seed);
    sorted_move(&map->seed, entries);
    map->seed_id = id;
    map->seed_is_appended = false;
    tell_changed(map, NO_BYTES);
    if (journal_is_master(map->journal))
        append_seed(map);
}

int64_t replicated_map_seed_id(const struct replicated_map *map)
{
    return map->applied.seed_id;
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
                                    .only_own_records = true,
                                    .apply = apply,
                                    .snapshot = snapshot,
                                    .load = load};
    /* What these derive from the map cannot be built beside the state in force. */
    if (!kind->is_hashed && !kind->changed && !kind->latest_changed)
        map->part.begin_load = begin_load;
    store_add_part(journal->store, &map->part, map);
    leader_watch_add(journal->leader_watch, &leader_calls, map);
    return map;
}

void replicated_map_free(struct replicated_map *map)
{
    sorted_clear(&map->applied.entries);
    sorted_clear(&map->seed);
    table_clear(&map->hashed, NULL);
    table_clear(&map->pending, free_pending);
    table_clear(&map->staged, NULL);
    free(map->topic_name);
    free(map);
}
