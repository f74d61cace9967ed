/* Looks again at objects that were unreadable, as an operator or the master may have put them back.
 * The master writes a shared one again while the log still has its stretch. */
#include "store/archive/state.h"

#include <errno.h>

#include "common/clock.h"
#include "common/memory.h"
#include "store/archive/reader.h"
#include "store/archive/stretch.h"

#define MISSING_WAIT_MS 5000
/* Finding the damage again may take a read of the whole object. */
#define DAMAGED_WAIT_MS 300000

struct recheck_job {
    struct archive *archive;
    struct catalog_view *view;
    size_t index;
    bool may_rewrite;
    struct stretch_plan plan;
    struct manifest manifest;
    uint32_t sibling_period_s;
    bool ok;
    struct error err;
};

static enum row_verdict plan_position(void *arg, struct bytes key, struct bytes value,
                                      struct error *err)
{
    (void)err;
    struct recheck_job *job = arg;
    struct bytes rest = bytes_after(key, 1), name;
    if (queue_name_take(&rest, &name) && value.size == 8)
        queue_plan_add(&job->plan.queues, &(struct queue_plan){name, 0, load_be64(value.data)});
    return ROW_GO_ON;
}

static bool plan_piece(void *arg, const struct object_piece *piece, struct error *err)
{
    (void)err;
    struct recheck_job *job = arg;
    struct row_key key;
    queue_plan_add(&job->plan.queues,
                   &(struct queue_plan){queue_name(&key, piece->topic, piece->queue_id),
                                        job->sibling_period_s});
    return true;
}

/* The object gets whatever its readable siblings lack, and the positions of the stretch before. */
static bool plan_rewrite(struct recheck_job *job)
{
    const struct catalog_view *view = job->view;
    size_t first = catalog_view_stretch_first(view, job->index);
    bool ok = true;
    if (first > 0) {
        struct object *before = catalog_view_open(view, first - 1, NULL, &job->err);
        ok = before && object_each_row(before, BYTES("P"), plan_position, job, &job->err);
        object_close(before);
    }
    for (size_t i = first; ok && i < catalog_view_stretch_end(view, job->index); i++) {
        if (i == job->index)
            continue;
        size_t planned = job->plan.queues.size;
        job->sibling_period_s = view->objects[i].summary.id.period_s;
        struct object *sibling = catalog_view_open(view, i, NULL, &job->err);
        ok = sibling && object_each_piece(sibling, NO_BYTES, plan_piece, job, &job->err);
        object_close(sibling);
        if (!ok)
            job->plan.queues.size = planned;
        ok = ok || is_object_fault(&job->err);
    }
    return ok;
}

static void recheck(void *arg)
{
    struct recheck_job *job = arg;
    struct object *object = catalog_view_open(job->view, job->index, NULL, &job->err);
    job->ok = object && object_verify(object, &job->err);
    object_close(object);
    if (!job->ok && job->may_rewrite && is_object_fault(&job->err))
        job->ok = plan_rewrite(job) && stretch_write(&job->plan, &job->manifest, &job->err);
}

static void rechecked(void *arg)
{
    struct recheck_job *job = arg;
    struct archive *archive = job->archive;
    const struct object_id *id = &job->view->objects[job->index].summary.id;
    struct catalog_entry *entry = catalog_entry_of(archive, id);
    if (job->ok) {
        archive_reader_forget_blocks(archive->reader);
        catalog_mark_readable(archive, id);
        archive_wake_retention(archive);
    } else if (entry) {
        entry->recheck_ms = steady_ms() + (job->err.system_code == CAUSE_DAMAGED ? DAMAGED_WAIT_MS
                                                                                 : MISSING_WAIT_MS);
    }
    if (job->ok && entry && job->may_rewrite)
        entry->review.is_done = false;
    catalog_view_release(job->view);
    buffer_free(&job->plan.queues);
    free(job);
    archive_chore_done(archive);
}

bool recheck_start(struct archive *archive)
{
    int64_t now_ms = steady_ms();
    size_t index = archive->unreadable_count ? 0 : archive->catalog->count;
    while (index < archive->catalog->count && (!archive->catalog->objects[index].is_unreadable ||
                                               now_ms < archive->entries[index].recheck_ms))
        index++;
    if (index == archive->catalog->count)
        return false;
    const struct archive_entry *entry = &archive->catalog->objects[index];
    const struct object_id *id = &entry->summary.id;
    const struct store *store = archive->store;
    struct recheck_job *job = NEW(struct recheck_job);
    *job = (struct recheck_job){
        archive,
        catalog_view_take(archive),
        index,
        .may_rewrite = entry->is_shared && archive->shared && archive_leads(archive) &&
                       id->log_first >= store->ends.first && id->log_end <= store->ends.applied,
        .plan = {store->log, archive->shared, &archive->is_cancelled,
                 .others_period_s = id->period_s, .copies = 1},
        .manifest = {.stretch = entry->summary, .objects = {entry->summary}, .object_count = 1},
    };
    archive_run_chore(archive, recheck, rechecked, job);
    return true;
}
