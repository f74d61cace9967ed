#include "node/broker/consume/progress.h"

#include "common/cgroup.h"
#include "common/memory.h"
#include "node/requests.h"

struct progress {
    const struct metadata *metadata;
    const struct clients *clients;
    struct reuses *reuses;
    struct rewinds *rewinds;
    struct replicated_map *resets;
    struct replicated_map *others[4];
    size_t other_count;
    struct task watchers[2];
    size_t watcher_count;
};

static void resets_changed(void *module, struct bytes key)
{
    struct progress *progress = module;
    if (key.size == 0 || !replicated_map_get(progress->resets, key))
        return;
    for (size_t i = 0; i < progress->watcher_count; i++)
        loop_defer(progress->metadata->journal->loop, &progress->watchers[i]);
}

static const struct replicated_map_kind resets_kind = {
    .name = "resets",
    .parsed_bytes = sizeof(struct committed),
    .parse = parse_committed,
    .changed = resets_changed,
};

bool need_room_for_offset(const struct metadata *metadata, struct position position,
                          struct refusal *refusal)
{
    int64_t limit = metadata->settings->max_offsets;
    position.queue_id = MAX_OF(position.queue_id, 0); /* A pop from all queues has -1. */
    return (int64_t)replicated_map_count(offsets_replicated_map(metadata->offsets)) < limit ||
           offsets_get(metadata->offsets, position) != NO_OFFSET ||
           refuse(refusal, RES_SYSTEM_ERROR,
                  "this group of nodes has its limit of %lld consumer offsets; delete consumer "
                  "groups or raise maxConsumerOffsets",
                  (long long)limit);
}

void progress_commit(struct progress *progress, struct position position, int64_t offset)
{
    struct position_key room;
    if (replicated_map_count(progress->resets) == 0 ||
        !replicated_map_latest(progress->resets, position_key(position, &room)))
        offsets_commit(progress->metadata->offsets, position, offset);
}

void progress_reset(struct progress *progress, struct position position, int64_t offset)
{
    offsets_commit(progress->metadata->offsets, position, offset);
    stage_committed(progress->resets, position, offset);
}

bool progress_flush(struct progress *progress, struct refusal *refusal)
{
    for (size_t i = 0; i < progress->other_count; i++)
        if (!replicated_map_flush(progress->others[i], refusal))
            return false;
    return reuses_flush(progress->reuses, refusal) &&
           replicated_map_flush(progress->resets, refusal) &&
           replicated_map_flush(offsets_replicated_map(progress->metadata->offsets), refusal);
}

int64_t progress_take_reset(struct progress *progress, struct position position)
{
    if (replicated_map_count(progress->resets) == 0 ||
        !journal_is_master(progress->metadata->journal))
        return NO_OFFSET;
    struct position_key room;
    struct bytes key = position_key(position, &room);
    const struct committed *reset = replicated_map_get(progress->resets, key);
    const struct committed *latest = replicated_map_latest(progress->resets, key);
    if (!reset || latest != reset)
        return NO_OFFSET;
    int64_t offset = reset->offset;
    struct refusal refusal;
    replicated_map_remove(progress->resets, key);
    return replicated_map_flush(progress->resets, &refusal) ? offset : NO_OFFSET;
}

void progress_forget(struct progress *progress, struct bytes topic, struct bytes group)
{
    if (!group.data)
        reuses_note_deletion(progress->reuses, topic);
    forget_positions(offsets_replicated_map(progress->metadata->offsets), topic, group);
    forget_positions(progress->resets, topic, group);
    for (size_t i = 0; i < progress->other_count; i++)
        forget_positions(progress->others[i], topic, group);
}

void progress_add_replicated_map(struct progress *progress, struct replicated_map *map)
{
    INVARIANT(progress->other_count < COUNT_OF(progress->others));
    progress->others[progress->other_count++] = map;
}

static bool check_commit(const struct metadata *metadata, struct position position,
                         struct refusal *refusal)
{
    if (!groups_need(metadata->groups, position.group, refusal) ||
        !topics_need(metadata->topics, position.topic, refusal) ||
        !need_room_for_offset(metadata, position, refusal))
        return false;
    return (position.queue_id >= 0 && position.queue_id < TOPIC_MAX_QUEUES) ||
           refuse(refusal, RES_INVALID_PARAMETER, "queueId %d is illegal", position.queue_id);
}

/* False after it has taken the request. */
static bool need_fresh_offset(struct progress *progress, struct request *request,
                              struct position position, int64_t offset)
{
    bool is_push = !clients_pull_by_themselves(progress->clients, position.group);
    enum offset_verdict verdict =
        rewinds_check_commit(progress->rewinds, request, position, (uint64_t)offset, is_push);
    if (verdict == OFFSET_COLD)
        retry_when_warm(progress->metadata->journal->store, request);
    else if (verdict == OFFSET_STALE)
        reply_error(request, RES_SYSTEM_ERROR,
                    "offset %lld may date from before this queue's offsets were used again; pull "
                    "from the master before committing it",
                    (long long)offset);
    return verdict == OFFSET_GOOD;
}

static void handle_commit(void *module, struct request *request)
{
    struct progress *progress = module;
    struct field_reader reader = {&request->frame};
    struct position position = need_position(&reader);
    int64_t offset = need_int(&reader, "commitOffset", 0, INT64_MAX);
    struct refusal refusal;
    if (reply_if_bad_fields(request, &reader))
        return;
    if (!check_commit(progress->metadata, position, &refusal)) {
        reply_refusal(request, &refusal);
        return;
    }
    if (!need_fresh_offset(progress, request, position, offset))
        return;
    progress_commit(progress, position, offset);
    if (request->to.oneway)
        reply_ok(request);
    else
        replicated_map_commit(offsets_replicated_map(progress->metadata->offsets), request);
}

/* A new group starts a young queue at 0, whatever its consumeFromWhere, so that it misses nothing
 * on a topic or queue that was just added. Young, as in Apache: it would fit 40% of memory. */
enum read_status queue_is_young(struct store *store, struct queue *queue, bool *young)
{
    *young = queue_min_offset(queue) == 0;
    if (!*young || queue_max_offset(queue) == 0)
        return READ_OK;
    struct queue_entry first;
    struct error err;
    size_t count = 0;
    enum read_status status = store_read_entries(store, queue, 0, &first, 1, &count, &err);
    uint64_t memory = process_limits().memory_bytes;
    if (status == READ_OK && count)
        *young = store_ends(store).applied - first.offset <= memory / 5 * 2;
    return status;
}

static void handle_query(void *module, struct request *request)
{
    const struct metadata *metadata = ((struct progress *)module)->metadata;
    struct store *store = metadata->journal->store;
    struct field_reader reader = {&request->frame};
    struct position position = need_position(&reader);
    if (reply_if_bad_fields(request, &reader))
        return;

    int64_t offset = offsets_get(metadata->offsets, position);
    bool young = false;
    if (offset == NO_OFFSET && frame_bool(&request->frame, "setZeroIfNotFound", true) &&
        queue_is_young(store, store_find_queue(store, position.topic, position.queue_id), &young) ==
            READ_COLD)
        retry_when_warm(store, request);
    else if (offset != NO_OFFSET || young)
        reply_number(request, "offset", MAX_OF(offset, 0));
    else if (journal_is_master(metadata->journal))
        reply_error(request, RES_QUERY_NOT_FOUND, "group %.*s has no offset for this queue",
                    BYTES_ARG(position.group));
    else
        reply_error(request, RES_SERVICE_NOT_AVAILABLE,
                    "only the master can tell that group %.*s has no offset for this queue",
                    BYTES_ARG(position.group));
}

static const struct request_type requests[] = {
    {REQ_UPDATE_CONSUMER_OFFSET, "commit offset", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_commit},
    {REQ_QUERY_CONSUMER_OFFSET, "query offset", NEEDS_SUB, REQUEST_MASTER_FIRST, handle_query},
    {0},
};

struct progress *progress_new(const struct metadata *metadata, struct server *server)
{
    struct progress *progress = NEW(struct progress);
    progress->metadata = metadata;
    progress->reuses = reuses_new(metadata);
    progress->rewinds = rewinds_new(metadata, progress->reuses, server);
    progress->resets = replicated_map_new(metadata->journal, &resets_kind, progress);
    server_add_handlers(server, requests, progress);
    return progress;
}

void progress_free(struct progress *progress)
{
    for (size_t i = 0; i < progress->watcher_count; i++)
        loop_cancel(progress->metadata->journal->loop, &progress->watchers[i]);
    replicated_map_free(progress->resets);
    rewinds_free(progress->rewinds);
    reuses_free(progress->reuses);
    free(progress);
}

void progress_set_clients(struct progress *progress, const struct clients *clients)
{
    progress->clients = clients;
}

struct rewinds *progress_rewinds(const struct progress *progress)
{
    return progress->rewinds;
}

void progress_watch_resets(struct progress *progress, callback applied, void *arg)
{
    INVARIANT(progress->watcher_count < COUNT_OF(progress->watchers));
    progress->watchers[progress->watcher_count++] = (struct task){.run = applied, .arg = arg};
}
