/* A replica's part: it writes the objects of a folder's manifest from its own log. */
#include "store/archive/state.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/memory.h"
#include "store/archive/stretch.h"

struct copy_job {
    struct archive *archive;
    uint32_t generation;
    struct stretch_plan plan;
    struct manifest manifest;
    struct buffer *later; /* The manifests after it. */
    size_t later_count;
    uint32_t to_check; /* Objects that may be there already, one bit for each. */
    bool ok;
    struct error err;
};

/* The histories have moved on by the later manifests, whose runs say where they stood. */
static void plan_positions(struct copy_job *job)
{
    struct queue_run run;
    for (size_t i = job->later_count; i-- > 0;) {
        struct manifest later;
        INVARIANT(manifest_decode(buffer_bytes(&job->later[i]), &later, &job->err));
        for (struct bytes rest = buffer_bytes(&later.runs); run_next(&rest, &run);)
            queue_plan_add(&job->plan.queues, &(struct queue_plan){run.queue, 0, run.first});
        buffer_free(&later.runs);
    }
    for (struct bytes rest = buffer_bytes(&job->manifest.runs); run_next(&rest, &run);)
        queue_plan_add(&job->plan.queues, &(struct queue_plan){run.queue, run.period_s, run.end});
}

/* A crash may have come right after a file's rename, so one that is there is checked and synced. */
static void copy(void *arg)
{
    struct copy_job *job = arg;
    for (size_t i = 0; i < job->manifest.object_count; i++) {
        if ((job->to_check >> i & 1) &&
            !object_check(job->plan.backend, &job->manifest.objects[i].id, &job->err))
            job->plan.copies |= 1U << i;
    }
    if (!job->plan.copies) {
        job->ok = !job->to_check || folder_sync(job->plan.backend->location, &job->err);
        return;
    }
    plan_positions(job);
    job->ok = stretch_write(&job->plan, &job->manifest, &job->err);
}

static void copied(void *arg)
{
    struct copy_job *job = arg;
    struct archive *archive = job->archive;
    if (job->generation == archive->generation) {
        archive_note_write(archive, job->ok ? NULL : &job->err);
        struct recent_manifest *recent;
        STAILQ_FOREACH (recent, &archive->recent, link)
            if (object_id_compare(&recent->stretch, &job->manifest.stretch.id) == 0)
                recent->is_copied = job->ok;
        for (size_t i = 0; job->ok && i < job->manifest.object_count; i++)
            catalog_mark_readable(archive, &job->manifest.objects[i].id);
        archive_wake_retention(archive);
    }
    for (size_t i = 0; i < job->later_count; i++)
        buffer_free(&job->later[i]);
    free(job->later);
    buffer_free(&job->plan.queues);
    buffer_free(&job->manifest.runs);
    free(job);
    archive_chore_done(archive);
}

static void note_histories(struct copy_job *job)
{
    const struct stored_queue_list *all = &job->archive->store->queues->all;
    for (size_t i = 0; i < all->count; i++) {
        const struct queue *queue = all->items[i];
        struct row_key key;
        if (history_has_messages(queue->history))
            queue_plan_add(&job->plan.queues,
                           &(struct queue_plan){queue_name(&key, queue->topic->name, queue->id), 0,
                                                queue->history->end});
    }
}

bool copier_start(struct archive *archive)
{
    const struct recent_manifest *recent;
    STAILQ_FOREACH (recent, &archive->recent, link)
        if (!recent->is_copied)
            break;
    /* After a reseed the state is ahead of the log. */
    if (!recent || recent->stretch.log_end > archive->store->ends.applied ||
        steady_ms() < archive->retry_ms)
        return false;
    struct copy_job *job = NEW(struct copy_job);
    job->archive = archive;
    job->generation = archive->generation;
    job->plan = (struct stretch_plan){archive->store->log, archive->folder, &archive->is_cancelled,
                                      .verifies_fully = true};
    INVARIANT(manifest_decode(buffer_bytes(&recent->encoded), &job->manifest, &job->err));
    for (size_t i = 0; i < job->manifest.object_count; i++)
        if (catalog_entry_of(archive, &job->manifest.objects[i].id))
            job->to_check |= 1U << i;
    note_histories(job);
    while ((recent = STAILQ_NEXT(recent, link))) {
        job->later = reallocate(job->later, job->later_count + 1, sizeof *job->later);
        job->later[job->later_count] = (struct buffer){0};
        buffer_add(&job->later[job->later_count++], buffer_bytes(&recent->encoded));
    }
    archive_run_chore(archive, copy, copied, job);
    return true;
}
