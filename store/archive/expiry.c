/* The master's review of objects. An object's period only groups records that should expire
 * together: what counts is each topic's retention at the time of the review. So a topic may be
 * lengthened or shortened at any time, and an object goes when no queue needs it any more. */
#include "store/archive/state.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/commit/intake.h"
#include "store/trim.h"

#define HOUR_MS INT64_C(3600000)
#define ENTRIES_A_TICK 4096
#define RETRY_MS 5000
#define NOT_LOOKED_UP INT64_MIN
/* How long later runs wait for an unreadable object, which another replica may yet supply. */
#define FETCH_PATIENCE_MS HOUR_MS

struct review_job {
    struct archive *archive;
    uint32_t generation;
    struct catalog_view *view;
    size_t index;
    /* For an object that is lost: the next one that is not known to be, and from a queue's name to
     * where it stood before that one's stretch. */
    size_t following;
    struct table starts;
    struct buffer runs;
    struct row_key name;
    struct queue_run run; /* Open while it has a queue. */
    bool ok;
    struct error err;
};

static void end_run(struct review_job *job)
{
    if (job->run.queue.data)
        run_add(&job->runs, &job->run);
}

static bool add_piece(void *arg, const struct object_piece *piece, struct error *err)
{
    (void)err;
    struct review_job *job = arg;
    struct row_key key;
    if (piece->queue_id == OBJECT_NO_QUEUE || topic_is_internal(piece->topic))
        return true;
    if (!bytes_equal(queue_name(&key, piece->topic, piece->queue_id), job->run.queue) ||
        piece->first - job->run.end > RUN_MAX_GAP) {
        end_run(job);
        job->run =
            (struct queue_run){.queue = queue_name(&job->name, piece->topic, piece->queue_id),
                               .first = piece->first,
                               .log_first = piece->log_first};
    }
    job->run.end = piece->first + piece->count;
    job->run.bytes += piece->size;
    job->run.newest_ms = MAX_OF(job->run.newest_ms, piece->newest_ms);
    return true;
}

static void lower_start(struct review_job *job, struct bytes name, uint64_t offset)
{
    uint64_t *start = table_get(&job->starts, name);
    if (!start) {
        start = NEW(uint64_t);
        *start = offset;
        table_put(&job->starts, name, start);
    }
    *start = MIN_OF(*start, offset);
}

static bool start_at_piece(void *job, const struct object_piece *piece, struct error *err)
{
    (void)err;
    struct row_key key;
    lower_start(job, queue_name(&key, piece->topic, piece->queue_id), piece->first);
    return true;
}

static enum row_verdict start_at_position(void *job, struct bytes key, struct bytes value,
                                          struct error *err)
{
    (void)err;
    if (value.size == sizeof(uint64_t))
        lower_start(job, bytes_after(key, 1), load_be64(value.data));
    return ROW_GO_ON;
}

/* What cannot be read leaves a start too high, which only keeps the lost object longer. */
static void read_starts(struct review_job *job)
{
    size_t end = catalog_view_stretch_end(job->view, job->following);
    for (size_t i = catalog_view_stretch_first(job->view, job->following); i < end; i++) {
        struct error ignored;
        struct object *object = catalog_view_open(job->view, i, NULL, &ignored);
        if (object && object_each_row(object, BYTES("P"), start_at_position, job, &ignored))
            (void)object_each_piece(object, NO_BYTES, start_at_piece, job, &ignored);
        object_close(object);
    }
}

static void read_runs(void *arg)
{
    struct review_job *job = arg;
    struct object *object = catalog_view_open(job->view, job->index, NULL, &job->err);
    job->ok = object && object_each_piece(object, NO_BYTES, add_piece, job, &job->err);
    end_run(job);
    object_close(object);
    if (!job->ok && is_object_fault(&job->err) && job->following < job->view->count)
        read_starts(job);
}

enum run_state {
    RUN_DELETED, /* With its topic. */
    RUN_EXPIRED,
    RUN_BELOW_FLOOR,
    RUN_READABLE,
    RUN_CUT_OFF, /* No read reaches it, but its time has not run out, and a restore needs it. */
};

static bool is_cut_off(const struct archive *archive, const struct queue_run *run,
                       const struct queue *queue)
{
    return run->log_first < archive->cut_off_end && (!queue || run->end > queue_floor(queue)) &&
           !archive_has_expired(archive, run->newest_ms,
                                archive_keep_ms(archive, queue_name_topic(run->queue)));
}

static enum run_state state_of(const struct archive *archive, const struct queue_run *run)
{
    const struct queue *queue = queue_named(archive, run->queue);
    const struct queue_history *history = queue ? queue->history : NULL;
    if (!history || run->log_first < history->log_from)
        return is_cut_off(archive, run, queue) ? RUN_CUT_OFF : RUN_DELETED;
    if (run->end <= history->min || !history_has_messages(history))
        return RUN_EXPIRED;
    return run->end <= queue_floor(queue) ? RUN_BELOW_FLOOR : RUN_READABLE;
}

static void note_needed(struct object_review *review, const struct queue_run *run, int64_t keep_ms)
{
    if (!review->witness) {
        struct buffer witness = {0};
        run_add(&witness, run);
        review->witness = reallocate(witness.data, witness.size, 1);
        review->witness_size = witness.size;
    } else if (keep_ms - review->due_keep_ms >= review->due_newest_ms - run->newest_ms) {
        return;
    }
    review->due_keep_ms = keep_ms;
    review->due_newest_ms = run->newest_ms;
}

/* A deleted topic can be restored from it for as long as the log would have held it. */
static bool may_go(const struct archive *archive, const struct catalog_entry *entry)
{
    const struct store *store = archive->store;
    const struct archive_entry *listed = catalog_listed(archive, entry);
    const struct object_summary *object = &listed->summary;
    bool needs_room =
        !listed->is_shared && (store->intake->disk_is_full || store->intake->status.stalled);
    return !entry->review.holds_deleted || needs_room ||
           steady_ms() - entry->review.unneeded_since_ms >=
               store->settings->reserved_hours * HOUR_MS ||
           archive_has_expired(archive, object->newest_ms, object->id.period_s * INT64_C(1000));
}

static bool append_expiry(struct archive *archive, struct catalog_entry *entry, struct buffer runs)
{
    const struct archive_entry *listed = catalog_listed(archive, entry);
    struct manifest manifest = {.kind = MANIFEST_EXPIRES,
                                .is_shared = listed->is_shared,
                                .stretch = listed->summary,
                                .objects = {listed->summary},
                                .object_count = !entry->review.witness && may_go(archive, entry),
                                .runs = runs};
    struct error err;
    if ((runs.size == 0 && manifest.object_count == 0) || manifest_append(archive, &manifest, &err))
        return true;
    log_warn("cannot expire an object of the archive: %s", err.text);
    entry->review.not_before_ms = steady_ms() + RETRY_MS;
    return false;
}

/* A queue's runs leave in order, or its bytes would be miscounted, and a limit in bytes would then
 * delete too much. So the objects that may hold its earlier runs are reviewed first. If that
 * changes nothing, what lies between is a gap that a repair left, or an object that cannot be read.
 */
static bool lets_earlier_go_first(struct archive *archive, struct catalog_entry *entry,
                                  struct bytes expired)
{
    uint64_t state = 0;
    int64_t oldest_ms = INT64_MAX;
    for (struct queue_run run; run_next(&expired, &run);) {
        const struct queue *queue = queue_named(archive, run.queue);
        if (run.first <= queue->history->min)
            continue;
        state += 1 + queue->history->min + queue_floor(queue);
        oldest_ms = MIN_OF(oldest_ms, queue->history->oldest_ms);
    }
    if (state == 0)
        return false;
    struct object_review *review = &entry->review;
    bool is_new = state != review->awaited, waits = is_new;
    review->awaited = state;
    if (is_new)
        review->awaited_since_ms = steady_ms();
    bool is_patient = steady_ms() - review->awaited_since_ms < FETCH_PATIENCE_MS;
    for (size_t i = (size_t)(entry - archive->entries); i-- > 0;) {
        struct catalog_entry *earlier = &archive->entries[i];
        if (archive->catalog->objects[i].summary.newest_ms < oldest_ms)
            continue;
        earlier->review.is_done &= !is_new;
        if (earlier->review.is_done || (archive->catalog->objects[i].is_unreadable && !is_patient))
            continue;
        waits = true;
        archive->review_cursor = i;
        review->not_before_ms = MAX_OF(review->not_before_ms, earlier->review.not_before_ms);
    }
    return waits;
}

/* A run takes its queue's earlier ones with it, so it must not count as older than they are. */
static void date_after_earlier_runs(const struct archive *archive, struct queue_run *run,
                                    int64_t keep_ms, int64_t *earlier_ms)
{
    if (run->first <= queue_named(archive, run->queue)->history->min ||
        !archive_has_expired(archive, run->newest_ms, keep_ms))
        return;
    if (*earlier_ms == NOT_LOOKED_UP)
        *earlier_ms = catalog_newest_before(archive, run->log_first);
    run->newest_ms = MAX_OF(run->newest_ms, *earlier_ms);
}

static void review_runs(struct archive *archive, struct catalog_entry *entry, struct bytes runs)
{
    struct object_review *review = &entry->review;
    free(review->witness);
    *review = (struct object_review){.unneeded_since_ms = review->unneeded_since_ms,
                                     .awaited = review->awaited,
                                     .awaited_since_ms = review->awaited_since_ms};
    struct buffer expired = {0};
    int64_t earlier_ms = NOT_LOOKED_UP;
    for (struct queue_run run; run_next(&runs, &run);) {
        enum run_state state = state_of(archive, &run);
        review->holds_deleted |= state == RUN_DELETED;
        if (state == RUN_DELETED || state == RUN_EXPIRED)
            continue;
        int64_t keep_ms = archive_keep_ms(archive, queue_name_topic(run.queue));
        if (state == RUN_READABLE)
            date_after_earlier_runs(archive, &run, keep_ms, &earlier_ms);
        if (state == RUN_BELOW_FLOOR ||
            (state == RUN_READABLE && archive_has_expired(archive, run.newest_ms, keep_ms)))
            run_add(&expired, &run);
        else
            note_needed(review, &run, keep_ms);
    }
    if (!review->witness && !review->unneeded_since_ms)
        review->unneeded_since_ms = steady_ms();
    archive->has_reviews = true;
    review->is_done = !lets_earlier_go_first(archive, entry, buffer_bytes(&expired)) &&
                      append_expiry(archive, entry, expired);
    buffer_free(&expired);
}

/* Without its index, an object is needed while any history may reach into its stretch. Otherwise
 * it gets an empty run for each queue, at which that history is to go on. */
static bool may_be_needed(struct review_job *job, const struct object_summary *object)
{
    const struct archive *archive = job->archive;
    const struct stored_queue_list *all = &archive->store->queues->all;
    job->runs.size = 0;
    for (size_t i = 0; i < all->count; i++) {
        const struct queue *queue = all->items[i];
        const struct queue_history *history = queue->history;
        if (!history_has_messages(history) || history->log_from >= object->id.log_end)
            continue;
        struct row_key key;
        struct queue_run run = {queue_name(&key, queue->topic->name, queue->id),
                                .newest_ms = object->newest_ms};
        const uint64_t *start = table_get(&job->starts, run.queue);
        run.first = run.end = start ? *start : history->end;
        run.log_first =
            start ? job->view->objects[job->following].summary.id.log_first : archive->end;
        if (MAX_OF(history->min, queue_floor(queue)) < run.first)
            return true;
        run_add(&job->runs, &run);
    }
    return false;
}

static void reviewed(void *arg)
{
    struct review_job *job = arg;
    struct archive *archive = job->archive;
    const struct object_id *id = &job->view->objects[job->index].summary.id;
    bool is_lost = !job->ok && is_object_fault(&job->err);
    if (is_lost && job->generation == archive->generation)
        archive_note_unreadable(archive->store, id, &job->err);
    struct catalog_entry *entry = catalog_entry_of(archive, id);
    if (entry && job->generation == archive->generation && archive_may_append(archive)) {
        if (job->ok || (is_lost && !may_be_needed(job, &catalog_listed(archive, entry)->summary)))
            review_runs(archive, entry, buffer_bytes(&job->runs));
        else
            entry->review.not_before_ms = steady_ms() + RETRY_MS;
    }
    /* Each object would wait for the same backend in turn, and keep the other chores waiting. */
    if (!job->ok && !is_lost) {
        archive->review_rests_ms = steady_ms() + RETRY_MS;
        archive->review_cursor++;
    }
    catalog_view_release(job->view);
    buffer_free(&job->runs);
    table_clear(&job->starts, free);
    free(job);
    archive_chore_done(archive);
}

static bool is_due(const struct archive *archive, const struct object_review *review)
{
    struct bytes rest = {review->witness, review->witness_size};
    struct queue_run witness;
    if (!review->is_done)
        return true;
    if (!run_next(&rest, &witness))
        return false;
    enum run_state state = state_of(archive, &witness);
    return (state != RUN_READABLE && state != RUN_CUT_OFF) ||
           archive_has_expired(archive, review->due_newest_ms, review->due_keep_ms);
}

void archive_policy_changed(struct store *store)
{
    struct archive *archive = store->archive;
    for (size_t i = 0; archive->has_reviews && i < archive->catalog->count; i++)
        archive->entries[i].review.is_done = false;
    archive->has_reviews = false;
    archive->review_cursor = 0;
    archive_look_soon(archive);
}

static void start_review(struct archive *archive, size_t index)
{
    struct review_job *job = NEW(struct review_job);
    *job = (struct review_job){archive, archive->generation, catalog_view_take(archive), index};
    job->following = catalog_view_stretch_end(job->view, index);
    while (job->following < archive->catalog->count &&
           archive->catalog->objects[job->following].is_unreadable)
        job->following++;
    archive_run_chore(archive, read_runs, reviewed, job);
}

/* While the log has a bucket's stretch, a restore needs its objects, and its messages are served
 * however old they are, so a longer retention must still reach them. The log's last room is for
 * records that free this disk. */
static bool may_review(const struct archive *archive, const struct archive_entry *entry)
{
    const struct store *store = archive->store;
    return !entry->is_shared || (archive->shared && !store->intake->status.stalled &&
                                 entry->summary.id.log_end <= store_released(store));
}

bool expiry_start(struct archive *archive)
{
    int64_t now_ms = steady_ms();
    if (archive->catalog->count == 0 || now_ms < archive->review_rests_ms ||
        !archive_may_append(archive))
        return false;
    if (archive->reviewed_for_hours != archive->store->settings->reserved_hours)
        archive_policy_changed(archive->store);
    archive->reviewed_for_hours = archive->store->settings->reserved_hours;
    for (size_t left = MIN_OF(archive->catalog->count, ENTRIES_A_TICK); left > 0;
         left--, archive->review_cursor++) {
        if (archive->review_cursor >= archive->catalog->count)
            archive->review_cursor = 0;
        struct catalog_entry *entry = &archive->entries[archive->review_cursor];
        if (now_ms < entry->review.not_before_ms ||
            !may_review(archive, catalog_listed(archive, entry)))
            continue;
        if (is_due(archive, &entry->review)) {
            start_review(archive, archive->review_cursor);
            return true;
        }
        if (!entry->review.witness && may_go(archive, entry)) {
            (void)append_expiry(archive, entry, (struct buffer){0});
            return false;
        }
    }
    return false;
}
