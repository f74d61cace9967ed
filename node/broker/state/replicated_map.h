/* node/broker/state/replicated_map.h: a map that lives in the log, so that it replicates with the
 * messages. Topics, groups and consumer offsets are each one.
 *
 * Changes:   a master stages them, a flush appends them, and every node applies them.
 * Ownership: what a look-up returns is valid until the next change or callback.
 * Seeds:     entries from outside the log are served in place of the map, and appended with their
 *            id once this node is master. */
#pragma once

#include "common/json.h"
#include "common/sorted_map.h"
#include "common/table.h"
#include "node/broker/journal.h"

struct replicated_map;

/* What a module derives from the latest entries of a large map that is never seeded. A zeroed index
 * is empty, and one may be moved in memory, so a reseed builds the new beside the one in force. */
struct map_index_kind {
    size_t size;
    void *(*of_module)(void *module);
    /* parsed is NULL for a removal, and is only borrowed. */
    void (*set)(void *index, struct bytes key, const void *parsed);
    void (*clear)(void *index);
};

struct replicated_map_kind {
    const char *name; /* Its records go to rmq_sys_gantry_<name>. */
    size_t parsed_bytes;
    /* Fills a zeroed struct, which may borrow key and value. */
    void (*parse)(struct bytes key, struct bytes value, void *parsed);
    /* Staged changes outlive a flush that was refused. */
    bool retries;
    /* The store format that introduced it. Until the group reads that one the changes stay staged,
     * which serves this master alone. */
    int since_format;
    /* Every send or pull looks one up, so a hash table spares the search. */
    bool is_hashed;
    /* Optional. Told of each applied key, or with NO_BYTES that anything may have changed. */
    void (*changed)(void *module, struct bytes key);
    /* Optional, for an index of a replicated map that is never seeded. Told of each key whose
     * replicated_map_latest may have changed, or with NO_BYTES that the map is empty. It must not
     * change the replicated map. */
    void (*latest_changed)(void *module, struct bytes key);
    /* Optional. Unlike the two above, it leaves a reseed free to load the map in many steps. */
    const struct map_index_kind *index;
};

/* Between store_open and store_recover. */
struct replicated_map *replicated_map_new(const struct journal *journal,
                                          const struct replicated_map_kind *kind, void *module);
void replicated_map_free(struct replicated_map *map);

/* Adds a parsed entry to a sorted map, for one of the next two. On any thread. */
void replicated_map_collect(const struct replicated_map *map, struct sorted_map *entries,
                            struct bytes key, struct bytes value);
/* Takes the entries, in place of any earlier seed. An id of 0 drops the seed. */
void replicated_map_seed(struct replicated_map *map, struct sorted_map *entries, int64_t id);
/* While the parts are loaded: adds what a lost checkpoint would have held. */
void replicated_map_restore(struct replicated_map *map, const struct sorted_view *entries);
/* That of the last seed in the applied log, or 0. */
int64_t replicated_map_seed_id(const struct replicated_map *map);

/* The parsed value as applied, or NULL. */
const void *replicated_map_get(const struct replicated_map *map, struct bytes key);
/* The same, counting changes that are staged or not applied yet. */
const void *replicated_map_latest(const struct replicated_map *map, struct bytes key);
size_t replicated_map_count(const struct replicated_map *map);
/* The applied entries, whose extra bytes are the parsed value. A walk may stage changes. */
const struct sorted_view *replicated_map_view(const struct replicated_map *map);
/* The same as of now, for sorted_release. */
const struct sorted_view *replicated_map_snapshot(struct replicated_map *map);

void replicated_map_put(struct replicated_map *map, struct bytes key, struct bytes value);
void replicated_map_remove(struct replicated_map *map, struct bytes key);
/* Stages the removal of each key that matches and whose change is not applied yet. */
void replicated_map_remove_pending(struct replicated_map *map,
                                   bool (*matches)(struct bytes key, void *arg), void *arg);
size_t replicated_map_staged_count(const struct replicated_map *map);
/* Rises whenever a failed flush or a step down undoes changes. */
uint64_t replicated_map_take_backs(const struct replicated_map *map);
bool replicated_map_flush(struct replicated_map *map, struct refusal *refusal);
/* Appends the records and one change, all or none. records has room for one more. */
bool replicated_map_append_with(struct replicated_map *map, struct bytes key, struct bytes value,
                                struct record *records, size_t count, struct refusal *refusal);
