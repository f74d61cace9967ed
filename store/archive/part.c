/* The catalog and the queues' histories, as they derive from the archive's records. */
#include "store/archive/state.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/archive/reader.h"
#include "store/commit/apply.h"

struct queue *queue_named(const struct archive *archive, struct bytes name)
{
    return queues_find(archive->store->queues, queue_name_topic(name), queue_name_id(name));
}

static void forget_history(struct queue *queue)
{
    free(queue->history);
    queue->history = NULL;
}

static void histories_end_all(struct archive *archive)
{
    const struct stored_queue_list *all = &archive->store->queues->all;
    for (size_t i = 0; i < all->count; i++)
        forget_history(all->items[i]);
}

bool histories_exist(const struct archive *archive)
{
    const struct stored_queue_list *all = &archive->store->queues->all;
    for (size_t i = 0; archive->origin != NO_ORIGIN && i < all->count; i++)
        if (history_has_messages(all->items[i]->history))
            return true;
    return false;
}

void histories_cut_off(struct archive *archive)
{
    if (!histories_exist(archive))
        return;
    log_warn("the log from offset %" PRIu64 " on was deleted without being archived, so queues "
             "cannot reach their older messages any more; until those expire, 'gantry restore "
             "--topic' with --until %" PRId64 " brings them back",
             archive->end, archive->end_ms);
    archive->cut_off_end = archive->end;
    histories_end_all(archive);
}

struct queue_history history_of_run(const struct queue_run *run)
{
    return (struct queue_history){run->first, run->end,       run->log_first,
                                  run->bytes, run->oldest_ms, run->newest_ms};
}

void history_begin(struct archive *archive, const struct queue_run *run)
{
    struct queue *queue =
        queues_get(archive->store->queues, queue_name_topic(run->queue), queue_name_id(run->queue));
    if (!queue->history)
        queue->history = NEW(struct queue_history);
    *queue->history = history_of_run(run);
}

static void add_run(struct archive *archive, const struct queue_run *run)
{
    struct queue *queue = queue_named(archive, run->queue);
    struct queue_history *history = queue ? queue->history : NULL;
    if (run->period_s == 0) {
        if (history)
            *history = (struct queue_history){history->end, history->end, history->log_from};
    } else if (history_has_messages(history) && history->end == run->first) {
        history->end = run->end;
        history->bytes += run->bytes;
        history->newest_ms = run->newest_ms;
    } else {
        history_begin(archive, run);
    }
}

void recent_manifest_add(struct archive *archive, const struct manifest *manifest,
                         struct bytes encoded)
{
    struct recent_manifest *recent = NEW(struct recent_manifest);
    buffer_add(&recent->encoded, encoded);
    recent->stretch = manifest->stretch.id;
    recent->is_shared = manifest->is_shared;
    recent->is_copied = manifest->is_shared || manifest->object_count == 0 ||
                        manifest->stretch.id.attempt == archive->verified_attempt;
    STAILQ_INSERT_TAIL(&archive->recent, recent, link);
}

static void forget_oldest_manifest(struct archive *archive)
{
    struct recent_manifest *recent = STAILQ_FIRST(&archive->recent);
    STAILQ_REMOVE_HEAD(&archive->recent, link);
    buffer_free(&recent->encoded);
    free(recent);
}

/* A shared one stays behind a folder's, whose copies need to know where the histories stood. */
void recent_manifests_prune(struct archive *archive)
{
    const struct recent_manifest *recent;
    while ((recent = STAILQ_FIRST(&archive->recent)) &&
           (recent->is_shared || recent->stretch.log_first < archive->store->ends.first))
        forget_oldest_manifest(archive);
}

static void add_stretch(struct archive *archive, const struct manifest *manifest,
                        struct bytes encoded)
{
    const struct object_summary *stretch = &manifest->stretch;
    if (stretch->id.log_first > archive->end)
        histories_cut_off(archive);
    if (archive->origin == NO_ORIGIN) {
        archive->origin = stretch->id.log_first;
        archive->origin_ms = stretch->oldest_ms;
    }
    if (!manifest->is_shared)
        archive->shared_from = stretch->id.log_end;
    else if (stretch->id.log_first > archive->end)
        archive->shared_from = stretch->id.log_first;
    archive->end = stretch->id.log_end;
    /* It may go back, or a clock that was once ahead would make every restore point look recent. */
    if (stretch->newest_ms > 0)
        archive->end_ms = stretch->newest_ms;
    for (size_t i = 0; i < manifest->object_count; i++)
        catalog_insert(archive, (struct archive_entry){manifest->objects[i], manifest->is_shared});
    struct queue_run run;
    for (struct bytes rest = buffer_bytes(&manifest->runs); run_next(&rest, &run);)
        add_run(archive, &run);
    recent_manifest_add(archive, manifest, encoded);
    recent_manifests_prune(archive);
}

/* Of a history before a run, where no object said how much it held. Too many bytes left in the
 * count would make a limit in bytes delete too much, so whole objects stand for them. */
static uint64_t most_bytes_before(const struct archive *archive,
                                  const struct queue_history *history, uint64_t log_offset)
{
    uint64_t bytes = 0;
    for (size_t i = archive_seek(archive->store, log_offset); i-- > 0 && bytes < history->bytes;) {
        const struct object_summary *object = &archive->catalog->objects[i].summary;
        if (object->id.log_end <= history->log_from || object->newest_ms < history->oldest_ms)
            break;
        bytes += object->record_bytes;
    }
    return bytes;
}

static void expire(struct archive *archive, const struct manifest *manifest)
{
    struct queue_run run;
    for (struct bytes rest = buffer_bytes(&manifest->runs); run_next(&rest, &run);) {
        struct queue *queue = queue_named(archive, run.queue);
        struct queue_history *history = queue ? queue->history : NULL;
        if (!history || run.log_first < history->log_from || run.end <= history->min)
            continue;
        uint64_t passed =
            run.first > history->min ? most_bytes_before(archive, history, run.log_first) : 0;
        history->min = MIN_OF(run.end, history->end);
        history->bytes -= MIN_OF(history->bytes, passed + run.bytes);
        history->oldest_ms = MAX_OF(history->oldest_ms, run.newest_ms);
    }
    for (size_t i = 0; i < manifest->object_count; i++)
        catalog_remove(archive, &manifest->objects[i].id);
}

static void apply_manifest(struct archive *archive, const struct record *record)
{
    struct manifest manifest;
    struct error err;
    if (!manifest_decode(record->body, &manifest, &err)) {
        store_reject_record(archive->store, record, &err);
        return;
    }
    const struct object_id *id = &manifest.stretch.id;
    if (manifest.kind == MANIFEST_EXPIRES) {
        expire(archive, &manifest);
        if (manifest.object_count > 0 && !manifest.is_shared) {
            archive->removed_until = record->offset + record->size;
            archive->sweep_is_due = true;
        }
    } else if (id->log_first >= archive->end && id->log_end <= record->offset) {
        add_stretch(archive, &manifest, record->body);
        archive->added_until = record->offset + record->size;
        archive->sweep_is_due |= !manifest.is_shared;
    }
    buffer_free(&manifest.runs);
    archive_look_soon(archive);
    archive_wake_retention(archive);
}

static void drop_topic(struct archive *archive, const struct record *record)
{
    struct bytes name;
    struct error reported_by_the_queues;
    if (!topic_drop_decode(record, &name, &reported_by_the_queues) || name.size == 0)
        return;
    struct stored_topic *topic = table_get(&archive->store->queues->topics, name);
    struct queue *queue;
    if (topic)
        SLIST_FOREACH (queue, &topic->queues, topic_link)
            forget_history(queue);
}

static void apply(void *module, const struct record *record)
{
    struct archive *archive = module;
    if (bytes_equal(record->topic, BYTES(ARCHIVE_TOPIC))) {
        apply_manifest(archive, record);
        return;
    }
    if (archive->shared && record->offset % commitlog_segment_bytes(archive->store->log) == 0)
        archive_look_soon(archive);
    archive->others_until = record->offset + record->size;
    if (bytes_equal(record->topic, BYTES(TOPIC_DROP_TOPIC)))
        drop_topic(archive, record);
}

bool archive_record_stretch_end(const struct record *record, uint64_t *log_end)
{
    struct manifest manifest;
    struct error err;
    if (!bytes_equal(record->topic, BYTES(ARCHIVE_TOPIC)) || record_is_forged(record) ||
        !manifest_decode(record->body, &manifest, &err))
        return false;
    buffer_free(&manifest.runs);
    *log_end = manifest.stretch.id.log_end;
    return manifest.kind == MANIFEST_ADDS;
}

bool manifest_append(struct archive *archive, const struct manifest *manifest, struct error *err)
{
    struct buffer body = {0};
    manifest_encode(manifest, &body);
    struct record record = {
        .topic = BYTES(ARCHIVE_TOPIC), .born_ms = wall_ms(), .body = buffer_bytes(&body)};
    bool ok = store_append(archive->store, &record, 1, err) == APPEND_OK;
    buffer_free(&body);
    if (ok)
        archive->appended_until = archive->store->ends.appended;
    return ok;
}

void archive_forget_state(struct archive *archive)
{
    catalog_reset(archive, 0);
    while (!STAILQ_EMPTY(&archive->recent))
        forget_oldest_manifest(archive);
    archive->origin = NO_ORIGIN;
    archive->end = archive->shared_from = archive->cut_off_end = 0;
    archive->end_ms = -1;
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct archive *archive = module;
    uint64_t applied = archive->store->ends.applied;
    archive_forget_state(archive);
    histories_end_all(archive);
    archive_reader_forget(archive->reader);
    archive->generation++;
    archive->verified_attempt = 0;
    archive->added_until = MIN_OF(archive->added_until, applied);
    archive->removed_until = MIN_OF(archive->removed_until, applied);
    archive->others_until = applied;
    archive->appended_until = archive->wanted_end = 0;
    archive->durable_end = archive->awaited_end = archive->awaited_until = 0;
    archive->sweep_is_due |= saved.data != NULL;
    return !saved.data || archive_load(archive, saved, err);
}

const struct store_part archive_part = {
    .name = "archive", .apply = apply, .snapshot = archive_snapshot, .load = load};
