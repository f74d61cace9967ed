/* Recovery finds the log's end, then restores the newest checkpoint and replays what follows it. */
#include <errno.h>
#include <inttypes.h>

#include "common/file.h"
#include "common/log.h"
#include "store/archive/archive.h"
#include "store/archive/lost.h"
#include "store/checkpoint/checkpointer.h"
#include "store/checkpoint/files.h"
#include "store/commit/apply.h"
#include "store/commit/committer.h"
#include "store/index/key_index.h"
#include "store/log/scan.h"
#include "store/log/tail.h"
#include "store/recovery/reseed.h"
#include "store/recovery/restore.h"
#include "store/repair/layout.h"
#include "store/repair/scrub.h"
#include "store/retention/retention.h"

/* What recovery starts from. */
struct start {
    struct loaded_checkpoint loaded;
    uint64_t offset; /* The log is checked from here on. */
    /* The queue files are ahead of any checkpoint of ours, and all that is left of idle queues. */
    bool adopts_queue_files;
};

static bool refuse_damage(struct store *store, uint64_t offset, const char *evidence,
                          struct error *err)
{
    commitlog_error_at(store->log, offset, err);
    error_context(err, "the log is damaged where %s", evidence);
    error_hint(err, "nothing was cut; see \"gantry store verify\" and \"gantry store repair\"");
    err->system_code = CAUSE_DAMAGED;
    return false;
}

static bool fits_log(struct store *store, const struct checkpoint_place *place)
{
    if (place->last_offset == NO_RECORD || place->last_offset < commitlog_first(store->log))
        return place->applied <= commitlog_files_end(store->log);
    return log_time_at(store->log, place->last_offset) == place->last_ms;
}

/* Apache's broker may have cut the log, or been given another. */
static bool find_fitting_checkpoint(struct store *store, struct loaded_checkpoint *loaded,
                                    struct error *err)
{
    const char *root = store_root(store);
    while (checkpoints_find(root, UINT64_MAX, loaded, err)) {
        const struct checkpoint_place *place = &loaded->checkpoint.place;
        if (!loaded->found || fits_log(store, place))
            return true;
        if (!store->folder.apache_ran) {
            error_set(err, "the last record that it covers is missing or changed");
            return refuse_damage(store, MIN_OF(place->last_offset, place->applied),
                                 "a checkpoint says it was synced", err);
        }
        if (!checkpoints_cut(root, place->applied - 1, err))
            return false;
    }
    return false;
}

static bool place_empty_log(struct store *store, struct error *err)
{
    struct loaded_checkpoint newest = {0};
    if (commitlog_files_end(store->log) != commitlog_first(store->log))
        return true;
    bool ok = checkpoints_find(store_root(store), UINT64_MAX, &newest, err);
    const struct checkpoint_place *place = &newest.checkpoint.place;
    if (newest.found && checkpoint_starts_log(place, store->log))
        commitlog_set_first(store->log, place->applied);
    buffer_free(&newest.bytes);
    return ok;
}

static bool find_start(struct store *store, struct start *start, struct error *err)
{
    if (!place_empty_log(store, err) || !find_fitting_checkpoint(store, &start->loaded, err))
        return false;
    struct checkpoint *checkpoint = &start->loaded.checkpoint;
    if (!start->loaded.found)
        *checkpoint = checkpoint_of_empty_log();
    uint64_t first = commitlog_first(store->log);
    if (!archive_check_catalog(&store->folder, checkpoint->place.applied, first,
                               archive_backend_of(store, true) != NULL, err))
        return false;
    bool has_gap = checkpoint->place.applied < first;
    bool is_new_to_us = !start->loaded.found && !store->folder.is_stamped &&
                        store_folder_has_config(&store->folder);
    start->offset = MAX_OF(checkpoint->place.applied, first);
    start->adopts_queue_files = store->folder.apache_ran || has_gap || is_new_to_us;
    store->recovery.lost_state = has_gap;
    if (has_gap && !store->folder.apache_ran && !is_new_to_us)
        log_warn("no checkpoint reaches the log's start: topics and offsets come from config/");
    return true;
}

static bool drop_tail(struct store *store, uint64_t end, uint64_t last_byte,
                      const struct error *why, struct error *err)
{
    log_warn("dropping a torn tail of %" PRIu64 " bytes at log offset %" PRIu64 ": %s",
             last_byte - end, end, why->text);
    if (log_quarantine(store->log, store_root(store), end, last_byte, UINT64_MAX, err))
        return true;
    if (err->system_code != ENOSPC)
        return false;
    log_warn("%s; it was never known to be synced, so it goes without a copy", err->text);
    return true;
}

static bool find_end(struct store *store, const struct start *start, struct error *err)
{
    struct commitlog *log = store->log;
    uint64_t synced = start->loaded.checkpoint.place.synced;
    struct error why;
    uint64_t end = log_check(log, start->offset, UINT64_MAX, &why);
    uint64_t last_byte;
    if (!log_find_last_byte(log, end, &last_byte, err))
        return false;
    *err = why;
    if (end < synced)
        return refuse_damage(store, end, "a checkpoint says it was synced", err);
    bool has_own_marker = start->loaded.found && !start->adopts_queue_files;
    if (!has_own_marker &&
        log_next_record_by(log, end, last_byte, apache_checkpoint_synced_ms(store_root(store))) > 0)
        return refuse_damage(store, end, "later records were synced", err);

    bool is_torn = last_byte > end;
    if (is_torn && store->folder.loss == NOTHING_LOST)
        store->folder.loss = LOST_TORN_TAIL;
    store->recovery.tail_dropped = store->folder.loss != NOTHING_LOST;
    store->recovery.lost_bytes = store->folder.loss == LOST_SYNCED_BYTES;
    if (!store_folder_mark_open(&store->folder, store->folder.loss, err) ||
        (is_torn && !drop_tail(store, end, last_byte, &why, err)) || !commitlog_cut(log, end, err))
        return false;

    uint64_t first = commitlog_first(log);
    store->ends = (struct store_ends){first, end, end, end, end, start->offset};
    uint64_t unsure_from = MAX_OF(synced, first);
    if (store->recovery.unclean && !start->adopts_queue_files)
        return log_rewrite(log, unsure_from, end, err);
    return commitlog_sync(log, unsure_from, end, err);
}

/* The stamp follows a checkpoint that holds what the queue files knew. */
static bool take_over(struct store *store, const struct start *start, struct error *err)
{
    if (start->adopts_queue_files && !checkpoint_now(store, err))
        return false;
    const char *root = store_root(store);
    return layout_note(root, store->ends.first, commitlog_segment_bytes(store->log), err) &&
           layout_end_filling(root, err) && archive_forget_consent(&store->folder, err) &&
           (store->folder.is_stamped || store_folder_stamp(&store->folder, err));
}

static bool open_index(struct store *store, struct error *err)
{
    store->index = key_index_open(store->loop, store_root(store), store->settings, store->log,
                                  store->ends.appended, store->recovery.unclean, err);
    return store->index != NULL;
}

static bool recover_from(struct store *store, const struct start *start, bool apply_tail,
                         struct error *err)
{
    const struct checkpoint *checkpoint = &start->loaded.checkpoint;
    if (!start->adopts_queue_files)
        commitlog_set_crc_from(store->log, checkpoint_crc_from(&checkpoint->place));
    if (!find_end(store, start, err))
        return false;
    uint64_t end = store->ends.appended;
    store->stats.earliest_store_ms = log_time_at(store->log, store->ends.first);
    commitlog_set_crc_from(store->log, checkpoint->place.crc_from);
    /* Apache's consumers may have seen any of its records, so none of them waits to be confirmed.
     */
    bool adopts = start->adopts_queue_files;
    if (!restore_checkpoint(store, checkpoint, adopts, err) ||
        !restore_tail(store, apply_tail || adopts ? end : 0, err) || !open_index(store, err) ||
        !take_over(store, start, err))
        return false;
    if (end > start->offset)
        log_info("recovered the log from offset %" PRIu64 " to %" PRIu64, start->offset, end);
    checkpointer_start(store, adopts ? end : checkpoint->place.applied);
    return true;
}

bool store_recover(struct store *store, bool apply_tail, struct error *err)
{
    INVARIANT(store->phase == STORE_OPENED);
    struct start start = {0};
    bool ok = store_folder_create_log(&store->folder, err) && reseed_resume(store, err) &&
              find_start(store, &start, err) && recover_from(store, &start, apply_tail, err);
    buffer_free(&start.loaded.bytes);
    if (!ok)
        return false;
    store->phase = STORE_SERVING;
    committer_start(store);
    retention_start(store);
    scrub_start(store);
    apply_publish(store);
    return true;
}
