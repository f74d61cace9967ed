/* node/metadata/ledger.h: a map that lives in the log, so that it replicates with the messages.
 * Topics, groups and consumer offsets are each one.
 *
 * Changes:   a master stages them, a flush appends them, and every node applies them.
 * Ownership: what a look-up returns is valid until the next change or callback.
 * Apache:    each checkpoint exports config/<config_file>. A file that Apache has written since is
 *            served in place of the map, and appended once this node is master. */
#pragma once

#include "common/json.h"
#include "common/table.h"
#include "node/journal.h"
#include "node/metadata/takeover.h"

struct ledger;

struct ledger_kind {
    const char *name; /* Its records go to rmq_sys_gantry_<name>. */
    size_t parsed_bytes;
    /* Fills a zeroed struct, which may borrow key and value. */
    void (*parse)(struct bytes key, struct bytes value, void *parsed);
    /* Staged changes outlive a flush that was refused. */
    bool retries;
    /* Optional. Told of each applied key, or with NO_BYTES that anything may have changed. */
    void (*changed)(void *module, struct bytes key);
    /* Optional, for an index of a ledger with no config_file. Told of each key whose ledger_latest
     * may have changed, or with NO_BYTES that the map is empty. It must not change the ledger. */
    void (*latest_changed)(void *module, struct bytes key);

    /* Optional, all four or none. config_table is the member of the file that holds the map. */
    const char *config_file;
    const char *config_table;
    /* Calls ledger_import for what one member of that table holds. */
    void (*import_member)(struct ledger *ledger, const struct json *member);
    /* Writes the members of that table. */
    void (*export_members)(void *module, struct buffer *out);
};

/* Between store_open and store_recover. */
struct ledger *ledger_new(const struct journal *journal, const struct ledger_kind *kind,
                          void *module);
/* After store_recover: looks for Apache's file. */
bool ledger_start(struct ledger *ledger, struct error *err);
/* Serves this writing of Apache's file in place of the map, and of any earlier one. */
void ledger_take_over(struct ledger *ledger, const struct takeover *file);
const char *ledger_config_file(const struct ledger *ledger);
void ledger_free(struct ledger *ledger);
void ledger_import(struct ledger *ledger, struct bytes key, struct bytes value);

/* The parsed value as applied, or NULL. */
const void *ledger_get(const struct ledger *ledger, struct bytes key);
/* The same, counting changes that are staged or not applied yet. */
const void *ledger_latest(const struct ledger *ledger, struct bytes key);
size_t ledger_count(const struct ledger *ledger);
/* Walks the applied entries; cursor->value is the parsed value. The walk may stage changes. */
bool ledger_next(const struct ledger *ledger, struct table_cursor *cursor);
/* Answers with the map in the shape of Apache's file. */
void ledger_reply_with_document(const struct ledger *ledger, struct request *request);

void ledger_put(struct ledger *ledger, struct bytes key, struct bytes value);
void ledger_remove(struct ledger *ledger, struct bytes key);
/* Stages the removal of every key that matches, applied or not. */
void ledger_remove_matching(struct ledger *ledger, bool (*matches)(struct bytes key, void *arg),
                            void *arg);
bool ledger_flush(struct ledger *ledger, struct refusal *refusal);
/* Flushes, and answers the request once that is applied. */
void ledger_commit(struct ledger *ledger, struct request *request);
