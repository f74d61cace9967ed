#include "store/offline/inspect.h"

#include <errno.h>
#include <inttypes.h>

#include "common/file.h"
#include "store/checkpoint/files.h"
#include "store/log/tail.h"

#define STEP_BYTES (4U << 20)
#define USUAL_SEGMENT_BYTES (UINT64_C(1) << 30)

static bool is_draft(const char *root)
{
    const char *suffix = strrchr(root, '.');
    return suffix && (strcmp(suffix, DRAFT_SUFFIX) == 0 || strcmp(suffix, DRAFT_SUFFIX "/") == 0);
}

bool stopped_store_find(struct stopped_store *store, const char *root, const char *commitlog,
                        bool for_repair, struct error *err)
{
    struct store_settings where = {.root_path = (char *)root,
                                   .commitlog_path = (char *)(commitlog ? commitlog : "")};
    *store = (struct stopped_store){0};
    if (!store_folder_find(&store->folder, &where, err))
        return false;
    if (is_draft(root))
        return error_set(
            err, "%s is a copy that was interrupted or still runs, so it may lack any part", root);
    if (!file_exists(store->folder.commitlog)) {
        error_set(err, "there is no commitlog at %s", store->folder.commitlog);
        return error_hint(err, "give the node's storePathRootDir, and any storePathCommitLog");
    }
    if (!for_repair)
        return true;
    store_folder_close(&store->folder);
    return store_folder_open(&store->folder, &where, err);
}

bool stopped_store_open_log(struct stopped_store *store, struct error *err)
{
    const struct store_folder *folder = &store->folder;
    store->log = commitlog_open(folder->commitlog, USUAL_SEGMENT_BYTES, folder->lock_fd < 0, err);
    struct loaded_checkpoint newest = {0};
    bool ok = store->log && checkpoints_find(folder->root, UINT64_MAX, &newest, err);
    if (newest.found && !folder->apache_ran)
        store->synced = newest.checkpoint.place.synced;
    else
        store->apache_synced_ms = apache_checkpoint_synced_ms(folder->root);
    if (ok && newest.found && !folder->apache_ran)
        commitlog_set_crc_from(store->log, checkpoint_crc_from(&newest.checkpoint.place));
    if (ok && newest.found && checkpoint_starts_log(&newest.checkpoint.place, store->log))
        commitlog_set_first(store->log, newest.checkpoint.place.applied);
    buffer_free(&newest.bytes);
    return ok;
}

bool stopped_store_open(struct stopped_store *store, const char *root, const char *commitlog,
                        struct error *err)
{
    return stopped_store_find(store, root, commitlog, false, err) &&
           stopped_store_open_log(store, err);
}

void stopped_store_close(struct stopped_store *store)
{
    commitlog_free(store->log);
    store_folder_close(&store->folder);
}

/* The end of what is known to be synced, as seen from a place where no good record starts. */
static uint64_t synced_beyond(const struct stopped_store *store, uint64_t offset)
{
    uint64_t last_byte;
    struct error ignored;
    if (offset < store->synced || store->apache_synced_ms == 0 ||
        !log_find_last_byte(store->log, offset, &last_byte, &ignored))
        return store->synced;
    return log_next_record_by(store->log, offset, last_byte, store->apache_synced_ms);
}

static bool is_damage(const struct stopped_store *store, struct damage *damage)
{
    uint64_t offset = damage->offset;
    uint64_t synced = synced_beyond(store, offset);
    if (offset >= synced)
        return false;
    uint64_t segment_bytes = commitlog_segment_bytes(store->log);
    uint64_t limit = MIN_OF(synced, offset - offset % segment_bytes + segment_bytes);
    damage->end = log_next_good_record(store->log, offset, limit);
    error_context(&damage->why, "%" PRIu64 " damaged bytes", damage->end - offset);
    commitlog_error_at(store->log, offset, &damage->why);
    return true;
}

bool stopped_store_next_damage(const struct stopped_store *store, uint64_t *offset,
                               struct damage *damage)
{
    *offset = damage->offset = log_check(store->log, *offset, UINT64_MAX, &damage->why);
    return is_damage(store, damage);
}

static bool show_record(void *arg, const struct record *record, struct error *err)
{
    struct inspection *inspection = arg;
    err->system_code = ECANCELED;
    return inspection->record(inspection->arg, record);
}

bool inspect_log(const struct stopped_store *store, struct inspection *inspection,
                 struct error *err)
{
    uint64_t offset = MAX_OF(inspection->from, commitlog_first(store->log));
    for (;;) {
        struct damage damage;
        uint64_t stop = offset + STEP_BYTES;
        damage.offset = log_check(store->log, offset, stop, &damage.why);
        if (!log_walk(store->log, &offset, damage.offset, show_record, inspection, err))
            return err->system_code == ECANCELED;
        if (offset >= stop)
            continue;
        if (!is_damage(store, &damage))
            break;
        inspection->problem(inspection->arg, &damage.why);
        offset = damage.end;
    }
    uint64_t last_byte = offset;
    bool ok = log_find_last_byte(store->log, offset, &last_byte, err);
    inspection->end = offset;
    inspection->torn_bytes = last_byte - offset;
    return ok;
}

static bool inspect_checkpoint(void *arg, const char *path, struct error *err)
{
    struct inspection *inspection = arg;
    struct loaded_checkpoint loaded = {0};
    if (!checkpoint_read(path, &loaded, err))
        inspection->problem(inspection->arg, err);
    buffer_free(&loaded.bytes);
    return true;
}

bool inspect_checkpoints(const struct stopped_store *store, struct inspection *inspection,
                         struct error *err)
{
    return checkpoints_visit(store->folder.root, inspect_checkpoint, inspection, err);
}
