#include "common/definitions.h"

#include "common/memory.h"
#include "common/pack.h"
#include "common/parts.h"

#define BATCH_FORMAT 1
#define BATCH_TARGET_BYTES (128 << 10)
#define VERSION_BYTES 16
/* Leaves room to count on from any version that is taken. */
#define VERSION_MAX (INT64_MAX / 2)

struct held {
    struct definition definition;
    int64_t sequence;
};

struct kind_watcher {
    enum definition_kind kind;
    definition_callback changed;
    void *arg;
};

struct definitions {
    struct sorted_map entries;     /* Their extra bytes are a struct held. */
    struct sorted_map by_sequence; /* From a big-endian sequence to a key. */
    int64_t sequence;
    size_t size_bytes;
    bool withholds_accounts;
    struct kind_watcher *watchers;
    size_t watcher_count;
    void (*changed)(void *arg);
    void *changed_arg;
};

struct definitions *definitions_new(void)
{
    return NEW(struct definitions);
}

void definitions_free(struct definitions *table)
{
    if (!table)
        return;
    sorted_clear(&table->entries);
    sorted_clear(&table->by_sequence);
    free(table->watchers);
    free(table);
}

static const struct held *held_in(const struct sorted_entry *entry)
{
    return (const struct held *)entry->extra;
}

const struct definition *definitions_find(const struct definitions *table,
                                          enum definition_kind kind, struct bytes name)
{
    uint8_t key[1 + DEFINITION_NAME_MAX_BYTES];
    if (name.size == 0 || name.size > DEFINITION_NAME_MAX_BYTES)
        return NULL;
    key[0] = (uint8_t)kind;
    memcpy(key + 1, name.data, name.size);
    const struct sorted_entry *entry =
        sorted_get(&table->entries.view, (struct bytes){key, 1 + name.size});
    return entry ? &held_in(entry)->definition : NULL;
}

struct bytes definitions_get(const struct definitions *table, enum definition_kind kind,
                             struct bytes name)
{
    const struct definition *found = definitions_find(table, kind, name);
    return found ? found->value : NO_BYTES;
}

void definitions_each(const struct definitions *table, enum definition_kind kind,
                      definition_callback visit, void *arg)
{
    uint8_t first = (uint8_t)kind;
    struct sorted_cursor at = sorted_seek(&table->entries.view, (struct bytes){&first, 1});
    const struct sorted_entry *entry;
    while ((entry = sorted_next(&table->entries.view, &at)) && sorted_key(entry).data[0] == first)
        if (held_in(entry)->definition.value.data)
            visit(arg, &held_in(entry)->definition);
}

const struct definition *definitions_search(const struct definitions *table,
                                            enum definition_kind kind, struct bytes prefix,
                                            bool (*fits)(const void *arg, struct bytes value),
                                            const void *arg)
{
    struct buffer start = {0};
    buffer_add_byte(&start, (uint8_t)kind);
    buffer_add(&start, prefix);
    struct sorted_cursor at = sorted_seek(&table->entries.view, buffer_bytes(&start));
    const struct definition *found = NULL;
    const struct sorted_entry *entry;
    while (!found && (entry = sorted_next(&table->entries.view, &at)) &&
           bytes_start_with(sorted_key(entry), buffer_bytes(&start))) {
        const struct definition *definition = &held_in(entry)->definition;
        if (definition->value.data && fits(arg, definition->value))
            found = definition;
    }
    buffer_free(&start);
    return found;
}

void definitions_watch(struct definitions *table, enum definition_kind kind,
                       definition_callback changed, void *arg)
{
    table->watchers =
        reallocate(table->watchers, table->watcher_count + 1, sizeof *table->watchers);
    table->watchers[table->watcher_count++] = (struct kind_watcher){kind, changed, arg};
    definitions_each(table, kind, changed, arg);
}

void definition_encode(const struct definition *definition, struct buffer *key,
                       struct buffer *stored)
{
    uint8_t version[VERSION_BYTES];
    store_be64(version, (uint64_t)definition->generation);
    store_be64(version + sizeof(uint64_t), (uint64_t)definition->revision);
    buffer_add_byte(key, (uint8_t)definition->kind);
    buffer_add(key, definition->name);
    buffer_add(stored, (struct bytes){version, sizeof version});
    buffer_add(stored, definition->value);
}

bool definition_decode(struct bytes key, struct bytes stored, struct definition *definition)
{
    if (key.size < 2 || key.size > 1 + DEFINITION_NAME_MAX_BYTES || stored.size < VERSION_BYTES ||
        stored.size > VERSION_BYTES + DEFINITION_VALUE_MAX_BYTES)
        return false;
    uint64_t generation = load_be64(stored.data);
    uint64_t revision = load_be64(stored.data + sizeof generation);
    if (generation > VERSION_MAX || revision > VERSION_MAX)
        return false;
    *definition = (struct definition){
        .kind = (enum definition_kind)key.data[0],
        .name = bytes_after(key, 1),
        .value = stored.size > VERSION_BYTES ? bytes_after(stored, VERSION_BYTES) : NO_BYTES,
        .generation = (int64_t)generation,
        .revision = (int64_t)revision};
    return true;
}

bool definition_outranks(const struct definition *a, const struct definition *b)
{
    if (!b)
        return true;
    if (a->generation != b->generation)
        return a->generation > b->generation;
    if (!a->value.data != !b->value.data)
        return !a->value.data;
    if (a->revision != b->revision)
        return a->revision > b->revision;
    return bytes_compare(a->value, b->value) > 0;
}

bool definitions_have_room(const struct definitions *table, const struct definition *added,
                           struct error *err)
{
    const struct definition *old = definitions_find(table, added->kind, added->name);
    if (!old && table->entries.view.count >= DEFINITIONS_MAX)
        return error_set(err,
                         "the cluster has used its limit of %d names for consumer groups, accounts "
                         "and quotas; use a deleted name again",
                         DEFINITIONS_MAX);
    bool grows = !old || added->value.size > old->value.size;
    if (grows && table->size_bytes + added->value.size > DEFINITIONS_MAX_BYTES)
        return error_set(err,
                         "the cluster's consumer groups, accounts and quotas take their limit of "
                         "%d bytes; delete some",
                         DEFINITIONS_MAX_BYTES);
    return true;
}

static struct bytes sequence_key(int64_t sequence, uint8_t room[sizeof(uint64_t)])
{
    store_be64(room, (uint64_t)sequence);
    return (struct bytes){room, sizeof(uint64_t)};
}

static void replace(struct definitions *table, const struct definition *old,
                    const struct definition *definition)
{
    uint8_t room[sizeof(uint64_t)];
    if (old) {
        sorted_remove(&table->by_sequence,
                      sequence_key(((const struct held *)old)->sequence, room));
        table->size_bytes -= old->name.size + old->value.size;
    }
    struct buffer key = {0}, stored = {0};
    definition_encode(definition, &key, &stored);
    struct sorted_entry *entry =
        sorted_entry_new(buffer_bytes(&key), buffer_bytes(&stored), sizeof(struct held));
    buffer_free(&key);
    buffer_free(&stored);
    struct held *held = (struct held *)entry->extra;
    bool is_entry = definition_decode(sorted_key(entry), sorted_value(entry), &held->definition);
    INVARIANT(is_entry);
    held->sequence = ++table->sequence;
    table->size_bytes += definition->name.size + definition->value.size;
    sorted_put(&table->by_sequence,
               sorted_entry_new(sequence_key(held->sequence, room), sorted_key(entry), 0));
    sorted_put(&table->entries, entry);

    for (size_t i = 0; i < table->watcher_count; i++)
        if (table->watchers[i].kind == held->definition.kind)
            table->watchers[i].changed(table->watchers[i].arg, &held->definition);
    if (table->changed)
        table->changed(table->changed_arg);
}

static bool is_about_access(const struct definition *definition)
{
    return definition->kind == DEFINED_ACCOUNT || definition->kind == DEFINED_POLICY;
}

/* A merger that differs from the winner outranks it, and so is logged and spread like a change. */
void definitions_merge(struct definitions *table, const struct definition *definition)
{
    const struct definition *old = definitions_find(table, definition->kind, definition->name);
    struct definition next = !old || definition_outranks(definition, old) ? *definition : *old;
    struct buffer merged = {0};
    bool may_merge = old && is_about_access(old) && old->generation == definition->generation &&
                     next.value.data && !bytes_equal(old->value, definition->value);
    if (may_merge &&
        parts_merge(old->value, definition->value, DEFINITION_VALUE_MAX_BYTES, &merged) &&
        !bytes_equal(buffer_bytes(&merged), next.value)) {
        next.name = definition->name;
        next.value = buffer_bytes(&merged);
        next.revision = MIN_OF(next.revision + 1, VERSION_MAX);
    }
    if (definition_outranks(&next, old))
        replace(table, old, &next);
    buffer_free(&merged);
}

int64_t definitions_sequence(const struct definitions *table)
{
    return table->sequence;
}

void definitions_on_change(struct definitions *table, void (*changed)(void *arg), void *arg)
{
    table->changed = changed;
    table->changed_arg = arg;
}

static const struct sorted_entry *next_entry(const struct definitions *table, int64_t *sequence)
{
    uint8_t room[sizeof(uint64_t)];
    if (*sequence >= table->sequence)
        return NULL;
    const struct sorted_view *order = &table->by_sequence.view;
    struct sorted_cursor at = sorted_seek(order, sequence_key(*sequence + 1, room));
    const struct sorted_entry *entry =
        sorted_get(&table->entries.view, sorted_value(sorted_next(order, &at)));
    *sequence = held_in(entry)->sequence;
    return entry;
}

const struct definition *definitions_next(const struct definitions *table, int64_t *sequence)
{
    const struct sorted_entry *entry = next_entry(table, sequence);
    return entry ? &held_in(entry)->definition : NULL;
}

void definitions_withhold_accounts(struct definitions *table)
{
    table->withholds_accounts = true;
}

static bool is_carried(const struct definitions *table, const struct definition *definition)
{
    return !table->withholds_accounts || !is_about_access(definition);
}

static void pack_heading(struct buffer *out, size_t count)
{
    pack_map(out, 2);
    pack_int_field(out, "version", BATCH_FORMAT);
    pack_text(out, BYTES("entries"));
    pack_array(out, count * 2);
}

static void pack_entry(struct buffer *out, const struct sorted_entry *entry)
{
    pack_binary(out, sorted_key(entry));
    pack_binary(out, sorted_value(entry));
}

int64_t definitions_pack_after(const struct definitions *table, int64_t sequence,
                               struct buffer *out)
{
    struct buffer entries = {0};
    size_t count = 0;
    const struct sorted_entry *entry;
    while (entries.size < BATCH_TARGET_BYTES && (entry = next_entry(table, &sequence))) {
        if (!is_carried(table, &held_in(entry)->definition))
            continue;
        pack_entry(&entries, entry);
        count++;
    }
    pack_heading(out, count);
    buffer_add(out, buffer_bytes(&entries));
    buffer_free(&entries);
    return sequence;
}

static bool decode_item(const msgpack_object *entries, size_t index, struct definition *definition)
{
    return definition_decode(packed_bytes(packed_item(entries, index)),
                             packed_bytes(packed_item(entries, index + 1)), definition);
}

bool definitions_merge_batch(struct definitions *table, struct bytes batch, struct error *err)
{
    msgpack_unpacked root;
    if (!unpack_format(batch, BATCH_FORMAT, &root, err))
        return false;
    const msgpack_object *entries = packed_field(&root.data, "entries");
    struct definition definition;
    bool ok = true;
    for (size_t i = 0; ok && i < packed_count(entries); i += 2)
        ok = decode_item(entries, i, &definition) || error_set(err, "entry %zu is bad", i / 2);
    for (size_t i = 0; ok && i < packed_count(entries); i += 2)
        if (decode_item(entries, i, &definition) && is_carried(table, &definition))
            definitions_merge(table, &definition);
    msgpack_unpacked_destroy(&root);
    return ok;
}

const struct sorted_view *definitions_snapshot(struct definitions *table)
{
    return sorted_snapshot(&table->entries);
}

void definitions_pack_snapshot(const struct sorted_view *snapshot, struct buffer *out)
{
    pack_heading(out, snapshot->count);
    SORTED_FOREACH (entry, snapshot)
        pack_entry(out, entry);
}
