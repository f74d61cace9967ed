#include "node/broker/pop/leases.h"

#include "common/clock.h"
#include "common/memory.h"

/* Most messages are acknowledged by then, and their leases can go. */
#define FIRST_LOOK_MS 2000
#define RENEW_EVERY_MS (LEASE_MS / 6)
/* Longer than any SDK leaves between heartbeats. */
#define HOLDER_SILENCE_MS 35000
#define HELD_MAX_MS (3 * 3600 * 1000LL)
#define TICK_MS 250
#define MESSAGES_A_STEP 4096

struct pop_lease;
TAILQ_HEAD(lease_queue, pop_lease);

/* What went to a holder over one connection. */
struct lease_connection {
    int64_t heard_ms;
    LIST_HEAD(, pop_lease) leases;
};

struct lease_holder {
    int64_t gone_ms; /* Unless it is heard from before. */
    bool is_leaving;
    struct table connections; /* By connection_key. */
};

struct connection_key {
    uint8_t bytes[sizeof((struct host){0}.ip) + sizeof(uint32_t)];
};

/* The messages of one pop. */
struct pop_lease {
    struct position position; /* Its names follow the messages. */
    int64_t pop_ms;
    int64_t visible_ms; /* Any other means that the consumer has changed it. */
    int64_t due_ms;
    struct lease_queue *queue;
    const struct lease_connection *connection;
    TAILQ_ENTRY(pop_lease) link;
    LIST_ENTRY(pop_lease) of_connection;
    size_t count;
    struct popped_message messages[];
};

struct leases {
    const struct acks *acks;
    struct table holders;
    /* Each is in order of due_ms. */
    struct lease_queue fresh;
    struct lease_queue renewed;
    struct timer *timer;
};

static void enqueue(struct pop_lease *lease, struct lease_queue *queue, int64_t wait_ms)
{
    lease->queue = queue;
    lease->due_ms = steady_ms() + wait_ms;
    TAILQ_INSERT_TAIL(queue, lease, link);
}

static void lease_free(struct pop_lease *lease)
{
    TAILQ_REMOVE(lease->queue, lease, link);
    LIST_REMOVE(lease, of_connection);
    free(lease);
}

/* Keeps the messages that are still this pop's, and hides them until visible_ms. */
static void move_visibility(const struct leases *leases, struct pop_lease *lease,
                            int64_t visible_ms)
{
    struct inflight *inflight = leases->acks->sources->inflight;
    size_t kept = 0;
    for (size_t i = 0; i < lease->count; i++) {
        struct popped_message message = lease->messages[i];
        lease->position.queue_id = message.queue_id;
        const struct inflight_message *found =
            inflight_find(inflight, lease->position, message.queue_offset);
        if (!found || found->pop_ms != lease->pop_ms || found->visible_ms != lease->visible_ms)
            continue;
        lease->messages[kept++] = message;
        struct inflight_message moved = *found;
        moved.visible_ms = visible_ms;
        if (visible_ms != lease->visible_ms)
            inflight_put(inflight, lease->position, message.queue_offset, moved);
        if (visible_ms < lease->visible_ms)
            long_polls_look_again(leases->acks->waiting, lease->position);
    }
    lease->count = kept;
    lease->visible_ms = visible_ms;
}

/* An answer may have been lost with a connection that has gone silent, and renewals would hide its
 * messages for hours. They run out instead, and can be acknowledged until then. */
static int64_t renewed_until(const struct pop_lease *lease, int64_t now_ms)
{
    int64_t overdue_ms = MAX_OF(0, now_ms - lease->connection->heard_ms - RENEW_EVERY_MS);
    return MAX_OF(lease->visible_ms, wall_ms() + LEASE_MS - overdue_ms);
}

static size_t renew_due(struct leases *leases, struct lease_queue *queue, size_t budget)
{
    int64_t now_ms = steady_ms();
    struct pop_lease *next = NULL;
    for (struct pop_lease *lease = TAILQ_FIRST(queue);
         lease && lease->due_ms <= now_ms && budget > 0; lease = next) {
        next = TAILQ_NEXT(lease, link);
        budget -= MIN_OF(budget, lease->count);
        move_visibility(leases, lease,
                        queue == &leases->fresh ? lease->visible_ms : renewed_until(lease, now_ms));
        if (lease->count == 0 || lease->visible_ms <= wall_ms() ||
            wall_ms() - lease->pop_ms > HELD_MAX_MS) {
            lease_free(lease);
        } else {
            TAILQ_REMOVE(queue, lease, link);
            enqueue(lease, &leases->renewed, RENEW_EVERY_MS);
        }
    }
    return budget;
}

static size_t release(struct leases *leases, struct lease_connection *connection, size_t budget)
{
    struct pop_lease *next = NULL;
    for (struct pop_lease *lease = LIST_FIRST(&connection->leases); lease && budget > 0;
         lease = next) {
        next = LIST_NEXT(lease, of_connection);
        budget -= MIN_OF(budget, lease->count);
        move_visibility(leases, lease, wall_ms());
        lease_free(lease);
    }
    return budget;
}

static void holder_free(void *value)
{
    struct lease_holder *holder = value;
    TABLE_FOREACH (at, &holder->connections) {
        struct lease_connection *connection = at.value;
        struct pop_lease *next = NULL;
        for (struct pop_lease *lease = LIST_FIRST(&connection->leases); lease; lease = next) {
            next = LIST_NEXT(lease, of_connection);
            lease_free(lease);
        }
    }
    table_clear(&holder->connections, free);
    free(holder);
}

static size_t release_gone(struct leases *leases, size_t budget)
{
    int64_t now_ms = steady_ms();
    TABLE_FOREACH (at, &leases->holders) {
        struct lease_holder *holder = at.value;
        TABLE_FOREACH (each, &holder->connections) {
            struct lease_connection *connection = each.value;
            if (holder->gone_ms <= now_ms)
                budget = release(leases, connection, budget);
            if (LIST_EMPTY(&connection->leases))
                free(table_remove(&holder->connections, each.key));
        }
        if (holder->connections.count == 0)
            holder_free(table_remove(&leases->holders, at.key));
    }
    return budget;
}

static void tick(void *arg)
{
    struct leases *leases = arg;
    const struct pop_sources *sources = leases->acks->sources;
    struct refusal tried_again_later;
    size_t budget = MESSAGES_A_STEP;
    if (journal_admits(sources->journal, &tried_again_later)) {
        budget = renew_due(leases, &leases->renewed, budget);
        budget = renew_due(leases, &leases->fresh, budget);
        budget = budget > 0 ? release_gone(leases, budget) : 0;
        (void)progress_flush(sources->progress, &tried_again_later);
    }
    if (leases->holders.count > 0)
        timer_once(leases->timer, budget > 0 ? TICK_MS : 0);
}

static void forget_all(void *arg)
{
    struct leases *leases = arg;
    table_clear(&leases->holders, holder_free);
}

static struct bytes connection_key(const struct host *from, struct connection_key *room)
{
    memcpy(room->bytes, from->ip, sizeof from->ip);
    store_be32(room->bytes + sizeof from->ip, from->port);
    return (struct bytes){room->bytes, sizeof room->bytes};
}

static struct bytes copy_to(uint8_t *room, struct bytes name)
{
    return (struct bytes){memcpy(room, name.data, name.size), name.size};
}

void leases_add(struct leases *leases, struct bytes holder_name, const struct host *from,
                struct position position, const struct pop_result *popped)
{
    if (leases->holders.count == 0)
        timer_once(leases->timer, TICK_MS);
    struct lease_holder *holder = table_get(&leases->holders, holder_name);
    if (!holder)
        table_put(&leases->holders, holder_name, holder = NEW(struct lease_holder));
    /* A slave's poll outlasts a client that has left, so its answer is no sign of life. */
    if (!holder->is_leaving)
        holder->gone_ms = steady_ms() + HOLDER_SILENCE_MS;
    struct connection_key room;
    struct bytes key = connection_key(from, &room);
    struct lease_connection *connection = table_get(&holder->connections, key);
    if (!connection)
        table_put(&holder->connections, key, connection = NEW(struct lease_connection));
    connection->heard_ms = steady_ms();

    size_t messages_size = popped->count * sizeof *popped->messages;
    struct pop_lease *lease =
        allocate(sizeof *lease + messages_size + position.topic.size + position.group.size);
    *lease = (struct pop_lease){.pop_ms = popped->pop_ms,
                                .visible_ms = popped->visible_ms,
                                .connection = connection,
                                .count = popped->count};
    memcpy(lease->messages, popped->messages, messages_size);
    uint8_t *names = (uint8_t *)lease->messages + messages_size;
    lease->position.topic = copy_to(names, position.topic);
    lease->position.group = copy_to(names + position.topic.size, position.group);
    LIST_INSERT_HEAD(&connection->leases, lease, of_connection);
    enqueue(lease, &leases->fresh, FIRST_LOOK_MS);
}

void leases_hear_connection(struct leases *leases, struct bytes holder_name,
                            const struct host *from)
{
    struct lease_holder *holder = table_get(&leases->holders, holder_name);
    struct connection_key room;
    struct lease_connection *connection =
        holder ? table_get(&holder->connections, connection_key(from, &room)) : NULL;
    if (connection)
        connection->heard_ms = steady_ms();
}

void leases_extend(struct leases *leases, struct bytes holder_name, const struct host *from)
{
    struct lease_holder *holder = table_get(&leases->holders, holder_name);
    if (!holder)
        return;
    holder->gone_ms = steady_ms() + HOLDER_SILENCE_MS;
    holder->is_leaving = false;
    leases_hear_connection(leases, holder_name, from);
}

void leases_end(struct leases *leases, struct bytes holder_name, int64_t after_ms)
{
    struct lease_holder *holder = table_get(&leases->holders, holder_name);
    if (!holder)
        return;
    holder->gone_ms = MIN_OF(holder->gone_ms, steady_ms() + after_ms);
    holder->is_leaving = true;
}

static const struct leader_calls leader_calls = {.step_down = forget_all};

struct leases *leases_new(const struct acks *acks)
{
    const struct journal *journal = acks->sources->journal;
    struct leases *leases = NEW(struct leases);
    leases->acks = acks;
    TAILQ_INIT(&leases->fresh);
    TAILQ_INIT(&leases->renewed);
    leases->timer = timer_new(journal->loop, tick, leases);
    leader_watch_add(journal->leader_watch, &leader_calls, leases);
    return leases;
}

void leases_free(struct leases *leases)
{
    forget_all(leases);
    timer_free(leases->timer);
    free(leases);
}
