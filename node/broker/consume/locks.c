#include "node/broker/consume/locks.h"

#include "common/clock.h"
#include "common/memory.h"
#include "node/broker/consume/client_registry.h"
#include "node/broker/consume/lock_index.h"
#include "node/requests.h"

#define SWEEP_MS 10000

struct lock {
    struct position position;
    struct bytes holder;
    int64_t seen_ms;
};

struct locks {
    const struct metadata *metadata;
    struct replicated_map *map;
    struct lock_index index;
    struct timer *sweep_timer;
    bool leading;
    int64_t leading_since_ms;
};

struct grant {
    struct request *request;
    struct buffer body;
};

/* A lease runs from when this node saw the record, which is never before it was granted. */
static void parse(struct bytes key, struct bytes value, void *parsed)
{
    *(struct lock *)parsed = (struct lock){position_of_key(key), value, steady_ms()};
}

static void index_lock(void *module, struct bytes key)
{
    struct locks *locks = module;
    if (key.size == 0)
        lock_index_clear(&locks->index);
    else if (replicated_map_latest(locks->map, key))
        lock_index_put(&locks->index, key, steady_ms());
    else
        lock_index_remove(&locks->index, key);
}

static const struct replicated_map_kind locks_kind = {
    .name = "locks",
    .parsed_bytes = sizeof(struct lock),
    .parse = parse,
    .latest_changed = index_lock,
};

static bool is_held(const struct locks *locks, const struct lock *lock)
{
    return lock && steady_ms() - MAX_OF(lock->seen_ms, locks->leading_since_ms) <
                       locks->metadata->settings->lock_lease_ms;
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

/* Stages the changes, and lists the queues granted. */
static bool change_locks(struct locks *locks, const struct json *body, bool locking,
                         struct buffer *granted, struct refusal *refusal)
{
    struct bytes group = json_text_field(body, "consumerGroup");
    struct bytes client = json_text_field(body, "clientId");
    if (!check_group_name(group, refusal) || !journal_admits(locks->metadata->journal, refusal))
        return false;
    if (client.size == 0 || client.size > CLIENT_ID_MAX_BYTES)
        return refuse(refusal, RES_INVALID_PARAMETER, "clientId must have 1 to %d bytes",
                      CLIENT_ID_MAX_BYTES);
    json_open_object(granted);
    json_open_array_field(granted, "lockOKMQSet");
    JSON_FOREACH (queue, json_field(body, "mqSet")) {
        struct position position = {json_text_field(queue, "topic"), group,
                                    (int32_t)json_int_field(queue, "queueId", 0)};
        if (!check_topic_name(position.topic, refusal))
            continue;
        if (!locking)
            unlock(locks, position, client);
        else if (try_lock(locks, position, client))
            json_put_value(granted, queue);
    }
    json_close_array(granted);
    json_close_object(granted);
    /* The last holder's offsets go first, so that the next one never starts before them. */
    (void)replicated_map_flush(offsets_replicated_map(locks->metadata->offsets), refusal);
    return replicated_map_flush(locks->map, refusal);
}

static void answer(void *arg, const struct refusal *refusal)
{
    struct grant *grant = arg;
    if (refusal)
        reply_refusal(grant->request, refusal);
    else if (grant->request->type->code == REQ_LOCK_BATCH_MQ)
        reply(grant->request, RES_SUCCESS, NULL, buffer_bytes(&grant->body));
    else
        reply_ok(grant->request);
    buffer_free(&grant->body);
    free(grant);
}

static void handle_change(void *module, struct request *request)
{
    struct locks *locks = module;
    const struct json *body = need_json_body(request);
    if (!body)
        return;
    struct grant *grant = NEW(struct grant);
    struct refusal refusal;
    grant->request = request_keep(request);
    if (change_locks(locks, body, grant->request->type->code == REQ_LOCK_BATCH_MQ, &grant->body,
                     &refusal))
        journal_when_applied(locks->metadata->journal, answer, grant);
    else
        answer(grant, &refusal);
    json_free(body);
}

static const struct request_type requests[] = {
    {REQ_LOCK_BATCH_MQ, "lock queues", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_change},
    {REQ_UNLOCK_BATCH_MQ, "unlock queues", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_change},
    {0},
};

static void drop_expired(void *arg)
{
    struct locks *locks = arg;
    struct refusal refusal;
    if (!journal_admits(locks->metadata->journal, &refusal))
        return;
    for (struct table_cursor at = {0}; replicated_map_next(locks->map, &at);) {
        const struct lock *latest = replicated_map_latest(locks->map, at.key);
        if (latest && !is_held(locks, latest))
            replicated_map_remove(locks->map, at.key);
    }
    (void)replicated_map_flush(locks->map, &refusal);
}

/* A holder could renew nothing while the group had no master. */
static void role_changed(void *arg)
{
    struct locks *locks = arg;
    bool leading = journal_is_master(locks->metadata->journal);
    if (leading && !locks->leading)
        locks->leading_since_ms = steady_ms();
    locks->leading = leading;
}

struct locks *locks_new(const struct metadata *metadata, struct server *server)
{
    struct locks *locks = NEW(struct locks);
    locks->metadata = metadata;
    locks->map = replicated_map_new(metadata->journal, &locks_kind, locks);
    locks->sweep_timer = timer_new(metadata->journal->loop, drop_expired, locks);
    timer_every(locks->sweep_timer, SWEEP_MS);
    replica_watch(metadata->journal->replica, role_changed, locks);
    server_add_handlers(server, requests, locks);
    return locks;
}

void locks_free(struct locks *locks)
{
    timer_free(locks->sweep_timer);
    replicated_map_free(locks->map);
    lock_index_clear(&locks->index);
    free(locks);
}
