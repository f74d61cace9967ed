#include "store/checkpoint/checkpointer.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/checkpoint/files.h"
#include "store/checkpoint/spool.h"
#include "store/commit/apply.h"
#include "store/commit/committer.h"
#include "store/commit/intake.h"
#include "store/index/key_index.h"
#include "store/queue/queues.h"
#include "store/reader.h"
#include "store/replicate.h"

/* Bounds what recovery checks and replays. */
#define REPLAY_MAX_BYTES (UINT64_C(256) << 20)
/* With very many queues a checkpoint is slow, and must leave the disk to the log most of the time.
 */
#define REST_PER_WORK 4
#define REST_MAX_MS 30000

struct checkpointer {
    struct timer *timer;
    uint64_t durable_end;
    uint64_t started_end;
    int64_t started_ms;
    int64_t rests_until_ms;
    bool is_wanted; /* Even if nothing was applied. */
    bool is_running;
    bool is_overdue; /* Another was asked for meanwhile. */
    bool is_failing;
    callback idle;
};

struct export
{
    char *path;
    struct content *content;
};

/* All that the worker needs, so that it reads nothing of the loop's. */
struct checkpoint_job {
    struct store *store;
    struct log_writer *writer; /* NULL where the log is synced already. */
    struct checkpoint_place place;
    uint64_t log_first;
    int64_t indexed_ms;
    bool forgets_loss;
    struct content *encoded;
    struct export *exports;
    size_t export_count;
    bool ok;
    struct error err;
};

struct checkpoint_place checkpoint_place_now(const struct store *store)
{
    return (struct checkpoint_place){
        .applied = store->ends.applied,
        .parts_end = MAX_OF(store->parts_end, store->ends.applied),
        .synced = MAX_OF(store->ends.synced, store->ends.applied),
        .last_offset = store->last_applied,
        .last_ms = store->last_applied_ms,
        .last_fingerprint = store->last_fingerprint,
        .crc_from = commitlog_crc_from(store->log),
    };
}

struct content *store_snapshot(struct store *store)
{
    struct buffer queues = {0};
    queues_save(store->queues, &queues);
    struct checkpoint checkpoint = {.place = checkpoint_place_now(store),
                                    .record_format = store_format(store),
                                    .queues = buffer_bytes(&queues)};
    struct content *snapshot = checkpoint_content(&checkpoint, parts_snapshot(store));
    buffer_free(&queues);
    return snapshot;
}

struct snapshot_job {
    struct store *store;
    struct content *snapshot;
    struct spooled *out;
    store_done done;
    void *arg;
};

static void encode_snapshot(void *arg)
{
    const struct snapshot_job *job = arg;
    *job->out = spool_content(job->store, job->snapshot);
}

static void finish_snapshot(void *arg)
{
    struct snapshot_job *job = arg;
    content_free(job->snapshot);
    job->done(job->arg, NULL);
    free(job);
}

void store_encode_snapshot(struct store *store, struct content *snapshot, struct spooled *out,
                           store_done done, void *arg)
{
    struct snapshot_job *job = NEW(struct snapshot_job);
    *job = (struct snapshot_job){store, snapshot, out, done, arg};
    workers_run(store->chores, encode_snapshot, finish_snapshot, job);
}

static void gather_exports(struct store *store, struct checkpoint_job *job)
{
    job->exports = allocate_zeroed(store->part_count + 1, sizeof *job->exports);
    for (size_t i = 0; i < store->part_count; i++) {
        const struct part_slot *slot = &store->parts[i];
        struct content *content =
            slot->part->export_config ? slot->part->export_config(slot->module) : NULL;
        if (content)
            job->exports[job->export_count++] =
                (struct export){store_config_path(store, slot->part->config_file), content};
    }
}

static struct checkpoint_job *job_new(struct store *store)
{
    struct checkpoint_job *job = NEW(struct checkpoint_job);
    job->store = store;
    job->place = checkpoint_place_now(store);
    job->log_first = store->ends.first;
    job->indexed_ms = store->index ? key_index_synced_ms(store->index) : store->last_applied_ms;
    job->encoded = store_snapshot(store);
    gather_exports(store, job);
    return job;
}

static void job_free(struct checkpoint_job *job)
{
    for (size_t i = 0; i < job->export_count; i++) {
        free(job->exports[i].path);
        content_free(job->exports[i].content);
    }
    free(job->exports);
    content_free(job->encoded);
    free(job);
}

static bool export_if_changed(const struct export *export, struct error *err)
{
    return file_holds(export->path, export->content) ||
           (file_back_up(export->path, err) &&
            file_replace_streamed(export->path, export->content, err));
}

static bool write_exports(const struct checkpoint_job *job, struct error *err)
{
    char *folder = text_format("%s/config", store_root(job->store));
    bool ok = job->export_count == 0 || folder_create(folder, err);
    free(folder);
    for (size_t i = 0; ok && i < job->export_count; i++)
        ok = export_if_changed(&job->exports[i], err);
    return ok;
}

static void write_job(void *arg)
{
    struct checkpoint_job *job = arg;
    const struct store *store = job->store;
    const char *root = store_root(store);
    struct error *err = &job->err;
    job->ok = (!job->writer || log_writer_await_sync(job->writer, job->place.applied, err)) &&
              checkpoints_add(root, job->place.applied, job->encoded, err) &&
              checkpoints_prune(root, job->log_first, commitlog_segment_bytes(store->log), err) &&
              apache_checkpoint_write(root, &job->place, job->indexed_ms, err) &&
              write_exports(job, err) &&
              (!job->forgets_loss || store_folder_mark_open(&store->folder, NOTHING_LOST, err));
}

static void finish_job(void *arg)
{
    struct checkpoint_job *job = arg;
    struct store *store = job->store;
    struct checkpointer *checkpointer = store->checkpointer;
    if (job->ok) {
        checkpointer->durable_end = job->place.applied;
        store->folder.loss = NOTHING_LOST;
    } else if (!checkpointer->is_failing && store->phase == STORE_SERVING) {
        log_error("cannot write a checkpoint, and will keep trying: %s", job->err.text);
    }
    checkpointer->is_failing = !job->ok;
    checkpointer->is_wanted |= !job->ok;
    checkpointer->is_running = false;
    int64_t now_ms = steady_ms();
    checkpointer->rests_until_ms =
        now_ms + MIN_OF((now_ms - checkpointer->started_ms) * REST_PER_WORK, REST_MAX_MS);
    job_free(job);
    if (store->phase == STORE_SERVING && !store->rewind)
        reader_release_queues(store);
    if (checkpointer->is_overdue)
        timer_once(checkpointer->timer, 0);

    callback idle = checkpointer->idle;
    checkpointer->idle = NULL;
    if (idle)
        idle(store);
}

static void queues_are_synced(void *arg, const struct error *err)
{
    struct checkpoint_job *job = arg;
    if (err)
        job->err = *err;
    /* With no more checkpoints there would be no more retention, and a restart repairs it. */
    if (err && queues_sync_is_hopeless(job->store->queues))
        committer_fail(job->store, err);
    if (err || job->store->phase != STORE_SERVING)
        finish_job(job);
    else
        workers_run(job->store->chores, write_job, finish_job, job);
}

static void start_job(struct store *store)
{
    struct checkpointer *checkpointer = store->checkpointer;
    checkpointer->is_overdue = checkpointer->is_running;
    if (checkpointer->is_running || store->rewind || store->failed)
        return;
    int64_t now_ms = steady_ms();
    if (now_ms < checkpointer->rests_until_ms) {
        timer_once(checkpointer->timer, checkpointer->rests_until_ms - now_ms);
        return;
    }
    checkpointer->started_ms = now_ms;
    checkpointer->is_running = true;
    checkpointer->is_wanted = false;
    checkpointer->started_end = store->ends.applied;
    struct checkpoint_job *job = job_new(store);
    job->writer = store->intake->writer;
    job->forgets_loss = store->folder.loss != NOTHING_LOST;
    queues_sync(store->queues, queues_are_synced, job);
}

static void checkpoint_if_changed(void *arg)
{
    struct store *store = arg;
    struct checkpointer *checkpointer = store->checkpointer;
    timer_once(checkpointer->timer, store->settings->checkpoint_interval_ms);
    if (checkpointer->is_wanted || store->ends.applied != checkpointer->durable_end)
        start_job(store);
}

static void bound_the_replay(void *arg, enum store_event event)
{
    struct store *store = arg;
    if (event == STORE_PROGRESS &&
        store->ends.applied >= store->checkpointer->started_end + REPLAY_MAX_BYTES)
        start_job(store);
}

void store_checkpoint_soon(struct store *store)
{
    store->checkpointer->is_wanted = true;
    if (store->phase == STORE_SERVING)
        timer_once(store->checkpointer->timer, 0);
}

bool checkpoint_now(struct store *store, struct error *err)
{
    struct checkpointer *checkpointer = store->checkpointer;
    INVARIANT(!checkpointer->is_running && store->ends.synced >= store->ends.applied);
    if (!queues_sync_now(store->queues, err))
        return false;
    struct checkpoint_job *job = job_new(store);
    write_job(job);
    bool ok = job->ok;
    if (ok)
        checkpointer->durable_end = job->place.applied;
    else
        *err = job->err;
    job_free(job);
    return ok;
}

void checkpointer_when_idle(struct store *store, callback idle)
{
    if (store->checkpointer->is_running)
        store->checkpointer->idle = idle;
    else
        idle(store);
}

uint64_t checkpointer_durable_end(const struct store *store)
{
    return store->checkpointer->durable_end;
}

void checkpointer_new(struct store *store)
{
    store->checkpointer = NEW(struct checkpointer);
    store->checkpointer->timer = timer_new(store->loop, checkpoint_if_changed, store);
    store_watch(store, bound_the_replay, store);
}

/* The first one is always taken, as it also restores what config/ has lost. */
void checkpointer_start(struct store *store, uint64_t durable_end)
{
    struct checkpointer *checkpointer = store->checkpointer;
    checkpointer->durable_end = durable_end;
    checkpointer->started_end = MIN_OF(durable_end, store->ends.applied);
    checkpointer->is_wanted = true;
    timer_once(checkpointer->timer, store->settings->checkpoint_interval_ms);
}

void checkpointer_free(struct store *store)
{
    timer_free(store->checkpointer->timer);
    free(store->checkpointer);
}
