#include "node/broker/consume/locks.h"

#include "common/clock.h"
#include "common/memory.h"
#include "node/broker/consume/client_registry.h"
#include "node/broker/consume/lock_index.h"

#define SWEEP_MS 10000
#define SWEEP_PAUSE_MS 20
#define SWEPT_A_STEP 2048

struct lock {
    struct bytes holder;
    int64_t seen_ms;
};

struct locks {
    const struct journal *journal;
    const struct node_settings *settings;
    struct offsets *offsets;
    struct replicated_map *map;
    struct lock_index index;
    struct timer *sweep_timer;
    struct position_walk sweep;
    int64_t leading_since_ms;
};

struct grant {
    lock_callback done;
    void *arg;
    bool granted[];
};

/* A lease runs from when this node saw the record, which is never before it was granted. */
static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    *(struct lock *)parsed = (struct lock){value, steady_ms()};
}

static void *index_of(void *module)
{
    return &((struct locks *)module)->index;
}

static void index_lock(void *index, struct bytes key, const void *lock)
{
    if (lock)
        lock_index_put(index, key, steady_ms());
    else
        lock_index_remove(index, key);
}

static void clear_index(void *index)
{
    lock_index_clear(index);
}

static const struct map_index_kind index_kind = {sizeof(struct lock_index), index_of, index_lock,
                                                 clear_index};

static const struct replicated_map_kind locks_kind = {
    .name = "locks",
    .parsed_bytes = sizeof(struct lock),
    .parse = parse,
    .index = &index_kind,
};

static bool is_held(const struct locks *locks, const struct lock *lock)
{
    return lock && steady_ms() - MAX_OF(lock->seen_ms, locks->leading_since_ms) <
                       locks->settings->lock_lease_ms;
}

bool locks_any_held(const struct locks *locks, struct bytes group)
{
    struct lock newest = {0};
    return lock_index_newest(&locks->index, group, &newest.seen_ms) && is_held(locks, &newest);
}

struct replicated_map *locks_replicated_map(const struct locks *locks)
{
    return locks->map;
}

static bool try_lock(struct locks *locks, struct position position, struct bytes client)
{
    struct position_key room;
    struct bytes key = position_key(position, &room);
    const struct lock *lock = replicated_map_latest(locks->map, key);
    if (is_held(locks, lock) && !bytes_equal(lock->holder, client))
        return false;
    if (!lock && replicated_map_count(locks->map) >= LOCKS_MAX)
        return false;
    replicated_map_put(locks->map, key, client);
    return true;
}

static void unlock(struct locks *locks, struct position position, struct bytes client)
{
    struct position_key room;
    struct bytes key = position_key(position, &room);
    const struct lock *lock = replicated_map_latest(locks->map, key);
    if (lock && bytes_equal(lock->holder, client))
        replicated_map_remove(locks->map, key);
}

/* Locks and fills in granted, or without it unlocks. */
static bool change_locks(struct locks *locks, const struct lock_request *request, bool *granted,
                         struct refusal *refusal)
{
    struct bytes group = request->group;
    struct bytes client = request->client_id;
    if (!check_group_name(group, refusal) || !journal_admits(locks->journal, refusal))
        return false;
    if (client.size == 0 || client.size > CLIENT_ID_MAX_BYTES)
        return refuse(refusal, REASON_BAD_ARGUMENT, "clientId must have 1 to %d bytes",
                      CLIENT_ID_MAX_BYTES);
    for (size_t i = 0; i < request->count; i++) {
        struct position position = {request->queues[i].topic, group, request->queues[i].queue_id};
        if (!check_topic_name(position.topic, refusal))
            continue;
        if (granted)
            granted[i] = try_lock(locks, position, client);
        else
            unlock(locks, position, client);
    }
    /* The last holder's offsets go first, so that the next one never starts before them. */
    (void)replicated_map_flush(offsets_replicated_map(locks->offsets), refusal);
    return replicated_map_flush(locks->map, refusal);
}

static void answer(void *arg, const struct refusal *refusal)
{
    struct grant *grant = arg;
    grant->done(grant->arg, refusal ? NULL : grant->granted, refusal);
    free(grant);
}

void locks_take(struct locks *locks, const struct lock_request *request, lock_callback done,
                void *arg)
{
    struct grant *grant = allocate_zeroed(1, sizeof *grant + request->count * sizeof(bool));
    grant->done = done;
    grant->arg = arg;
    struct refusal refusal;
    bool ok = change_locks(locks, request, grant->granted, &refusal);
    journal_finish(locks->journal, ok, &refusal, answer, grant);
}

bool locks_release(struct locks *locks, const struct lock_request *request, struct refusal *refusal)
{
    return change_locks(locks, request, NULL, refusal);
}

static void drop_if_expired(void *arg, struct bytes key)
{
    struct locks *locks = arg;
    const struct lock *latest = replicated_map_latest(locks->map, key);
    if (latest && !is_held(locks, latest))
        replicated_map_remove(locks->map, key);
}

static void drop_expired(void *arg)
{
    struct locks *locks = arg;
    struct refusal refusal;
    size_t budget = SWEPT_A_STEP;
    timer_once(locks->sweep_timer, SWEEP_MS);
    if (!journal_admits(locks->journal, &refusal))
        return;
    if (!position_walk_on(&locks->sweep, replicated_map_view(locks->map), false, &budget,
                          drop_if_expired, locks))
        timer_once(locks->sweep_timer, SWEEP_PAUSE_MS);
    (void)replicated_map_flush(locks->map, &refusal);
}

/* A holder could renew nothing while the group had no master. */
static void lead(void *arg)
{
    struct locks *locks = arg;
    locks->leading_since_ms = steady_ms();
}

static const struct leader_calls leader_calls = {.lead = lead};

struct locks *locks_new(const struct journal *journal, const struct node_settings *settings,
                        struct offsets *offsets)
{
    struct locks *locks = NEW(struct locks);
    *locks = (struct locks){journal, settings, offsets};
    locks->map = replicated_map_new(journal, &locks_kind, locks);
    locks->sweep_timer = timer_new(journal->loop, drop_expired, locks);
    timer_once(locks->sweep_timer, SWEEP_MS);
    leader_watch_add(journal->leader_watch, &leader_calls, locks);
    return locks;
}

void locks_free(struct locks *locks)
{
    timer_free(locks->sweep_timer);
    buffer_free(&locks->sweep.next);
    replicated_map_free(locks->map);
    lock_index_clear(&locks->index);
    free(locks);
}
