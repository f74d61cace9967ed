/* A restore point is made in two steps. First the master takes a snapshot and appends a mark. Once
 * the archive has uploaded the log past that mark, it publishes the snapshot with the names of the
 * objects, and starts again. The mark keeps even an idle group's points coming, which is how a
 * clone learns that the group lives. */
#include "node/bucket/publisher.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/net/workers.h"
#include "node/bucket/outcome.h"
#include "node/bucket/sweeper.h"
#include "store/archive/archive.h"
#include "store/archive/catalog.h"
#include "store/bucket/point.h"
#include "store/replicate.h"
#include "store/space.h"

/* The newest record of an idle log waits one period for its upload, and its point is the newest for
 * another. The third is for slow uploads and failovers. */
#define PERIODS_AN_INTERVAL 3
#define TICK_MAX_MS 1000
#define RETRY_MAX_MS 5000
#define BEHIND_MIN_MS 10000

struct publisher {
    const struct journal *journal;
    const struct bucket_settings *settings;
    const struct identity *identity;
    struct lineage lineage;
    struct bucket *bucket;
    struct workers *workers;
    struct sweeper *sweeper;
    struct timer *timer;
    struct bucket_mark mark; /* The last one appended. Its writer is 0 unless this node leads. */
    int64_t whole_ms; /* By steady_ms: up to when the newest point has the log, or the lead. */

    /* While is_working, a worker owns these. */
    bool is_working;
    struct restore_point draft; /* Its writer is 0 while there is none. */
    struct content *snapshot;
    struct catalog_view *catalog; /* As of the snapshot. */
    uint64_t shared_from;         /* The archive's, at the draft's end. */
    bool is_published;
    struct point_name last_point; /* Its writer is 0 while there is none. */
    bool has_lost_point;
    struct error draft_error;
    bool is_folder_found;

    uint64_t checked_writer; /* The one that is being, or was last, checked for. */
    uint64_t cleared_writer; /* The last one that was allowed to upload. */
    uint64_t mark_end;
    int64_t draft_whole_ms;
    int64_t next_point_ms;
    struct error folder_failure;
    struct error point_failure;
};

static int64_t period_ms(const struct publisher *publisher)
{
    return publisher->settings->interval_ms / PERIODS_AN_INTERVAL;
}

static void fill_draft(void *arg)
{
    struct publisher *publisher = arg;
    struct restore_point *draft = &publisher->draft;
    object_sets_add_catalog(publisher->catalog, 0, &draft->objects, &draft->local_objects);
    point_set_snapshot(draft, publisher->snapshot);
}

static void step(void *arg);

static void draft_filled(void *arg)
{
    struct publisher *publisher = arg;
    content_free(publisher->snapshot);
    catalog_view_release(publisher->catalog);
    publisher->is_working = false;
    step(publisher);
}

static bool append_mark(struct publisher *publisher)
{
    struct buffer body = {0};
    struct refusal refusal;
    publisher->mark.number++;
    mark_encode(&publisher->mark, &body);
    bool ok = journal_append_own(publisher->journal, BYTES(BUCKET_MARK_TOPIC), buffer_bytes(&body),
                                 &refusal);
    buffer_free(&body);
    return ok;
}

static void begin_point(struct publisher *publisher)
{
    struct store *store = publisher->journal->store;
    if (store_format(store) < 2 || !append_mark(publisher))
        return;
    struct store_ends ends = store_ends(store);
    struct restore_point *draft = &publisher->draft;
    *draft = (struct restore_point){
        .name = {publisher->mark.writer, publisher->mark.number, store_newest_ms(store)},
        .node = text_duplicate(publisher->identity->address),
        .segment_bytes = store_segment_bytes(store),
        .log_first = MAX_OF(ends.first, store_released(store)),
        .log_end = archive_status(store).end};
    publisher->catalog = archive_catalog(store);
    publisher->mark_end = ends.appended;
    publisher->snapshot = store_snapshot(store);
    publisher->is_working = true;
    workers_run(publisher->workers, fill_draft, draft_filled, publisher);
}

/* At each manifest, as an object may expire again before the point is published. */
static void follow_archive(struct publisher *publisher)
{
    const struct store *store = publisher->journal->store;
    struct restore_point *draft = &publisher->draft;
    struct archive_status status = archive_status(store);
    if (status.end == draft->log_end)
        return;
    struct catalog_view *catalog = archive_catalog(store);
    object_sets_add_catalog(catalog, archive_seek(store, draft->log_end), &draft->objects,
                            &draft->local_objects);
    catalog_view_release(catalog);
    draft->log_end = status.end;
    publisher->shared_from = status.shared_from;
    draft->name.until_ms = status.end_ms;
    publisher->draft_whole_ms = steady_ms() - MAX_OF(wall_ms() - status.end_ms, 0);
}

static void publish(void *arg)
{
    struct publisher *publisher = arg;
    struct restore_point *draft = &publisher->draft;
    object_set_sort(&draft->objects);
    /* By the objects' names alone, a segment's missing tail looks like its end marker. */
    bool is_whole = publisher->shared_from <= draft->log_first
                        ? point_check_log(draft, &publisher->draft_error)
                        : error_set(&publisher->draft_error,
                                    "a master without archiveUrl archived the log before offset "
                                    "%" PRIu64 ", so points resume once that has been deleted",
                                    publisher->shared_from);
    publisher->is_published =
        is_whole && point_put(publisher->bucket, draft, &publisher->draft_error);
    if (publisher->is_published) {
        publisher->has_lost_point = publisher->last_point.writer == draft->name.writer &&
                                    point_is_gone(publisher->bucket, &publisher->last_point);
        publisher->last_point = draft->name;
    }
    if (publisher->is_published || !is_whole)
        point_free(draft);
}

static void published(void *arg)
{
    struct publisher *publisher = arg;
    int64_t now_ms = steady_ms();
    int64_t rest_ms = period_ms(publisher) / 2;
    publisher->is_working = false;
    if (!publisher->mark.writer)
        return;
    note_outcome(&publisher->point_failure, publisher->is_published, &publisher->draft_error,
                 "write a restore point");
    publisher->next_point_ms =
        now_ms + (publisher->is_published ? rest_ms : MIN_OF(rest_ms, RETRY_MAX_MS));
    if (publisher->is_published) {
        publisher->whole_ms = publisher->draft_whole_ms;
        /* The bucket may have been emptied. What the log still has can be uploaded again. */
        if (publisher->has_lost_point)
            sweeper_hurry(publisher->sweeper);
        sweeper_start_if_due(publisher->sweeper, &publisher->lineage, publisher->mark.writer);
    }
    step(publisher);
}

/* Whether some object has records that only a bucket still has. */
static bool needs_bucket(const struct publisher *publisher)
{
    const struct store *store = publisher->journal->store;
    uint64_t log_first = store_ends(store).first;
    for (size_t i = 0; publisher->lineage.count > 0 && i < archive_count(store); i++) {
        struct archive_entry entry = archive_entry_at(store, i);
        if (entry.is_shared)
            return entry.summary.id.log_first < log_first;
    }
    return false;
}

static void clear_writer(struct publisher *publisher)
{
    publisher->cleared_writer = publisher->mark.writer;
    bucket_hold_uploads(publisher->bucket, false);
}

static void check_folder(void *arg)
{
    struct publisher *publisher = arg;
    publisher->is_folder_found = bucket_check_folder(publisher->bucket, &publisher->draft_error);
}

static void folder_checked(void *arg)
{
    struct publisher *publisher = arg;
    publisher->is_working = false;
    if (publisher->checked_writer != publisher->mark.writer)
        return;
    note_outcome(&publisher->folder_failure, publisher->is_folder_found, &publisher->draft_error,
                 "use the bucket");
    if (publisher->is_folder_found)
        clear_writer(publisher);
    else
        publisher->next_point_ms = steady_ms() + MIN_OF(period_ms(publisher), RETRY_MAX_MS);
    step(publisher);
}

/* Under a wrong archiveUrl, uploads would succeed and release the log. History would then lie in
 * two places, of which no setting reads both. */
static bool may_upload(struct publisher *publisher)
{
    if (publisher->cleared_writer == publisher->mark.writer)
        return true;
    if (!needs_bucket(publisher)) {
        publisher->folder_failure = (struct error){0};
        clear_writer(publisher);
        return true;
    }
    if (steady_ms() >= publisher->next_point_ms) {
        publisher->checked_writer = publisher->mark.writer;
        publisher->is_working = true;
        workers_run(publisher->workers, check_folder, folder_checked, publisher);
    }
    return false;
}

static void step(void *arg)
{
    struct publisher *publisher = arg;
    struct restore_point *draft = &publisher->draft;
    if (publisher->is_working || !publisher->mark.writer || !may_upload(publisher))
        return;
    if (draft->name.writer != publisher->mark.writer) {
        point_free(draft);
        begin_point(publisher);
        return;
    }
    follow_archive(publisher);
    if (draft->log_end < publisher->mark_end || steady_ms() < publisher->next_point_ms)
        return;
    lineage_free(&draft->lineage);
    draft->lineage = lineage_copy(&publisher->lineage);
    publisher->is_working = true;
    workers_run(publisher->workers, publish, published, publisher);
}

static void lead(void *arg)
{
    struct publisher *publisher = arg;
    if (!publisher->workers)
        return;
    struct bucket_mark *mark = &publisher->mark;
    *mark = (struct bucket_mark){
        .writer = writer_new((uint64_t)replica_term(publisher->journal->replica))};
    if (publisher->lineage.count > 0)
        memcpy(mark->folder, publisher->lineage.folder, GROUP_FOLDER_BYTES);
    else
        group_folder_new(publisher->identity->broker_name, mark->folder);
    bucket_hold_uploads(publisher->bucket, true);
    publisher->whole_ms = steady_ms();
    publisher->next_point_ms = 0;
    sweeper_lead(publisher->sweeper);
    timer_every(publisher->timer, MIN_OF(period_ms(publisher) / 4, TICK_MAX_MS));
}

static void step_down(void *arg)
{
    struct publisher *publisher = arg;
    if (!publisher->workers)
        return;
    publisher->mark.writer = 0;
    publisher->folder_failure = publisher->point_failure = (struct error){0};
    sweeper_step_down(publisher->sweeper);
    bucket_set_writer(publisher->bucket, 0);
    timer_stop(publisher->timer);
}

static void note_progress(void *arg, enum store_event event)
{
    struct publisher *publisher = arg;
    if (event == STORE_PROGRESS && !publisher->is_working && publisher->mark.writer &&
        publisher->draft.name.writer == publisher->mark.writer)
        follow_archive(publisher);
}

static void apply(void *module, const struct record *record)
{
    struct publisher *publisher = module;
    struct bucket_mark mark;
    struct error err;
    if (!bytes_equal(record->topic, BYTES(BUCKET_MARK_TOPIC)))
        return;
    if (!mark_decode(record->body, &mark, &err)) {
        store_reject_record(publisher->journal->store, record, &err);
        return;
    }
    lineage_add(&publisher->lineage, &mark, record->offset);
    if (!publisher->bucket)
        return;
    bucket_set_folder(publisher->bucket, publisher->lineage.folder);
    if (mark.writer == publisher->mark.writer)
        bucket_set_writer(publisher->bucket, mark.writer);
}

static void save(void *module, struct buffer *out)
{
    const struct publisher *publisher = module;
    lineage_encode(&publisher->lineage, out);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct publisher *publisher = module;
    lineage_free(&publisher->lineage);
    if (saved.data && !lineage_decode(saved, &publisher->lineage, err))
        return false;
    if (publisher->bucket)
        bucket_set_folder(publisher->bucket, publisher->lineage.folder);
    return true;
}

struct publisher *publisher_new(const struct journal *journal,
                                const struct bucket_settings *settings,
                                const struct identity *identity)
{
    static const struct store_part part = {
        .name = "bucket", .apply = apply, .save = save, .load = load};
    struct publisher *publisher = NEW(struct publisher);
    *publisher = (struct publisher){journal, settings, identity};
    store_add_part(journal->store, &part, publisher);
    return publisher;
}

bool publisher_open(struct publisher *publisher, struct error *err)
{
    static const struct leader_calls calls = {lead, step_down, step};
    const struct journal *journal = publisher->journal;
    if (!*publisher->settings->url)
        return true;
    publisher->bucket = bucket_open(publisher->settings->url, err);
    if (!publisher->bucket)
        return error_context(err, "archiveUrl");
    publisher->workers = workers_new(journal->loop, "bucket", 2);
    publisher->sweeper = sweeper_new(journal->store, publisher->settings, publisher->identity,
                                     publisher->bucket, publisher->workers);
    publisher->timer = timer_new(journal->loop, step, publisher);
    archive_share(journal->store, bucket_backend_new(publisher->bucket, BUCKET_OBJECTS),
                  period_ms(publisher));
    store_watch(journal->store, note_progress, publisher);
    leader_watch_add(journal->leader_watch, &calls, publisher);
    return true;
}

void publisher_stop(struct publisher *publisher)
{
    if (!publisher->workers)
        return;
    step_down(publisher);
    s3_cancel(bucket_client(publisher->bucket));
    workers_free(publisher->workers);
    publisher->workers = NULL;
    timer_free(publisher->timer);
}

void publisher_free(struct publisher *publisher)
{
    point_free(&publisher->draft);
    lineage_free(&publisher->lineage);
    sweeper_free(publisher->sweeper);
    bucket_close(publisher->bucket);
    free(publisher);
}

int64_t publisher_behind_ms(const struct publisher *publisher)
{
    return publisher->mark.writer ? steady_ms() - publisher->whole_ms : -1;
}

bool publisher_is_well(const struct publisher *publisher, struct error *why)
{
    const struct store *store = publisher->journal->store;
    struct archive_status status = archive_status(store);
    const struct error *failures[] = {&publisher->folder_failure, &status.write_failure,
                                      &status.read_failure, &publisher->point_failure,
                                      sweeper_failure(publisher->sweeper)};
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        if (*failures[i]->text)
            return error_set(why, "%s", failures[i]->text);
    if (!publisher->bucket && needs_bucket(publisher))
        return error_set(why,
                         "its history is in a bucket, and it has no archiveUrl; set that again");
    if (status.is_shared && status.objects_unreadable > 0)
        return error_set(why, "%" PRIu64 " of its objects are damaged or missing",
                         status.objects_unreadable);
    int64_t behind_ms = publisher_behind_ms(publisher);
    if (behind_ms <= MAX_OF(publisher->settings->interval_ms, BEHIND_MIN_MS))
        return true;
    return error_set(why, "%s is %" PRId64 " s behind, as %s", bucket_url(publisher->bucket),
                     behind_ms / 1000,
                     store_format(store) < 2 ? "not every node has been upgraded"
                                             : "uploads are slow or cannot be recorded");
}

const char *publisher_other_copy(const struct publisher *publisher)
{
    return sweeper_other_copy(publisher->sweeper);
}
