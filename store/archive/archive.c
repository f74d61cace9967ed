/* The archive's life, its one worker for chores, and the small questions that it answers. */
#include "store/archive/state.h"

#include <errno.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/archive/folder.h"
#include "store/archive/lifecycle.h"
#include "store/archive/reader.h"
#include "store/checkpoint/checkpointer.h"

#define TICK_MS 1000
#define WAITING_TICK_MS 10
#define FIRST_RETRY_MS 50
#define LAST_RETRY_MS 10000
/* No later read may come to show that the trouble is over. */
#define READ_FAILURE_SHOWN_MS 60000

bool archive_leads(const struct archive *archive)
{
    const struct store *store = archive->store;
    struct group_view group = {.role = RETENTION_DECIDES};
    if (store->view_group)
        store->view_group(store->view_group_arg, &group);
    return group.role == RETENTION_DECIDES;
}

bool archive_may_append(const struct archive *archive)
{
    const struct store *store = archive->store;
    return store->phase == STORE_SERVING && !store->rewind && store_format(store) >= 2 &&
           store->ends.applied >= archive->appended_until && archive_leads(archive);
}

void archive_look_within(struct archive *archive, int64_t delay_ms)
{
    int64_t at_ms = steady_ms() + delay_ms;
    if (!archive->timer || at_ms >= archive->tick_ms)
        return;
    archive->tick_ms = at_ms;
    timer_once(archive->timer, delay_ms);
}

void archive_look_soon(struct archive *archive)
{
    archive_look_within(archive, 0);
}

void archive_wake_retention(struct archive *archive)
{
    if (archive->wake_retention)
        archive->wake_retention(archive->store);
}

void archive_run_chore(struct archive *archive, callback work, callback done, void *job)
{
    archive->is_busy = true;
    archive_run_aside(archive, work, done, job);
}

void archive_run_aside(struct archive *archive, callback work, callback done, void *job)
{
    if (!archive->worker)
        archive->worker = workers_new(archive->store->loop, "archiver", 1);
    workers_run(archive->worker, work, done, job);
}

void archive_chore_done(struct archive *archive)
{
    archive->is_busy = false;
    archive_look_soon(archive);
}

void archive_note_write(struct archive *archive, const struct error *err)
{
    struct archive_status *status = &archive->status;
    if (!err) {
        if (status->write_failure.text[0])
            log_info("archiving goes on");
        status->write_failure = (struct error){0};
        archive->retry_ms = archive->retry_wait_ms = 0;
        return;
    }
    if (archive->is_cancelled)
        return;
    if (!status->write_failure.text[0] || status->write_failure.system_code != err->system_code)
        log_error("cannot archive, so the log keeps its segments: %s", err->text);
    status->write_failure = *err;
    status->write_failures++;
    archive->retry_wait_ms =
        MIN_OF(MAX_OF(2 * archive->retry_wait_ms, FIRST_RETRY_MS), LAST_RETRY_MS);
    archive->retry_ms = steady_ms() + archive->retry_wait_ms;
}

/* The mark moves only once it is reached, so that a stream of manifests cannot keep it ahead. */
static bool note_checkpoints(struct archive *archive)
{
    uint64_t before = archive->durable_end;
    while (archive->durable_end < archive->end &&
           checkpointer_durable_end(archive->store) >= archive->awaited_until) {
        archive->durable_end = archive->awaited_end;
        archive->awaited_end = archive->end;
        archive->awaited_until = archive->added_until;
    }
    return archive->durable_end != before;
}

/* The chores take turns, so that a busy one starves no other. */
static void tick(void *arg)
{
    static bool (*const chores[])(struct archive *) = {sweep_start, copier_start, archiver_start,
                                                       expiry_start, recheck_start};
    struct archive *archive = arg;
    struct store *store = archive->store;
    int64_t now_ms = steady_ms();
    archive->tick_ms = INT64_MAX;
    archive_look_within(archive, archive->retention_waits ? WAITING_TICK_MS : TICK_MS);
    if (archive->shared)
        archive_look_within(archive, archive->interval_ms / 2);
    if (archive->retry_ms > now_ms)
        archive_look_within(archive, archive->retry_ms - now_ms);
    if (archive->sweep_rests_ms > now_ms)
        archive_look_within(archive, archive->sweep_rests_ms - now_ms);
    if (store->phase != STORE_SERVING || store->rewind || store->failed)
        return;
    recent_manifests_prune(archive);
    if (now_ms - archive->read_failed_ms > READ_FAILURE_SHOWN_MS)
        archive->status.read_failure.text[0] = '\0';
    if (archive->retention_waits &&
        (note_checkpoints(archive) || archive->durable_end >= archive->end)) {
        archive->retention_waits = false;
        archive_wake_retention(archive);
    }
    for (size_t i = 0; i < COUNT_OF(chores) && !archive->is_busy; i++)
        (void)chores[archive->next_chore++ % COUNT_OF(chores)](archive);
}

bool archive_lets_delete(struct store *store, uint64_t end)
{
    struct archive *archive = store->archive;
    const struct recent_manifest *recent;
    recent_manifests_prune(archive);
    STAILQ_FOREACH (recent, &archive->recent, link)
        if (recent->stretch.log_first < end && !recent->is_copied)
            return false;
    (void)note_checkpoints(archive);
    if (archive->durable_end >= MIN_OF(end, archive->end))
        return true;
    store_checkpoint_soon(store);
    archive->retention_waits = true;
    archive_look_soon(archive);
    return false;
}

bool archive_needs_room(const struct store *store)
{
    const struct archive *archive = store->archive;
    return archive->status.write_failure.system_code == ENOSPC || archive->retention_waits ||
           (archive->sweep_is_due && checkpointer_durable_end(store) < archive->removed_until);
}

bool archive_has_everything(const struct store *store, uint64_t end)
{
    const struct archive *archive = store->archive;
    return archive->shared && archive->shared_from <= store->ends.first && archive->end >= end;
}

void archive_new(struct store *store)
{
    struct archive *archive = NEW(struct archive);
    store->archive = archive;
    archive->store = store;
    STAILQ_INIT(&archive->recent);
    archive->folder = archive_folder_of_store(store_root(store));
    archive_forget_state(archive);
    archive->reader = archive_reader_new(archive);
    store_add_part(store, &archive_part, archive);
}

void archive_share(struct store *store, struct archive_backend *backend, int64_t interval_ms)
{
    INVARIANT(store->phase == STORE_OPENED && !store->archive->shared);
    store->archive->shared = store->archive->catalog->shared = backend;
    store->archive->interval_ms = interval_ms;
}

void archive_start(struct store *store, struct reclaimer *reclaimer,
                   void (*wake)(struct store *store))
{
    struct archive *archive = store->archive;
    archive->reclaimer = reclaimer;
    archive->wake_retention = wake;
    archive->timer = timer_new(store->loop, tick, archive);
    archive->sweep_is_due = file_exists(archive->folder->location);
    archive->tick_ms = INT64_MAX;
    archive_look_within(archive, archive->sweep_is_due || archive->shared ? 0 : TICK_MS);
    if (archive->sweep_is_due)
        sweep_old_fetches(archive);
}

void archive_stop(struct store *store)
{
    struct archive *archive = store->archive;
    archive->is_cancelled = true;
    if (archive->shared && archive->shared->calls->cancel)
        archive->shared->calls->cancel(archive->shared);
    archive_reader_stop(archive->reader);
    workers_free(archive->worker);
    archive->worker = NULL;
}

void archive_free(struct store *store)
{
    struct archive *archive = store->archive;
    archive_stop(store); /* The last callbacks of others may have asked for more. */
    archiver_drop_written(archive);
    archive_reader_free(archive->reader);
    archive_forget_state(archive);
    catalog_free(archive);
    if (archive->timer)
        timer_free(archive->timer);
    archive->folder->calls->free(archive->folder);
    if (archive->shared)
        archive->shared->calls->free(archive->shared);
    free(archive);
}

struct archive_backend *archive_backend_of(const struct store *store, bool shared)
{
    return shared ? store->archive->shared : store->archive->folder;
}

struct archive_status archive_status(const struct store *store)
{
    const struct archive *archive = store->archive;
    struct archive_status status = archive->status;
    status.origin = archive->origin;
    status.shared_from = archive->shared_from;
    status.end = archive->end;
    status.end_ms = archive->end_ms;
    status.objects = archive->catalog->count;
    status.stored_bytes = archive->stored_bytes;
    status.objects_unreadable = archive->unreadable_count;
    status.is_shared = archive->shared != NULL;
    return status;
}

struct archive_usage archive_queue_usage(const struct queue *queue)
{
    const struct queue_history *history = queue ? queue->history : NULL;
    if (!history_has_messages(history))
        return (struct archive_usage){.oldest_ms = -1};
    uint64_t first = MAX_OF(history->min, queue_min_offset(queue));
    uint64_t end = MIN_OF(history->end, queue->extent.min);
    if (first >= end)
        return (struct archive_usage){.oldest_ms = -1};
    return (struct archive_usage){end - first, history_bytes(history, first, end),
                                  history->oldest_ms};
}

struct archive_usage archive_topic_usage(struct store *store, struct bytes topic)
{
    struct archive_usage sum = {.oldest_ms = -1};
    const struct stored_topic *found = table_get(&store->queues->topics, topic);
    const struct queue *queue;
    if (!found)
        return sum;
    SLIST_FOREACH (queue, &found->queues, topic_link) {
        struct archive_usage usage = archive_queue_usage(queue);
        if (usage.messages > 0 && (sum.messages == 0 || usage.oldest_ms < sum.oldest_ms))
            sum.oldest_ms = usage.oldest_ms;
        sum.messages += usage.messages;
        sum.record_bytes += usage.record_bytes;
    }
    return sum;
}

uint64_t archive_first_offset(const struct store *store, struct bytes prefix)
{
    const struct archive *archive = store->archive;
    int64_t oldest_ms = INT64_MAX;
    const struct queue *queue;
    TABLE_FOREACH (at, &store->queues->topics) {
        if (!bytes_start_with(at.key, prefix))
            continue;
        SLIST_FOREACH (queue, &((const struct stored_topic *)at.value)->queues, topic_link)
            if (history_has_messages(queue->history))
                oldest_ms = MIN_OF(oldest_ms, queue->history->oldest_ms);
    }
    for (size_t i = 0; i < archive->catalog->count; i++)
        if (archive->catalog->objects[i].summary.newest_ms >= oldest_ms)
            return archive->catalog->objects[i].summary.id.log_first;
    return UINT64_MAX;
}
