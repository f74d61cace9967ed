/* Opening and closing the store, and the small questions that it answers. */
#include "store/internal.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/archive/lifecycle.h"
#include "store/checkpoint/checkpointer.h"
#include "store/commit/committer.h"
#include "store/commit/intake.h"
#include "store/commit/record_format.h"
#include "store/index/key_index.h"
#include "store/queue/queues.h"
#include "store/queue/sizes.h"
#include "store/reader.h"
#include "store/repair/layout.h"
#include "store/repair/repairer.h"
#include "store/repair/scrub.h"
#include "store/replicate.h"
#include "store/retention/expiry_clock.h"
#include "store/retention/released.h"
#include "store/retention/retention.h"
#include "store/retention/trim.h"

static bool open_log(struct store *store, struct error *err)
{
    uint64_t wanted_bytes = (uint64_t)store->settings->segment_bytes;
    store->log = commitlog_open(store->folder.commitlog, wanted_bytes, false, err);
    if (!store->log || !layout_check(&store->folder, store->log, err))
        return false;
    if (commitlog_segment_bytes(store->log) != wanted_bytes)
        log_warn("the commitlog keeps its segments of %" PRIu64
                 " bytes, although mappedFileSizeCommitLog is %" PRIu64,
                 commitlog_segment_bytes(store->log), wanted_bytes);
    return true;
}

static struct repairer_view view_for_repairer(void *arg)
{
    const struct store *store = arg;
    struct repairer_view view = {store->ends.first, store->ends.written,
                                 .is_being_cut = store->rewind != NULL};
    if (store->last_applied != NO_RECORD)
        view.last = (struct log_anchor){store->last_applied, store->ends.applied,
                                        store->last_applied_ms, store->last_fingerprint};
    return view;
}

/* What was derived from the damaged bytes, or without them, is derived again. */
static void derive_again(void *arg, uint64_t repaired_end)
{
    struct store *store = arg;
    queues_forget_cache(store->queues);
    key_index_note_repair(store->index, repaired_end);
}

struct store *store_open(struct loop *loop, const struct store_settings *settings,
                         struct host store_host, struct error *err)
{
    struct store *store = NEW(struct store);
    store->loop = loop;
    store->settings = settings;
    store->host = store_host;
    if (!store_folder_open(&store->folder, settings, err) || !open_log(store, err)) {
        commitlog_free(store->log);
        store_folder_close(&store->folder);
        free(store);
        return NULL;
    }
    store->recovery.unclean = store->folder.was_open;
    store->recovery.apache_ran = store->folder.apache_ran;
    store->last_applied = NO_RECORD;
    store->stats.earliest_store_ms = -1;

    char *queues_folder = text_format("%s/consumequeue", store_root(store));
    store->queues = queues_new(loop, queues_folder, settings);
    free(queues_folder);
    store->chores = workers_new(loop, "store-chores", 1);
    store->repairer =
        repairer_new(loop, (struct repairer_owner){store->log, store_root(store), store->chores,
                                                   view_for_repairer, derive_again, store});
    intake_new(store);
    committer_new(store);
    checkpointer_new(store);
    store->reader = reader_new(store);
    record_format_attach(store);
    released_attach(store);
    trims_attach(store);
    expiry_clock_attach(store);
    archive_new(store);
    return store;
}

void store_add_part(struct store *store, const struct store_part *part, void *module)
{
    INVARIANT(store->phase == STORE_OPENED);
    store->parts = reallocate(store->parts, store->part_count + 1, sizeof *store->parts);
    store->parts[store->part_count++] = (struct part_slot){part, module};
    if (part->only_own_records || (!part->apply && !part->observe))
        return;
    store->general_parts =
        reallocate(store->general_parts, store->general_part_count + 1, sizeof *store->parts);
    store->general_parts[store->general_part_count++] = (struct part_slot){part, module};
}

void store_watch(struct store *store, void (*changed)(void *arg, enum store_event event), void *arg)
{
    store->watchers =
        reallocate(store->watchers, store->watcher_count + 1, sizeof *store->watchers);
    store->watchers[store->watcher_count++] = (struct store_watcher){changed, arg};
}

/* Callbacks that were pending run in here, so every part of the store is still whole. */
static bool end_work(struct store *store, bool was_serving, struct error *err)
{
    struct error why;
    if (was_serving) {
        intake_submit(store);
        if (!store->rewind && !log_writer_stop(store->intake->writer, &why))
            committer_fail(store, &why);
        committer_finish(store);
    }
    reader_free(store->reader);
    store->reader = NULL;
    archive_stop(store);
    queues_stop_measuring(store->queues);
    repairer_stop(store->repairer);
    bool ok = !was_serving || queues_sync_now(store->queues, err);
    workers_free(store->chores);
    if (store->index && !key_index_close(store->index, ok ? err : &why))
        ok = false;
    store->index = NULL;
    if (was_serving)
        committer_finish(store);
    return ok;
}

/* Apache's recovery expects few files past the end, so a stopped store keeps only its reserve. */
static bool leave_clean(struct store *store, struct error *err)
{
    return checkpoint_now(store, err) &&
           commitlog_delete_from(store->log, intake_reserve_end(store), err) &&
           store_folder_mark_closed(&store->folder, err);
}

bool store_close(struct store *store, struct error *err)
{
    bool was_serving = store->phase == STORE_SERVING;
    store->phase = STORE_CLOSING;
    bool ok = end_work(store, was_serving, err);
    if (store->failed) {
        *err = store->failure;
        ok = error_context(err, "the store had failed");
    }
    if (ok && was_serving && !store->rewind)
        ok = leave_clean(store, err);

    scrub_free(store);
    repairer_free(store->repairer);
    retention_free(store);
    trims_free(store);
    expiry_clock_free(store);
    archive_free(store);
    checkpointer_free(store);
    committer_free(store);
    intake_free(store);
    queues_free(store->queues);
    commitlog_free(store->log);
    store_folder_close(&store->folder);
    free(store->watchers);
    free(store->parts);
    free(store->general_parts);
    free(store);
    return ok;
}

const char *store_root(const struct store *store)
{
    return store->folder.root;
}

char *store_config_path(const struct store *store, const char *name)
{
    return text_format("%s/config/%s", store_root(store), name);
}

struct store_recovery store_recovery(const struct store *store)
{
    return store->recovery;
}

bool store_syncs_before_ack(const struct store *store)
{
    return store->settings->flush_mode == SYNC_FLUSH;
}

struct store_ends store_ends(const struct store *store)
{
    return store->ends;
}

struct store_stats store_stats(const struct store *store)
{
    struct store_stats stats = store->stats;
    stats.repair = *repairer_stats(store->repairer);
    return stats;
}

struct repairer *store_repairer(const struct store *store)
{
    return store->repairer;
}

int64_t store_newest_ms(const struct store *store)
{
    return store->last_appended_ms;
}

void store_set_time_back(struct store *store, int64_t now_ms)
{
    if (store->last_appended_ms - now_ms > CLOCK_TOLERANCE_MS)
        store->last_appended_ms = now_ms;
}

uint64_t store_state_end(const struct store *store)
{
    return MAX_OF(store->parts_end, store->ends.applied);
}

uint64_t store_segment_bytes(const struct store *store)
{
    return commitlog_segment_bytes(store->log);
}
