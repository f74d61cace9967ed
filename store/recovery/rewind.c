/* Truncation and reseeding, while the store serves. Each goes through the same stages, alternately
 * on the worker and on the loop: prepare, which changes nothing; cut the index; cut the files; and
 * restore queues and parts. A failure from the third stage on fails the store.
 *
 * As a reseed prepares, it builds the large parts' new state beside the old, in many steps of the
 * loop. The last stage swaps the two, so clients see one state or the other. */
#include <errno.h>
#include <inttypes.h>

#include "common/memory.h"
#include "store/archive/lifecycle.h"
#include "store/checkpoint/checkpointer.h"
#include "store/checkpoint/files.h"
#include "store/checkpoint/spool.h"
#include "store/commit/apply.h"
#include "store/commit/committer.h"
#include "store/commit/intake.h"
#include "store/index/key_index.h"
#include "store/log/scan.h"
#include "store/log/tail.h"
#include "store/queue/queues.h"
#include "store/recovery/reseed.h"
#include "store/recovery/restore.h"
#include "store/repair/repairer.h"
#include "store/replicate.h"

struct rewind {
    struct store *store;
    bool is_reseed;
    uint64_t end; /* For a reseed, the new log's first offset. */
    bool quarantine;
    store_done done;
    void *arg;

    struct store_ends before;
    bool goes_back; /* The state in memory knows of records past the cut. */
    struct loaded_checkpoint base;
    bool met_damage; /* In the log that stays, which must be repaired first. */
    uint64_t damaged_at;
    bool ok;
    struct error err;

    /* A reseed's. The snapshot moves here from base.bytes, and base.checkpoint borrows from it. */
    struct slice snapshot;
    struct part_loads loads;
    struct buffer first_queues; /* As the first checkpoint has them. */
};

/* The next rewind may begin meanwhile. A store that closes may have no worker left. */
static void rewind_free(void *arg)
{
    struct rewind *rewind = arg;
    while (!part_loads_free_some(&rewind->loads)) {
        if (rewind->store->phase == STORE_SERVING) {
            workers_next_step(rewind->store->chores, rewind_free, rewind);
            return;
        }
    }
    slice_release(&rewind->snapshot);
    buffer_free(&rewind->first_queues);
    buffer_free(&rewind->base.bytes);
    free(rewind);
}

static void finish(struct rewind *rewind)
{
    struct store *store = rewind->store;
    /* A store that closes in the middle of this is left to recovery. */
    if (store->phase == STORE_SERVING) {
        store->rewind = NULL;
        if (rewind->met_damage)
            (void)repairer_suspect(store->repairer, rewind->damaged_at);
        if (!store->failed) {
            committer_start(store);
            apply_publish(store);
        }
    }
    rewind->done(rewind->arg, rewind->ok ? NULL : &rewind->err);
    rewind_free(rewind);
}

static bool is_over(struct rewind *rewind)
{
    if (rewind->ok && rewind->store->phase != STORE_SERVING) {
        rewind->ok = error_set(&rewind->err, "the store is closing");
        rewind->err.system_code = ECANCELED;
    }
    if (rewind->ok)
        return false;
    finish(rewind);
    return true;
}

/* Makes the parts forget what they observed, as only a load can. */
static bool reload_parts(struct store *store, struct error *err)
{
    struct buffer saved = {0};
    parts_save(store, &saved);
    bool ok = parts_load(store, buffer_bytes(&saved), err);
    buffer_free(&saved);
    return ok;
}

static bool restore_after_cut(struct rewind *rewind, struct error *err)
{
    struct store *store = rewind->store;
    const struct checkpoint *base = &rewind->base.checkpoint;
    uint64_t apply_end = MIN_OF(rewind->before.applied, rewind->end);
    uint64_t durable_end = checkpointer_durable_end(store);
    checkpointer_start(store, rewind->goes_back ? base->place.applied : durable_end);
    return (rewind->goes_back ? restore_checkpoint(store, base, false, err)
                              : reload_parts(store, err)) &&
           restore_tail(store, apply_end, err);
}

static bool restore_after_reseed(struct rewind *rewind, struct error *err)
{
    struct store *store = rewind->store;
    const struct checkpoint *plan = &rewind->base.checkpoint;
    store->ends.first = store->ends.applied = rewind->end;
    store->parts_end = plan->place.parts_end;
    store->last_applied = NO_RECORD;
    store->last_applied_ms = 0;
    store->recovery.lost_state = false;
    checkpointer_start(store, rewind->end);
    if (!reseed_install(store, plan, err))
        return false;
    part_loads_install(&rewind->loads);
    return parts_load_small(store, plan->parts, err);
}

static void restore(void *arg)
{
    struct rewind *rewind = arg;
    struct store *store = rewind->store;
    struct store_ends *ends = &store->ends;
    if (rewind->ok) {
        if (is_over(rewind))
            return;
        ends->appended = ends->written = ends->synced = ends->durable = rewind->end;
        rewind->ok = rewind->is_reseed ? restore_after_reseed(rewind, &rewind->err)
                                       : restore_after_cut(rewind, &rewind->err);
        if (ends->first == ends->appended)
            store->stats.earliest_store_ms = -1;
    }
    if (!rewind->ok)
        committer_fail(store, &rewind->err);
    finish(rewind);
}

/* The checkpoints go first: a log shorter than one of them says would read as damaged. */
static void cut_files(void *arg)
{
    struct rewind *rewind = arg;
    const char *root = store_root(rewind->store);
    struct commitlog *log = rewind->store->log;
    struct error *err = &rewind->err;
    if (rewind->is_reseed)
        rewind->ok =
            (!rewind->quarantine || archive_quarantine(root, rewind->base.checkpoint.parts, err)) &&
            reseed_replace_files(root, log, &rewind->base.checkpoint,
                                 buffer_bytes(&rewind->first_queues), err);
    else
        rewind->ok =
            checkpoints_cut(root, rewind->end, err) && commitlog_cut(log, rewind->end, err);
}

static void index_is_cut(void *arg, const struct error *err)
{
    struct rewind *rewind = arg;
    if (err) {
        rewind->ok = false;
        rewind->err = *err;
    }
    if (!is_over(rewind))
        workers_run(rewind->store->chores, cut_files, restore, rewind);
}

/* A snapshot that a part refuses must not replace the store, so the small ones try it first. The
 * large ones have checked it already. */
static bool try_snapshot(struct store *store, const struct checkpoint *plan, struct error *err)
{
    struct buffer saved = {0};
    struct error failure;
    parts_save_small(store, &saved);
    bool ok = parts_load_small(store, plan->parts, err);
    if (!parts_load_small(store, buffer_bytes(&saved), &failure) ||
        !restore_tail(store, 0, &failure)) {
        committer_fail(store, &failure);
        *err = failure;
        ok = false;
    }
    buffer_free(&saved);
    return ok;
}

static void cut_index(struct rewind *rewind)
{
    if (!is_over(rewind))
        key_index_cut(rewind->store->index, rewind->is_reseed ? 0 : rewind->end, index_is_cut,
                      rewind);
}

static void build_parts(void *arg)
{
    struct rewind *rewind = arg;
    struct store *store = rewind->store;
    const struct checkpoint *plan = &rewind->base.checkpoint;
    if (is_over(rewind))
        return;
    if (!part_loads_build_some(&rewind->loads)) {
        workers_next_step(rewind->store->chores, build_parts, rewind);
        return;
    }
    rewind->ok = queues_save_as_reseeded(store->queues, store->settings, plan->queues,
                                         &rewind->first_queues, &rewind->err) &&
                 try_snapshot(store, plan, &rewind->err);
    cut_index(rewind);
}

static void is_prepared(void *arg)
{
    struct rewind *rewind = arg;
    struct error why;
    if (!log_writer_stop(rewind->store->intake->writer, &why))
        committer_fail(rewind->store, &why);
    if (rewind->is_reseed)
        build_parts(rewind);
    else
        cut_index(rewind);
}

static bool refuse_too_old(const struct rewind *rewind, struct error *err)
{
    error_set(err, "no state as old as log offset %" PRIu64 " is left", rewind->end);
    err->system_code = CAUSE_CUT_TOO_DEEP;
    return false;
}

static bool find_base(struct rewind *rewind, struct error *err)
{
    struct loaded_checkpoint *base = &rewind->base;
    if (!checkpoints_find(store_root(rewind->store), rewind->end, base, err))
        return false;
    if (!base->found)
        base->checkpoint = checkpoint_of_empty_log();
    return base->checkpoint.place.applied >= rewind->before.first || refuse_too_old(rewind, err);
}

/* Also shows that the log which stays is whole, as the restore checks nothing. */
static bool check_boundary(struct rewind *rewind, struct error *err)
{
    struct commitlog *log = rewind->store->log;
    uint64_t from =
        rewind->goes_back ? rewind->base.checkpoint.place.applied : rewind->before.applied;
    uint64_t reached = log_check(log, from, rewind->end, err);
    if (reached < rewind->end) {
        struct log_damage damage;
        uint64_t at = reached;
        rewind->met_damage = log_pass_damage(log, &at, rewind->end, rewind->end, &damage);
        rewind->damaged_at = rewind->met_damage ? damage.offset : 0;
        /* No replica shares the record after the cut, so none can show that its copy is ours. */
        if (rewind->met_damage && damage.end == rewind->end)
            err->system_code = CAUSE_CUT_TOO_DEEP;
        return commitlog_error_at(log, reached, err);
    }
    return reached == rewind->end ||
           error_set(err, "log offset %" PRIu64 " is inside a record or a batch", rewind->end);
}

static bool prepare_cut(struct rewind *rewind, struct error *err)
{
    if (rewind->end > rewind->before.appended)
        return error_set(err, "cannot cut at offset %" PRIu64 " a log that ends at %" PRIu64,
                         rewind->end, rewind->before.appended);
    if (rewind->end < rewind->before.first)
        return refuse_too_old(rewind, err);
    return (!rewind->goes_back || find_base(rewind, err)) && check_boundary(rewind, err);
}

static bool prepare_reseed(struct rewind *rewind, struct error *err)
{
    struct store *store = rewind->store;
    struct checkpoint *plan = &rewind->base.checkpoint;
    rewind->snapshot = spool_buffer(store, &rewind->base.bytes).slice;
    return reseed_plan(store, rewind->end, rewind->snapshot.bytes, plan, err) &&
           part_loads_begin(store, plan->parts, &rewind->loads, err);
}

static void prepare(void *arg)
{
    struct rewind *rewind = arg;
    struct store *store = rewind->store;
    struct error *err = &rewind->err;
    uint64_t from = rewind->is_reseed ? rewind->before.first : rewind->end;
    uint64_t doomed_from = rewind->is_reseed ? 0 : rewind->end + 1;
    rewind->ok = log_writer_stop(store->intake->writer, err) && rewind->ok &&
                 (rewind->is_reseed ? prepare_reseed(rewind, err) : prepare_cut(rewind, err)) &&
                 (!rewind->quarantine || log_quarantine(store->log, store_root(store), from,
                                                        rewind->before.appended, doomed_from, err));
}

static void start_preparing(void *arg)
{
    struct store *store = arg;
    workers_run(store->chores, prepare, is_prepared, store->rewind);
}

static struct rewind *rewind_new(struct store *store, uint64_t end, bool quarantine,
                                 store_done done, void *arg)
{
    INVARIANT(!store->rewind && store->phase == STORE_SERVING);
    struct rewind *rewind = NEW(struct rewind);
    *rewind = (struct rewind){.store = store,
                              .end = end,
                              .quarantine = quarantine,
                              .done = done,
                              .arg = arg,
                              .before = store->ends,
                              .ok = !store->failed,
                              .err = store->failure};
    store->rewind = rewind;
    repairer_forget(store->repairer);
    store_drop_partial(store);
    store_abandon_waiters(store);
    intake_submit(store);
    return rewind;
}

void store_truncate(struct store *store, uint64_t end, bool quarantine, store_done done, void *arg)
{
    struct rewind *rewind = rewind_new(store, end, quarantine, done, arg);
    rewind->goes_back = end < MAX_OF(store->ends.applied, store->parts_end);
    checkpointer_when_idle(store, start_preparing);
}

void store_reseed(struct store *store, uint64_t first, struct buffer *snapshot, bool quarantine,
                  store_done done, void *arg)
{
    struct rewind *rewind = rewind_new(store, first, quarantine, done, arg);
    rewind->is_reseed = true;
    rewind->base.bytes = *snapshot;
    *snapshot = (struct buffer){0};
    checkpointer_when_idle(store, start_preparing);
}
