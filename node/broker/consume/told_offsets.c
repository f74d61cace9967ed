#include "node/broker/consume/told_offsets.h"

#include "common/clock.h"
#include "common/memory.h"

/* Several consumers may share a connection, and each ask before the first has pulled. */
#define OFFSETS_KEPT 8
/* A host's other clients are not seeking, so its seek counts only briefly. */
#define HOST_SEEK_MS 30000

struct told_queue {
    uint64_t log_id;
    uint64_t topic_id;
    int64_t seeks_until_ms;
    size_t count;
    uint64_t offsets[OFFSETS_KEPT];
};

/* A connection, or all the side channels of a host. */
struct told_client {
    struct table queues;
    size_t sessions;
};

struct told_offsets {
    const struct reuses *reuses;
    struct table of_sessions; /* By a session's address in memory. */
    struct table of_hosts;
    size_t count;
};

static struct bytes host_key(const struct client_session *session)
{
    return (struct bytes){session->host.ip, sizeof session->host.ip};
}

static struct bytes queue_key(struct position position, struct position_key *room)
{
    position.group = BYTES("*");
    return position_key(position, room);
}

static bool is_current(const struct told_offsets *told, const struct told_queue *queue,
                       struct bytes topic)
{
    return queue->log_id == reuse_of_log(told->reuses).id &&
           queue->topic_id == reuse_of_topic(told->reuses, topic).id;
}

static bool has_offset(const struct told_queue *queue, uint64_t offset)
{
    for (size_t i = 0; i < MIN_OF(queue->count, OFFSETS_KEPT); i++)
        if (queue->offsets[i] == offset)
            return true;
    return false;
}

static struct told_client *need_client(struct told_offsets *told,
                                       const struct client_session *session)
{
    struct told_client *client = table_get(&told->of_sessions, SESSION_KEY(session));
    if (client)
        return client;
    client = session->is_side_channel ? table_get(&told->of_hosts, host_key(session)) : NULL;
    if (!client)
        client = NEW(struct told_client);
    if (session->is_side_channel)
        table_put(&told->of_hosts, host_key(session), client);
    table_put(&told->of_sessions, SESSION_KEY(session), client);
    client->sessions++;
    return client;
}

void told_offsets_note(struct told_offsets *told, const struct client_session *session,
                       struct position position, uint64_t offset, bool is_start)
{
    if (!session_is_open(session))
        return;
    struct told_client *client = need_client(told, session);
    struct position_key room;
    struct bytes key = queue_key(position, &room);
    struct told_queue *queue = table_get(&client->queues, key);
    if (!queue && told->count >= TOLD_QUEUES_MAX)
        return;
    if (!queue) {
        queue = NEW(struct told_queue);
        table_put(&client->queues, key, queue);
        told->count++;
    }
    if (!is_current(told, queue, position.topic))
        *queue = (struct told_queue){reuse_of_log(told->reuses).id,
                                     reuse_of_topic(told->reuses, position.topic).id};
    if (!has_offset(queue, offset))
        queue->offsets[queue->count++ % OFFSETS_KEPT] = offset;
    if (is_start)
        queue->seeks_until_ms = session->is_side_channel ? steady_ms() + HOST_SEEK_MS : INT64_MAX;
}

bool told_offsets_cover(const struct told_offsets *told, const struct client_session *session,
                        struct position position, uint64_t offset, bool may_seek)
{
    const struct told_client *clients[] = {table_get(&told->of_sessions, SESSION_KEY(session)),
                                           table_get(&told->of_hosts, host_key(session))};
    struct position_key room;
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        const struct told_queue *queue =
            clients[i] ? table_get(&clients[i]->queues, queue_key(position, &room)) : NULL;
        if (queue && is_current(told, queue, position.topic) &&
            (has_offset(queue, offset) || (may_seek && steady_ms() < queue->seeks_until_ms)))
            return true;
    }
    return false;
}

static void release_client(void *arg)
{
    struct told_client *client = arg;
    if (--client->sessions > 0)
        return;
    table_clear(&client->queues, free);
    free(client);
}

void told_offsets_drop_session(struct told_offsets *told, const struct client_session *session)
{
    struct told_client *client = table_remove(&told->of_sessions, SESSION_KEY(session));
    if (!client)
        return;
    if (client->sessions == 1)
        told->count -= client->queues.count;
    if (client->sessions == 1 && session->is_side_channel)
        table_remove(&told->of_hosts, host_key(session));
    release_client(client);
}

struct told_offsets *told_offsets_new(const struct reuses *reuses)
{
    struct told_offsets *told = NEW(struct told_offsets);
    told->reuses = reuses;
    return told;
}

void told_offsets_free(struct told_offsets *told)
{
    table_clear(&told->of_hosts, NULL);
    table_clear(&told->of_sessions, release_client);
    free(told);
}
