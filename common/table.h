/* common/table.h: a hash table from bytes to non-NULL pointers. A zeroed table is empty and ready.
 * It copies keys and never owns values. One thread at a time. A large table grows a little with
 * each new key, so that none takes long. */
#pragma once

#include "common/bytes.h"

struct table {
    struct table_slot *slots;
    size_t capacity;
    size_t used; /* Entries, and the marks that removed ones leave. */
    size_t count;
    uint64_t salt;
    struct table_move *move; /* NULL unless a large table is moving into new slots. */
};

void *table_get(const struct table *table, struct bytes key);
/* Starts to load what table_get will need, so that look-ups in several large tables wait for memory
 * together and not in turn. Costs next to nothing in a small table. */
void table_prefetch(const struct table *table, struct bytes key);
/* Returns the value it replaced, or NULL. */
void *table_put(struct table *table, struct bytes key, void *value);
/* Returns the value it removed, or NULL. */
void *table_remove(struct table *table, struct bytes key);
/* Leaves the table empty and ready. free_value may be NULL. */
void table_clear(struct table *table, void (*free_value)(void *value));

struct table_cursor {
    size_t position;
    struct bytes key; /* NUL-terminated too, and in place until the entry is removed. */
    void *value;
};
bool table_next(const struct table *table, struct table_cursor *cursor);
/* The body may remove entries, but not add any. */
#define TABLE_FOREACH(cursor, table)                                                               \
    for (struct table_cursor cursor = {0}; table_next(table, &(cursor));)
