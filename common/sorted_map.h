/* common/sorted_map.h: a map from bytes to bytes in the order of its keys, with cheap snapshots.
 * No change takes time in proportion to its size. A zeroed map is empty and ready.
 *
 * Threads: one at a time, but any thread may read an open snapshot while the map changes. */
#pragma once

#include <stdalign.h>

#include "common/buffer.h"

/* One allocation, which never changes once it is in a map. */
struct sorted_entry {
    uint32_t generation;
    uint32_t key_size;
    uint32_t value_size;
    uint32_t extra_size;
    alignas(8) uint8_t extra[]; /* The caller's, zeroed at first. The key and the value follow. */
};

struct sorted_entry *sorted_entry_new(struct bytes key, struct bytes value, size_t extra_size);

static inline struct bytes sorted_key(const struct sorted_entry *entry)
{
    return (struct bytes){entry->extra + entry->extra_size, entry->key_size};
}

static inline struct bytes sorted_value(const struct sorted_entry *entry)
{
    return (struct bytes){entry->extra + entry->extra_size + entry->key_size, entry->value_size};
}

/* What can be read, of a map or of a snapshot. */
struct sorted_view {
    struct sorted_page **pages;
    size_t page_count;
    size_t count;
};

struct sorted_map {
    struct sorted_view view;
    uint32_t generation;
    struct sorted_snapshot *newest;
    struct buffer garbage; /* Pointers that nothing reads any more, freed a few at a time. */
};

const struct sorted_entry *sorted_get(const struct sorted_view *view, struct bytes key);
/* Takes the entry, and frees any that it replaces. */
void sorted_put(struct sorted_map *map, struct sorted_entry *entry);
void sorted_remove(struct sorted_map *map, struct bytes key);
/* Leaves the map empty and ready. Open snapshots keep what they had. */
void sorted_clear(struct sorted_map *map);
/* The same, a bounded amount at a call. Returns whether the map is empty. */
bool sorted_clear_some(struct sorted_map *map);
/* Gives the map the entries of other, which has never had a snapshot. other gets the map's old
 * ones, for sorted_clear_some, unless an open snapshot keeps them. */
void sorted_replace(struct sorted_map *map, struct sorted_map *other);
/* Moves all of from, which has no open snapshot, into an empty map. */
void sorted_move(struct sorted_map *map, struct sorted_map *from);

/* A zeroed cursor is at the start. A change to the map spoils it: seek again to go on. */
struct sorted_cursor {
    size_t page;
    size_t index;
};
/* Before the first key that is not less than this one. */
struct sorted_cursor sorted_seek(const struct sorted_view *view, struct bytes key);
/* NULL at the end. */
const struct sorted_entry *sorted_next(const struct sorted_view *view,
                                       struct sorted_cursor *cursor);
#define SORTED_FOREACH(entry, view)                                                                \
    for (struct sorted_cursor entry##_at = {0}; entry##_at.page == 0; entry##_at.page = SIZE_MAX)  \
        for (const struct sorted_entry *entry; ((entry) = sorted_next(view, &entry##_at));)

/* The map as it is now. The map must stay in place until the snapshot is released. */
const struct sorted_view *sorted_snapshot(struct sorted_map *map);
void sorted_release(const struct sorted_view *snapshot);
