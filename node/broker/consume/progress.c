#include "node/broker/consume/progress.h"

#include "common/cgroup.h"
#include "common/memory.h"
#include "ha/freshness.h"

struct progress {
    const struct journal *journal;
    const struct node_settings *settings;
    const struct metadata *metadata;
    const struct clients *clients;
    struct reuses *reuses;
    struct known_readers *readers;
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
        loop_defer(progress->journal->loop, &progress->watchers[i]);
}

static const struct replicated_map_kind resets_kind = {
    .name = "resets",
    .parsed_bytes = sizeof(struct committed),
    .parse = parse_committed,
    .changed = resets_changed,
};

bool progress_check_room(const struct progress *progress, struct position position,
                         struct refusal *refusal)
{
    const struct metadata *metadata = progress->metadata;
    int64_t limit = progress->settings->max_offsets;
    position.queue_id = MAX_OF(position.queue_id, 0); /* A pop from all queues has -1. */
    return (int64_t)replicated_map_count(offsets_replicated_map(metadata->offsets)) < limit ||
           offsets_get(metadata->offsets, position) != NO_OFFSET ||
           refuse(refusal, REASON_LIMIT_REACHED,
                  "this group of nodes has its limit of %lld consumer offsets; delete consumer "
                  "groups or raise maxConsumerOffsets",
                  (long long)limit);
}

bool progress_awaits_reset(const struct progress *progress, struct position position)
{
    struct position_key room;
    return replicated_map_count(progress->resets) > 0 &&
           replicated_map_latest(progress->resets, position_key(position, &room));
}

void progress_commit(struct progress *progress, struct position position, int64_t offset)
{
    if (!progress_awaits_reset(progress, position))
        offsets_commit(progress->metadata->offsets, position, offset);
}

/* The next pull commits again, so one that cannot be checked now is left out. */
void progress_commit_if_safe(struct progress *progress, const struct caller *caller,
                             struct position position, int64_t offset)
{
    struct offset_commit commit = {position, offset};
    struct read_miss miss;
    uint64_t safe = 0;
    if (rewinds_check_commit(progress->rewinds, caller, &commit, true, &safe, &miss) == OFFSET_GOOD)
        progress_commit(progress, position, offset);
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
    return replicated_map_flush(reuses_replicated_map(progress->reuses), refusal) &&
           replicated_map_flush(known_readers_replicated_map(progress->readers), refusal) &&
           replicated_map_flush(progress->resets, refusal) &&
           replicated_map_flush(offsets_replicated_map(progress->metadata->offsets), refusal);
}

int64_t progress_take_reset(struct progress *progress, struct position position)
{
    if (replicated_map_count(progress->resets) == 0 || !journal_is_master(progress->journal))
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

static bool is_doomed(struct bytes key, void *walk)
{
    return position_walk_wants(walk, key);
}

static void remove_key(void *map, struct bytes key)
{
    replicated_map_remove(map, key);
}

/* The offsets go last, as an acknowledgement would commit one again from a POP cursor. */
bool progress_forget(struct progress *progress, struct progress_sweep *sweep, size_t *budget)
{
    struct replicated_map *maps[COUNT_OF(progress->others) + 3];
    size_t count = progress->other_count;
    memcpy(maps, progress->others, sizeof progress->others);
    struct position_walk *walk = &sweep->walk;
    /* A deleted topic's readers may still hold its offsets. */
    if (walk->group.data)
        maps[count++] = known_readers_replicated_map(progress->readers);
    maps[count++] = progress->resets;
    maps[count++] = offsets_replicated_map(progress->metadata->offsets);
    for (; sweep->maps_done < count; sweep->maps_done++) {
        struct replicated_map *map = maps[sweep->maps_done];
        if (walk->next.size == 0)
            replicated_map_remove_pending(map, is_doomed, walk);
        if (!position_walk_on(walk, replicated_map_view(map), false, budget, remove_key, map))
            return false;
    }
    if (!walk->group.data)
        reuses_note_deletion(progress->reuses, walk->topic);
    return true;
}

void progress_add_replicated_map(struct progress *progress, struct replicated_map *map)
{
    INVARIANT(progress->other_count < COUNT_OF(progress->others));
    progress->others[progress->other_count++] = map;
}

static bool check_commit(const struct progress *progress, struct position position,
                         struct refusal *refusal)
{
    const struct metadata *metadata = progress->metadata;
    if (!deletions_check_open(metadata->deletions, position, refusal) ||
        !groups_need(metadata->groups, position.group, refusal) ||
        !topics_need(metadata->topics, position.topic, refusal) ||
        !progress_check_room(progress, position, refusal))
        return false;
    return (position.queue_id >= 0 && position.queue_id < TOPIC_MAX_QUEUES) ||
           refuse(refusal, REASON_BAD_ARGUMENT, "queueId %d is illegal", position.queue_id);
}

struct cold_commit {
    struct progress *progress;
    struct caller caller;
    struct offset_commit commit;
    done_callback done;
    void *arg;
};

/* A query may overtake a commit that waits for the disk, and must not hear that there is none. */
static void start_at_oldest(struct progress *progress, struct position position)
{
    if (offsets_get(progress->metadata->offsets, position) == NO_OFFSET)
        progress_commit(progress, position,
                        (int64_t)queue_min_offset(queue_at(progress->journal, position)));
}

static void resume_commit(void *arg)
{
    struct cold_commit cold = *(struct cold_commit *)arg;
    free(arg);
    struct refusal refusal;
    if (journal_is_master(cold.progress->journal) ||
        refuse(&refusal, REASON_NOT_MASTER, "this node is no longer the master"))
        progress_serve_commit(cold.progress, &cold.caller, &cold.commit, cold.done, cold.arg);
    else
        cold.done(cold.arg, &refusal);
}

void progress_serve_commit(struct progress *progress, const struct caller *caller,
                           const struct offset_commit *commit, done_callback done, void *arg)
{
    struct refusal refusal;
    if (!check_commit(progress, commit->position, &refusal)) {
        done(arg, &refusal);
        return;
    }
    bool is_push = !clients_pull_by_themselves(progress->clients, commit->position.group);
    struct read_miss miss;
    uint64_t safe = 0;
    enum offset_verdict verdict =
        rewinds_check_commit(progress->rewinds, caller, commit, is_push, &safe, &miss);
    if (verdict == OFFSET_COLD) {
        start_at_oldest(progress, commit->position);
        struct cold_commit *cold = NEW(struct cold_commit);
        *cold = (struct cold_commit){progress, *caller, *commit, done, arg};
        store_load(progress->journal->store, &miss, resume_commit, cold);
        return;
    }
    if (verdict == OFFSET_STALE) {
        /* It has come at least this far. A group with no offset might start at the queue's end. */
        if ((int64_t)safe > offsets_get(progress->metadata->offsets, commit->position))
            progress_commit(progress, commit->position, (int64_t)safe);
        refuse(&refusal, REASON_STALE_OFFSET,
               "offset %lld may date from before this queue's offsets were used again; pull from "
               "the master before committing it",
               (long long)commit->offset);
        done(arg, &refusal);
        return;
    }
    progress_commit(progress, commit->position, commit->offset);
    if (commit->is_one_way) {
        done(arg, NULL);
        return;
    }
    bool ok = replicated_map_flush(offsets_replicated_map(progress->metadata->offsets), &refusal);
    journal_finish(progress->journal, ok, &refusal, done, arg);
}

/* A new group starts a young queue at 0, whatever its consumeFromWhere, so that it misses nothing
 * on a topic or queue that was just added. Young, as in Apache: it would fit 40% of memory. */
static enum read_status queue_is_young(struct store *store, struct queue *queue, bool *young,
                                       struct read_miss *miss)
{
    *young = queue_min_offset(queue) == 0 && !queue_is_archived(store, queue, 0);
    if (!*young || queue_max_offset(queue) == 0)
        return READ_OK;
    struct queue_entry first;
    size_t count = 0;
    enum read_status status = store_read_entries(store, queue, 0, &first, 1, &count, miss);
    uint64_t memory = process_limits().memory_bytes;
    if (status == READ_OK && count)
        *young = store_ends(store).applied - first.offset <= memory / 5 * 2;
    return status;
}

/* A running consumer's offset may just have gone, with its topic or with lost records. */
bool progress_find_start(const struct progress *progress, struct position position, int64_t *start,
                         struct read_miss *miss)
{
    struct store *store = progress->journal->store;
    struct queue *queue = queue_at(progress->journal, position);
    bool young = false;
    if (queue_is_young(store, queue, &young, miss) == READ_COLD)
        return false;
    struct doubt doubt = doubt_about(progress->reuses, position.topic);
    uint64_t first = 0;
    if (!young && doubt.may_linger &&
        !reuse_find_first(store, queue, doubt.recent_from, queue_min_offset(queue),
                          queue_max_offset(queue), &first, miss))
        return false;
    *start = young || doubt.may_linger ? (int64_t)first : NO_OFFSET;
    return true;
}

struct cold_query {
    struct progress *progress;
    struct position position;
    offset_callback done;
    void *arg;
};

static void resume_query(void *arg)
{
    struct cold_query cold = *(struct cold_query *)arg;
    free(arg);
    progress_serve_query(cold.progress, cold.position, true, cold.done, cold.arg);
}

void progress_serve_query(struct progress *progress, struct position position, bool or_start,
                          offset_callback done, void *arg)
{
    struct refusal refusal;
    if (replica_is_stale(progress->journal->replica)) {
        refuse(&refusal, REASON_NOT_MASTER,
               "this node is behind its group, and its offsets may mean other messages by now");
        done(arg, NO_OFFSET, &refusal);
        return;
    }
    int64_t offset = offsets_get(progress->metadata->offsets, position);
    struct read_miss miss;
    if (offset == NO_OFFSET && or_start &&
        !progress_find_start(progress, position, &offset, &miss)) {
        struct cold_query *cold = NEW(struct cold_query);
        *cold = (struct cold_query){progress, position, done, arg};
        store_load(progress->journal->store, &miss, resume_query, cold);
        return;
    }
    if (offset != NO_OFFSET) {
        done(arg, offset, NULL);
        return;
    }
    if (journal_is_master(progress->journal)) {
        if (queue_at(progress->journal, position))
            rewinds_note_new_group(progress->rewinds, position);
        refuse(&refusal, REASON_NO_OFFSET, "group %.*s has no offset for this queue",
               BYTES_ARG(position.group));
    } else {
        refuse(&refusal, REASON_NOT_MASTER,
               "only the master can tell that group %.*s has no offset for this queue",
               BYTES_ARG(position.group));
    }
    done(arg, NO_OFFSET, &refusal);
}

struct progress *progress_new(const struct journal *journal, const struct node_settings *settings,
                              const struct metadata *metadata, const struct clients *clients)
{
    struct progress *progress = NEW(struct progress);
    *progress = (struct progress){journal, settings, metadata, clients};
    progress->reuses = reuses_new(journal, metadata->topics);
    progress->readers = known_readers_new(journal, progress->reuses, clients);
    progress->rewinds = rewinds_new(&(struct rewind_sources){journal, metadata->offsets, clients,
                                                             progress->reuses, progress->readers});
    progress->resets = replicated_map_new(journal, &resets_kind, progress);
    return progress;
}

void progress_free(struct progress *progress)
{
    for (size_t i = 0; i < progress->watcher_count; i++)
        loop_cancel(progress->journal->loop, &progress->watchers[i]);
    replicated_map_free(progress->resets);
    rewinds_free(progress->rewinds);
    known_readers_free(progress->readers);
    reuses_free(progress->reuses);
    free(progress);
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
