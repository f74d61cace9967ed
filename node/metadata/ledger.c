/* A record's body, and a saved state, is
 *   {"version": 1, "changes": [key, value or false, ...], "imported": fingerprint, or 0}. */
#include "node/metadata/ledger.h"

#include <stdalign.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pack.h"
#include "node/requests.h"

#define FORMAT_VERSION 1
/* Small enough for the smallest segments in use. */
#define RECORD_TARGET_BYTES 8192
#define NOT_APPENDED UINT64_MAX

struct entry {
    struct bytes value; /* NO_BYTES for a pending removal. */
    uint64_t end;       /* For a pending change, where its record ends. */
    alignas(max_align_t) uint8_t parsed[];
};

struct ledger {
    const struct journal *journal;
    const struct ledger_kind *kind;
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

static struct entry *entry_new(const struct ledger *ledger, struct bytes key, struct bytes value)
{
    size_t parsed_bytes = ledger->kind->parsed_bytes;
    struct entry *entry = allocate_zeroed(1, sizeof *entry + parsed_bytes + key.size + value.size);
    entry->end = NOT_APPENDED;
    if (!value.data)
        return entry;
    uint8_t *text = entry->parsed + parsed_bytes;
    memcpy(text, key.data, key.size);
    memcpy(text + key.size, value.data, value.size);
    entry->value = (struct bytes){text + key.size, value.size};
    ledger->kind->parse((struct bytes){text, key.size}, entry->value, entry->parsed);
    return entry;
}

static const struct table *in_force(const struct ledger *ledger)
{
    return ledger->foreign_fingerprint ? &ledger->foreign : &ledger->applied;
}

static void tell_changed(const struct ledger *ledger, struct bytes key)
{
    if (ledger->kind->changed)
        ledger->kind->changed(ledger->module, key);
}

static void tell_latest(const struct ledger *ledger, struct bytes key)
{
    if (ledger->kind->latest_changed)
        ledger->kind->latest_changed(ledger->module, key);
}

/* keys is the staged or the pending table. */
static void take_back(struct ledger *ledger, struct table *keys)
{
    struct buffer key = {0};
    TABLE_FOREACH (at, keys) {
        key.size = 0;
        buffer_add(&key, at.key);
        free(table_remove(&ledger->pending, buffer_bytes(&key)));
        tell_latest(ledger, buffer_bytes(&key));
    }
    table_clear(keys, NULL);
    buffer_free(&key);
}

const void *ledger_get(const struct ledger *ledger, struct bytes key)
{
    const struct entry *entry = table_get(in_force(ledger), key);
    return entry ? entry->parsed : NULL;
}

const void *ledger_latest(const struct ledger *ledger, struct bytes key)
{
    const struct entry *entry = ledger->pending.count ? table_get(&ledger->pending, key) : NULL;
    if (!entry)
        return ledger_get(ledger, key);
    return entry->value.data ? entry->parsed : NULL;
}

size_t ledger_count(const struct ledger *ledger)
{
    return in_force(ledger)->count + ledger->pending.count;
}

bool ledger_next(const struct ledger *ledger, struct table_cursor *cursor)
{
    if (!table_next(in_force(ledger), cursor))
        return false;
    cursor->value = ((struct entry *)cursor->value)->parsed;
    return true;
}

void ledger_put(struct ledger *ledger, struct bytes key, struct bytes value)
{
    table_put(&ledger->staged, key, ledger);
    free(table_put(&ledger->pending, key, entry_new(ledger, key, value)));
    tell_latest(ledger, key);
}

void ledger_remove(struct ledger *ledger, struct bytes key)
{
    ledger_put(ledger, key, NO_BYTES);
}

void ledger_remove_matching(struct ledger *ledger, bool (*matches)(struct bytes key, void *arg),
                            void *arg)
{
    struct table doomed = {0};
    const struct table *sources[] = {in_force(ledger), &ledger->pending};
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        TABLE_FOREACH (at, sources[i])
            if (matches(at.key, arg))
                table_put(&doomed, at.key, ledger);
    TABLE_FOREACH (at, &doomed)
        ledger_remove(ledger, at.key);
    table_clear(&doomed, NULL);
}

static void pack_change(struct buffer *out, struct bytes key, const struct entry *entry)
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
static bool append_some(struct ledger *ledger, struct table_cursor *cursor, int64_t imported,
                        struct refusal *refusal)
{
    struct table_cursor appended = *cursor;
    struct buffer changes = {0};
    struct buffer body = {0};
    size_t count = 0;
    for (; changes.size < RECORD_TARGET_BYTES && table_next(&ledger->staged, cursor); count++)
        pack_change(&changes, cursor->key, table_get(&ledger->pending, cursor->key));
    pack_heading(&body, count, count == ledger->staged.count ? imported : 0);
    buffer_add(&body, buffer_bytes(&changes));
    bool ok = journal_append_own(ledger->journal, ledger->topic, buffer_bytes(&body), refusal);
    buffer_free(&changes);
    buffer_free(&body);

    uint64_t end = store_ends(ledger->journal->store).appended;
    for (size_t i = 0; ok && i < count && table_next(&ledger->staged, &appended); i++) {
        ((struct entry *)table_get(&ledger->pending, appended.key))->end = end;
        table_remove(&ledger->staged, appended.key);
    }
    return ok;
}

static bool append_staged(struct ledger *ledger, int64_t imported, struct refusal *refusal)
{
    struct table_cursor cursor = {0};
    bool ok = true;
    do
        ok = append_some(ledger, &cursor, imported, refusal);
    while (ok && ledger->staged.count);
    return ok;
}

/* Stages what makes the map equal Apache's file. Changes made since then win. */
static void stage_foreign(struct ledger *ledger)
{
    TABLE_FOREACH (at, &ledger->applied)
        if (!table_get(&ledger->foreign, at.key) && !table_get(&ledger->pending, at.key))
            ledger_remove(ledger, at.key);
    TABLE_FOREACH (at, &ledger->foreign)
        if (!table_get(&ledger->pending, at.key))
            ledger_put(ledger, at.key, ((struct entry *)at.value)->value);
}

bool ledger_flush(struct ledger *ledger, struct refusal *refusal)
{
    int64_t importing = ledger->foreign_appended ? 0 : ledger->foreign_fingerprint;
    if (importing)
        stage_foreign(ledger);
    else if (ledger->staged.count == 0)
        return true;

    bool ok = append_staged(ledger, importing, refusal);
    if (ok && importing)
        ledger->foreign_appended = true;
    if (!ok && ledger->kind->retries)
        return false;
    take_back(ledger, &ledger->staged);
    return ok;
}

void ledger_commit(struct ledger *ledger, struct request *request)
{
    struct refusal refusal;
    if (ledger_flush(ledger, &refusal))
        journal_reply_when_applied(ledger->journal, request);
    else
        reply_refusal(request, &refusal);
}

static void drop_foreign(struct ledger *ledger)
{
    ledger->foreign_fingerprint = 0;
    table_clear(&ledger->foreign, free);
    tell_changed(ledger, NO_BYTES);
}

static void apply_change(struct ledger *ledger, struct bytes key, struct bytes value, uint64_t end)
{
    if (value.data)
        free(table_put(&ledger->applied, key, entry_new(ledger, key, value)));
    else
        free(table_remove(&ledger->applied, key));
    const struct entry *pending = table_get(&ledger->pending, key);
    if (pending && pending->end <= end)
        free(table_remove(&ledger->pending, key));
    if (!pending)
        tell_latest(ledger, key);
    tell_changed(ledger, key);
}

static bool apply_changes(struct ledger *ledger, struct bytes body, uint64_t end, struct error *err)
{
    msgpack_unpacked unpacked;
    if (!unpack_format(body, FORMAT_VERSION, &unpacked, err))
        return false;
    const msgpack_object *changes = packed_field(&unpacked.data, "changes");
    for (size_t i = 0; i + 1 < packed_count(changes); i += 2) {
        struct bytes key = packed_bytes(packed_item(changes, i));
        if (key.size)
            apply_change(ledger, key, packed_bytes(packed_item(changes, i + 1)), end);
    }
    int64_t imported = packed_int_field(&unpacked.data, "imported", 0);
    msgpack_unpacked_destroy(&unpacked);
    ledger->saved.size = 0;
    if (imported)
        ledger->imported_fingerprint = imported;
    if (imported && imported == ledger->foreign_fingerprint)
        drop_foreign(ledger);
    return true;
}

static void apply(void *module, const struct record *record)
{
    struct ledger *ledger = module;
    struct error err;
    if (bytes_equal(record->topic, ledger->topic) &&
        !apply_changes(ledger, record->body, record->offset + record->size, &err))
        store_reject_record(ledger->journal->store, record, &err);
}

static void save(void *module, struct buffer *out)
{
    struct ledger *ledger = module;
    if (ledger->saved.size == 0) {
        pack_heading(&ledger->saved, ledger->applied.count, ledger->imported_fingerprint);
        TABLE_FOREACH (at, &ledger->applied)
            pack_change(&ledger->saved, at.key, at.value);
    }
    buffer_add(out, buffer_bytes(&ledger->saved));
}

/* With every checkpoint gone, our last export is all that knows what the expired log held. */
static void restore_from_export(struct ledger *ledger)
{
    const struct ledger_kind *kind = ledger->kind;
    const struct json *root = takeover_read_ours(ledger->journal->store, kind->config_file);
    if (!root)
        return;
    JSON_FOREACH (member, json_field(root, kind->config_table))
        kind->import_member(ledger, member);
    TABLE_FOREACH (at, &ledger->foreign)
        apply_change(ledger, at.key, ((struct entry *)at.value)->value, 0);
    table_clear(&ledger->foreign, free);
    json_free(root);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct ledger *ledger = module;
    table_clear(&ledger->applied, free);
    tell_latest(ledger, NO_BYTES);
    ledger->saved.size = 0;
    ledger->imported_fingerprint = 0;
    bool ok = saved.size == 0 || apply_changes(ledger, saved, 0, err);
    if (ledger->kind->config_file && !ledger->file_read &&
        store_recovery(ledger->journal->store).lost_state)
        restore_from_export(ledger);
    tell_changed(ledger, NO_BYTES);
    return ok || error_context(err, "the saved %s", ledger->kind->name);
}

static void write_members(const struct ledger *ledger, uint64_t version, struct buffer *out)
{
    json_open_object_field(out, "dataVersion");
    json_put_int_field(out, "counter", (int64_t)version);
    json_put_int_field(out, "timestamp", 0);
    json_close_object(out);
    json_open_object_field(out, ledger->kind->config_table);
    ledger->kind->export_members(ledger->module, out);
    json_close_object(out);
}

void ledger_reply_with_document(const struct ledger *ledger, struct request *request)
{
    struct buffer body = {0};
    json_open_object(&body);
    /* Apache's slaves take a document only if its version has changed. */
    write_members(ledger, store_ends(ledger->journal->store).applied, &body);
    json_close_object(&body);
    reply_document(request, &body);
}

static bool export_config(void *module, struct buffer *out)
{
    struct ledger *ledger = module;
    if (!ledger->file_read || ledger->foreign_fingerprint)
        return false;
    json_open_object(out);
    takeover_mark_ours(out);
    write_members(ledger, 0, out);
    json_close_object(out);
    return true;
}

/* The master's log now speaks for this node. The file is replaced at once, or a crash and a
 * promotion would append its stale content. */
static void yield_to_master(struct ledger *ledger)
{
    drop_foreign(ledger);
    struct buffer text = {0};
    struct error err;
    char *path = store_config_path(ledger->journal->store, ledger->kind->config_file);
    export_config(ledger, &text);
    if (!file_replace_keeping_backup(path, buffer_bytes(&text), &err))
        log_error("%s", err.text);
    free(path);
    buffer_free(&text);
}

static void store_changed(void *arg, enum store_event event)
{
    struct ledger *ledger = arg;
    if (event != STORE_PROGRESS || !ledger->foreign_fingerprint)
        return;
    const struct replica *replica = ledger->journal->replica;
    if (replica_role(replica) == ROLE_SLAVE && !replica_is_under_apache(replica) &&
        store_ends(ledger->journal->store).applied > ledger->end_at_start)
        yield_to_master(ledger);
}

static void role_changed(void *arg)
{
    struct ledger *ledger = arg;
    struct refusal refusal;
    if (!journal_is_master(ledger->journal)) {
        table_clear(&ledger->staged, NULL);
        take_back(ledger, &ledger->pending);
        ledger->foreign_appended = false;
    } else if (ledger->foreign_fingerprint && !ledger_flush(ledger, &refusal)) {
        log_warn("config/%s waits to be taken over: %s", ledger->kind->config_file,
                 refusal.why.text);
    }
}

void ledger_import(struct ledger *ledger, struct bytes key, struct bytes value)
{
    if (key.size)
        free(table_put(&ledger->foreign, key, entry_new(ledger, key, value)));
}

void ledger_take_over(struct ledger *ledger, const struct takeover *file)
{
    if (file->fingerprint == ledger->imported_fingerprint ||
        file->fingerprint == ledger->foreign_fingerprint)
        return;
    table_clear(&ledger->foreign, free);
    JSON_FOREACH (member, json_field(file->root, ledger->kind->config_table))
        ledger->kind->import_member(ledger, member);
    ledger->foreign_fingerprint = file->fingerprint;
    ledger->foreign_appended = false;
    ledger->end_at_start = store_ends(ledger->journal->store).appended;
    tell_changed(ledger, NO_BYTES);
    role_changed(ledger);
}

const char *ledger_config_file(const struct ledger *ledger)
{
    return ledger->kind->config_file;
}

bool ledger_start(struct ledger *ledger, struct error *err)
{
    const struct ledger_kind *kind = ledger->kind;
    struct store *store = ledger->journal->store;
    struct takeover file = {0};
    if (kind->config_file &&
        !takeover_read(store, kind->config_file, ledger->applied.count == 0, &file, err))
        return false;
    ledger->file_read = true;
    if (kind->config_file)
        store_watch(store, store_changed, ledger);
    if (!file.root)
        return true;
    ledger_take_over(ledger, &file);
    if (ledger->foreign_fingerprint)
        log_info("taking over config/%s, which Apache RocketMQ wrote: %zu entries",
                 kind->config_file, ledger->foreign.count);
    json_free(file.root);
    return true;
}

struct ledger *ledger_new(const struct journal *journal, const struct ledger_kind *kind,
                          void *module)
{
    struct ledger *ledger = NEW(struct ledger);
    ledger->journal = journal;
    ledger->kind = kind;
    ledger->module = module;
    ledger->topic_name = text_format("rmq_sys_gantry_%s", kind->name);
    ledger->topic = bytes_of(ledger->topic_name);
    ledger->part = (struct store_part){.name = kind->name,
                                       .apply = apply,
                                       .save = save,
                                       .load = load,
                                       .config_file = kind->config_file,
                                       .export_config = kind->config_file ? export_config : NULL};
    store_add_part(journal->store, &ledger->part, ledger);
    replica_watch(journal->replica, role_changed, ledger);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    table_clear(&ledger->applied, free);
    table_clear(&ledger->pending, free);
    table_clear(&ledger->staged, NULL);
    table_clear(&ledger->foreign, free);
    buffer_free(&ledger->saved);
    free(ledger->topic_name);
    free(ledger);
}
