/* The master's part: it picks the next stretch and what to keep of it, has the worker write the
 * objects, and appends their manifest. */
#include "store/archive/state.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/random.h"
#include "store/archive/lifecycle.h"
#include "store/archive/stretch.h"
#include "store/trim.h"

#define HOUR_MS INT64_C(3600000)
#define DROP_WAIT_MS 10

struct stretch_job {
    struct archive *archive;
    uint32_t generation;
    struct stretch_plan plan;
    bool has_records;    /* Some queue may have records to keep. */
    struct buffer ended; /* Runs that end the histories that are not to go on. */
    struct manifest manifest;
    bool ok;
    struct error err;
};

int64_t archive_keep_ms(const struct archive *archive, struct bytes topic)
{
    int64_t keep_ms = store_topic_keep_ms(archive->store, topic);
    return keep_ms ? keep_ms : archive->store->settings->reserved_hours * HOUR_MS;
}

bool archive_has_expired(const struct archive *archive, int64_t newest_ms, int64_t keep_ms)
{
    int64_t before_ms;
    return wall_ms() - newest_ms >= keep_ms &&
           store_expiry_time(archive->store, keep_ms, &before_ms) && newest_ms <= before_ms;
}

static uint32_t period_of(int64_t keep_ms)
{
    return (uint32_t)MIN_OF(MAX_OF(keep_ms / 1000, 1), UINT32_MAX);
}

static bool has_history(const struct stored_topic *topic)
{
    const struct queue *queue;
    SLIST_FOREACH (queue, &topic->queues, topic_link)
        if (history_has_messages(queue->history))
            return true;
    return false;
}

/* 0 where the topic's messages go with the segment. */
static uint32_t period_of_topic(const struct archive *archive, const struct stored_topic *topic)
{
    if (topic_is_internal(topic->name))
        return 0;
    int64_t keep_ms = archive_keep_ms(archive, topic->name);
    if (archive->shared)
        return period_of(keep_ms);
    /* A bucket may have taken a topic's history early, and it then has the log's time to run. */
    bool is_kept = store_topic_keep_ms(archive->store, topic->name) != 0 || has_history(topic);
    return is_kept && !archive_has_expired(archive, archive->wanted_newest_ms, keep_ms)
               ? period_of(keep_ms)
               : 0;
}

static void plan_queue(struct stretch_job *job, const struct queue *queue, uint32_t period_s)
{
    const struct queue_extent *extent = &queue->extent;
    bool has_records = period_s && extent->log_first < job->manifest.stretch.id.log_end &&
                       MAX_OF(extent->min, queue_floor(queue)) < extent->next;
    bool has_messages = history_has_messages(queue->history);
    if (!has_records && !has_messages)
        return;
    struct row_key key;
    struct bytes name = queue_name(&key, queue->topic->name, queue->id);
    if (period_s == 0) {
        run_add(&job->ended, &(struct queue_run){name});
        return;
    }
    job->has_records |= has_records;
    queue_plan_add(&job->plan.queues, &(struct queue_plan){name, has_records ? period_s : 0,
                                                           has_messages ? queue->history->end : 0,
                                                           queue_floor(queue), extent->log_first});
}

static void plan_topic(struct stretch_job *job, const struct stored_topic *topic)
{
    uint32_t period_s = period_of_topic(job->archive, topic);
    const struct queue *queue;
    if (period_s || job->archive->origin != NO_ORIGIN)
        SLIST_FOREACH (queue, &topic->queues, topic_link)
            plan_queue(job, queue, period_s);
}

static struct stretch_job *plan_stretch(struct archive *archive, uint64_t first, uint64_t end)
{
    struct stretch_job *job = NEW(struct stretch_job);
    job->archive = archive;
    job->generation = archive->generation;
    job->manifest.is_shared = archive->shared != NULL;
    job->manifest.stretch.id = (struct object_id){first, end};
    job->plan = (struct stretch_plan){
        .log = archive->store->log,
        .backend = archive->shared ? archive->shared : archive->folder,
        .is_cancelled = &archive->is_cancelled,
        .others_period_s =
            archive->shared ? period_of(archive->store->settings->reserved_hours * HOUR_MS) : 0,
        .verifies_fully = !archive->shared,
    };
    TABLE_FOREACH (at, &archive->store->queues->topics)
        plan_topic(job, at.value);
    return job;
}

static void free_job(struct stretch_job *job)
{
    buffer_free(&job->plan.queues);
    buffer_free(&job->ended);
    buffer_free(&job->manifest.runs);
    free(job);
}

void archiver_drop_written(struct archive *archive)
{
    if (!archive->written)
        return;
    free_job(archive->written);
    archive->written = NULL;
    archive->sweep_is_due |= !archive->shared;
}

static uint64_t next_first(const struct archive *archive)
{
    const struct store *store = archive->store;
    return MAX_OF(archive->end, MAX_OF(store_released(store), store->ends.first));
}

/* The queue tells whether the run is of the topic as it is now, and not of one that was deleted. */
static bool settle_run(const struct archive *archive, struct queue_run *run)
{
    const struct queue *queue = queue_named(archive, run->queue);
    if (!queue || queue->extent.min == queue->extent.next ||
        run->log_first < queue->extent.log_first || run->end > queue->extent.next)
        return false;
    /* A repair may have left a gap, which reads as fillers. */
    const struct queue_history *history = queue->history;
    if (history_has_messages(history) && history->end < run->first &&
        run->first - history->end <= RUN_MAX_GAP && queue_floor(queue) < run->first)
        run->first = history->end;
    return true;
}

static bool append_written(struct archive *archive, struct error *err)
{
    const struct stretch_job *job = archive->written;
    struct manifest manifest = job->manifest;
    manifest.runs = (struct buffer){0};
    struct queue_run run;
    for (struct bytes rest = buffer_bytes(&job->manifest.runs); run_next(&rest, &run);)
        if (settle_run(archive, &run))
            run_add(&manifest.runs, &run);
    buffer_add(&manifest.runs, buffer_bytes(&job->ended));
    bool ok = manifest_append(archive, &manifest, err);
    buffer_free(&manifest.runs);
    return ok;
}

static void finish_stretch(struct archive *archive)
{
    const struct stretch_job *job = archive->written;
    if (job->generation != archive->generation ||
        job->manifest.stretch.id.log_first != next_first(archive)) {
        archiver_drop_written(archive);
        return;
    }
    /* A drop ahead of the manifest would be undone by it. */
    if (archive->store->queues->drops_ahead > 0) {
        archive_look_within(archive, DROP_WAIT_MS);
        return;
    }
    struct error err;
    bool ok = append_written(archive, &err);
    archive_note_write(archive, ok ? NULL : &err);
    if (!ok)
        return;
    archive->verified_attempt = job->manifest.stretch.id.attempt;
    free_job(archive->written);
    archive->written = NULL;
}

static void write_stretch(void *arg)
{
    struct stretch_job *job = arg;
    job->ok = stretch_write(&job->plan, &job->manifest, &job->err);
    struct archive_backend *backend = job->plan.backend;
    for (size_t i = 0; !job->ok && backend->calls->remove && i < job->manifest.object_count; i++) {
        char name[OBJECT_NAME_BYTES];
        struct error left_to_the_sweep;
        object_name(&job->manifest.objects[i].id, name);
        (void)backend->calls->remove(backend, name, &left_to_the_sweep);
    }
}

static void stretch_written(void *arg)
{
    struct stretch_job *job = arg;
    struct archive *archive = job->archive;
    if (job->ok) {
        archive->written = job;
        if (archive_may_append(archive))
            finish_stretch(archive);
    } else {
        archive_note_write(archive, &job->err);
        free_job(job);
    }
    archive_chore_done(archive);
}

/* The end of the stretch that is due, or first if none is. */
static uint64_t due_end(const struct archive *archive, uint64_t first)
{
    const struct store *store = archive->store;
    uint64_t end = commitlog_segment_end(store->log, first);
    if (!archive->shared)
        return end <= archive->wanted_end && end <= store->ends.applied ? end : first;
    if (end <= store->ends.applied)
        return end;
    bool is_time =
        !archive->written_ms || steady_ms() - archive->written_ms >= archive->interval_ms;
    return is_time && archive->others_until > first ? MAX_OF(store->ends.applied, first) : first;
}

bool archiver_start(struct archive *archive)
{
    if (!archive->written && !archive->shared && archive->wanted_end <= archive->end &&
        archive->catalog->count == 0)
        return false;
    if (!archive_leads(archive)) {
        archiver_drop_written(archive);
        /* What failed is no longer its job. A copy that fails says so again. */
        if (archive->shared || archive->wanted_end > archive->end)
            archive->status.write_failure = (struct error){0};
        archive->wanted_end = 0;
        return false;
    }
    if (!archive_may_append(archive) || steady_ms() < archive->retry_ms)
        return false;
    if (archive->written) {
        finish_stretch(archive);
        return false;
    }
    uint64_t first = next_first(archive);
    struct error err;
    if (first > archive->end && histories_exist(archive)) {
        /* No read can cross the gap, and this record says so to every replica. */
        (void)manifest_append(archive, &(struct manifest){.stretch.id = {first, first}}, &err);
        return false;
    }
    uint64_t end = due_end(archive, first);
    if (end == first)
        return false;
    struct archive_backend *shared = archive->shared;
    uint64_t attempt =
        shared && shared->calls->new_attempt ? shared->calls->new_attempt(shared) : random_id();
    if (attempt == 0)
        return false;
    struct stretch_job *job = plan_stretch(archive, first, end);
    job->manifest.stretch.id.attempt = attempt;
    archive->written_ms = steady_ms();
    if (!job->has_records && !shared) {
        archive->written = job;
        finish_stretch(archive);
        return false;
    }
    archive_run_chore(archive, write_stretch, stretch_written, job);
    return true;
}

static bool holds_unreadable(const struct archive *archive, uint64_t end)
{
    const struct store *store = archive->store;
    for (size_t i = archive_seek(store, store->ends.first);
         i < archive->catalog->count && archive->catalog->objects[i].summary.id.log_first < end;
         i++)
        if (archive->catalog->objects[i].is_unreadable)
            return true;
    return false;
}

static bool keeps_something(struct archive *archive, uint64_t end)
{
    struct stretch_job *job = NEW(struct stretch_job);
    job->archive = archive;
    job->manifest.stretch.id.log_end = end;
    bool keeps = false;
    TABLE_FOREACH (at, &archive->store->queues->topics) {
        plan_topic(job, at.value);
        keeps = job->plan.queues.size > 0 || job->ended.size > 0;
        if (keeps)
            break;
    }
    free_job(job);
    return keeps;
}

/* A stretch that seems to have expired ends its topics' histories, and so all that they hold. */
static void note_newest_wanted(struct archive *archive, int64_t newest_ms)
{
    archive->wanted_newest_ms = MAX_OF(newest_ms, catalog_newest_before(archive, archive->end));
}

bool archive_lets_release(struct store *store, uint64_t end, int64_t newest_ms)
{
    struct archive *archive = store->archive;
    if (archive->end >= end)
        return !holds_unreadable(archive, end);
    if (!archive_leads(archive)) {
        /* Its master archives nothing, and the queues cannot reach across what goes now. */
        histories_cut_off(archive);
        return true;
    }
    if (archive->wanted_end >= end && store_format(store) >= 2)
        return false;
    note_newest_wanted(archive, newest_ms);
    if (!archive->shared && !keeps_something(archive, end))
        return true;
    if (store_format(store) < 2) {
        struct error err;
        error_set(&err, "a replica has an older release, which cannot read the archive's records");
        error_hint(&err, "finish the upgrade");
        archive_note_write(archive, &err);
    }
    archive->wanted_end = end;
    archive_look_soon(archive);
    return false;
}

bool archive_waits_for_checkpoint(const struct store *store)
{
    return store->archive->retention_waits && !store->archive->shared;
}

void archive_work_ahead(struct store *store, uint64_t end, int64_t newest_ms)
{
    struct archive *archive = store->archive;
    if (end <= archive->wanted_end)
        return;
    archive->wanted_end = end;
    note_newest_wanted(archive, newest_ms);
    archive_look_soon(archive);
}
