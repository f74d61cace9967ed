#include "node/broker/state/map_record.h"

#include "common/memory.h"
#include "common/pack.h"

#define FORMAT_VERSION 1

struct saved_map {
    struct content content;
    struct buffer heading;
    const struct sorted_view *entries;
};

void map_pack_heading(struct buffer *out, size_t changes, int64_t imported)
{
    pack_map(out, 3);
    pack_int_field(out, "version", FORMAT_VERSION);
    pack_int_field(out, "imported", imported);
    pack_text(out, BYTES("changes"));
    pack_array(out, changes * 2);
}

void map_pack_change(struct buffer *out, struct bytes key, struct bytes value)
{
    pack_binary(out, key);
    if (value.data)
        pack_binary(out, value);
    else
        pack_bool(out, false);
}

static size_t packed_size(const struct sorted_entry *entry)
{
    return entry ? pack_binary_size(entry->key_size) + pack_binary_size(entry->value_size) : 0;
}

void map_state_change(struct map_state *state, struct bytes key, struct sorted_entry *entry)
{
    state->packed_bytes += packed_size(entry) - packed_size(sorted_get(&state->entries.view, key));
    if (entry)
        sorted_put(&state->entries, entry);
    else
        sorted_remove(&state->entries, key);
}

static void write_saved(const struct content *content, struct stream *out)
{
    const struct saved_map *saved = (const struct saved_map *)content;
    stream_add(out, buffer_bytes(&saved->heading));
    SORTED_FOREACH (entry, saved->entries) {
        map_pack_change(&out->buffer, sorted_key(entry), sorted_value(entry));
        if (!stream_spill(out))
            return;
    }
}

static void free_saved(struct content *content)
{
    struct saved_map *saved = (struct saved_map *)content;
    sorted_release(saved->entries);
    buffer_free(&saved->heading);
    free(saved);
}

struct content *map_state_snapshot(struct map_state *state)
{
    struct saved_map *saved = NEW(struct saved_map);
    map_pack_heading(&saved->heading, state->entries.view.count, state->seed_id);
    saved->entries = sorted_snapshot(&state->entries);
    saved->content =
        (struct content){write_saved, free_saved, saved->heading.size + state->packed_bytes};
    return &saved->content;
}

bool map_changes_open(struct bytes body, struct map_changes *changes, struct error *err)
{
    struct buffer heading = {0};
    msgpack_unpacked unpacked;
    bool ok = packed_split_array(body, "changes", &heading, &changes->items, err) &&
              unpack_format(buffer_bytes(&heading), FORMAT_VERSION, &unpacked, err);
    if (ok) {
        changes->imported = packed_int_field(&unpacked.data, "imported", 0);
        msgpack_unpacked_destroy(&unpacked);
    }
    buffer_free(&heading);
    return ok;
}

bool map_changes_next(struct map_changes *changes, struct bytes *key, struct bytes *value)
{
    while (changes->items.size) {
        *key = packed_take_bytes(&changes->items);
        if (changes->items.size == 0)
            return false;
        *value = packed_take_bytes(&changes->items);
        if (key->size)
            return true;
    }
    return false;
}
