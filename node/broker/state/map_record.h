/* node/broker/state/map_record.h: how a replicated map is encoded. A record's body, and a saved
 * state, is
 *   {"version": 1, "changes": [key, value or false, ...], "imported": a seed's id, or 0}. */
#pragma once

#include "common/content.h"
#include "common/error.h"
#include "common/sorted_map.h"

/* That many changes must follow. */
void map_pack_heading(struct buffer *out, size_t changes, int64_t imported);
/* A value of NO_BYTES removes the key. */
void map_pack_change(struct buffer *out, struct bytes key, struct bytes value);

/* What a checkpoint saves of a map. A zeroed one is empty and ready. */
struct map_state {
    struct sorted_map entries;
    size_t packed_bytes; /* What the entries take when saved. */
    int64_t seed_id;
};
/* Takes the entry, which is NULL for a removal. */
void map_state_change(struct map_state *state, struct bytes key, struct sorted_entry *entry);
/* The state as of now, for any thread to write. The state must stay in place until it is freed. */
struct content *map_state_snapshot(struct map_state *state);

/* A body that has been checked, and what is left of its changes. It borrows the body. */
struct map_changes {
    struct bytes items;
    int64_t imported;
};
bool map_changes_open(struct bytes body, struct map_changes *changes, struct error *err);
/* False at the end. */
bool map_changes_next(struct map_changes *changes, struct bytes *key, struct bytes *value);
