/* node/broker/state/replicated_map.h: a map that lives in the log, so that it replicates with the
 * messages. Topics, groups and consumer offsets are each one.
 *
 * Changes:   a master stages them, a flush appends them, and every node applies them.
 * Ownership: what a look-up returns is valid until the next change or callback.
 * Apache:    each checkpoint exports config/<config_file>. A file that Apache has written since is
 *            served in place of the map, and appended once this node is master. */
#pragma once

#include "common/json.h"
#include "common/table.h"
#include "node/broker/journal.h"
#include "node/broker/state/takeover.h"

struct replicated_map;

struct replicated_map_kind {
    const char *name; /* Its records go to rmq_sys_gantry_<name>. */
    size_t parsed_bytes;
    /* Fills a zeroed struct, which may borrow key and value. */
    void (*parse)(struct bytes key, struct bytes value, void *parsed);
    /* Staged changes outlive a flush that was refused. */
    bool retries;
    /* Optional. Told of each applied key, or with NO_BYTES that anything may have changed. */
    void (*changed)(void *module, struct bytes key);
    /* Optional, for an index of a replicated map with no config_file. Told of each key whose
     * replicated_map_latest may have changed, or with NO_BYTES that the map is empty. It must not
     * change the replicated map. */
    void (*latest_changed)(void *module, struct bytes key);

    /* Optional, all four or none. config_table is the member of the file that holds the map. */
    const char *config_file;
    const char *config_table;
    /* Calls replicated_map_import for what one member of that table holds. */
    void (*import_member)(struct replicated_map *map, const struct json *member);
    /* Writes the members of that table. */
    void (*export_members)(void *module, struct buffer *out);
};

/* Between store_open and store_recover. */
struct replicated_map *replicated_map_new(const struct journal *journal,
                                          const struct replicated_map_kind *kind, void *module);
/* After store_recover: looks for Apache's file. */
bool replicated_map_start(struct replicated_map *map, struct error *err);
/* Serves this writing of Apache's file in place of the map, and of any earlier one. */
void replicated_map_take_over(struct replicated_map *map, const struct takeover *file);
const char *replicated_map_config_file(const struct replicated_map *map);
void replicated_map_free(struct replicated_map *map);
void replicated_map_import(struct replicated_map *map, struct bytes key, struct bytes value);

/* The parsed value as applied, or NULL. */
const void *replicated_map_get(const struct replicated_map *map, struct bytes key);
/* The same, counting changes that are staged or not applied yet. */
const void *replicated_map_latest(const struct replicated_map *map, struct bytes key);
size_t replicated_map_count(const struct replicated_map *map);
/* Walks the applied entries; cursor->value is the parsed value. The walk may stage changes. */
bool replicated_map_next(const struct replicated_map *map, struct table_cursor *cursor);
/* The map in the shape of Apache's file. */
void replicated_map_write_document(const struct replicated_map *map, struct buffer *out);

void replicated_map_put(struct replicated_map *map, struct bytes key, struct bytes value);
void replicated_map_remove(struct replicated_map *map, struct bytes key);
/* Stages the removal of every key that matches, applied or not. */
void replicated_map_remove_matching(struct replicated_map *map,
                                    bool (*matches)(struct bytes key, void *arg), void *arg);
bool replicated_map_flush(struct replicated_map *map, struct refusal *refusal);
