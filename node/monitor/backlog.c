#include "node/monitor/backlog.h"

#include "common/memory.h"
#include "node/broker/consume/clients.h"
#include "node/broker/consume/fetch.h"

#define COUNTED_A_STEP 2048
/* A count waits for the disk this often at most, and later counts learn the rest. */
#define COLD_READS_MAX 64

struct waiter {
    backlog_callback done;
    void *arg;
    SLIST_ENTRY(waiter) link;
};

/* Remembered between counts, so that a group that stands still costs no more reads. */
struct head {
    uint64_t offset;
    int64_t store_ms;
    uint64_t round;
};

struct backlog {
    const struct broker *broker;
    const struct journal *journal;
    const struct metadata *metadata;
    struct timer *next_slice;
    SLIST_HEAD(, waiter) waiters;
    bool stopped;
    struct table heads;

    struct table lags;
    struct position_walk walk;
    struct buffer pair; /* The key of the lag that is being added up. */
    struct lag *lag;
    int32_t queues_left;
    uint64_t round;
    size_t heads_seen;
    size_t cold_reads;
};

static void count_slice(void *arg);

static void finish(struct backlog *backlog)
{
    if (backlog->heads_seen < backlog->heads.count)
        TABLE_FOREACH (at, &backlog->heads)
            if (((const struct head *)at.value)->round != backlog->round)
                free(table_remove(&backlog->heads, at.key));
    for (struct waiter *waiter; (waiter = SLIST_FIRST(&backlog->waiters));) {
        SLIST_REMOVE_HEAD(&backlog->waiters, link);
        waiter->done(waiter->arg, &backlog->lags);
        free(waiter);
    }
    table_clear(&backlog->lags, free);
}

/* Metrics must not wait for a bucket, as they are what tells that it is down. */
static void leave_for_next_count(void *arg)
{
    (void)arg;
}

/* False if it has asked for the disk, which then resumes the count. */
static bool find_head_time(struct backlog *backlog, struct bytes key, struct queue *queue,
                           uint64_t offset, int64_t *store_ms)
{
    struct store *store = backlog->journal->store;
    struct head *head = table_get(&backlog->heads, key);
    if (!head) {
        head = NEW(struct head);
        table_put(&backlog->heads, key, head);
    }
    bool is_archived = queue_is_archived(store, queue, offset);
    if (!head->store_ms || head->offset != offset) {
        *head = (struct head){offset};
        struct read_miss miss;
        if (store_time_at(store, queue, offset, &head->store_ms, &miss) == READ_COLD &&
            backlog->cold_reads++ < COLD_READS_MAX) {
            store_load(store, &miss, is_archived ? leave_for_next_count : count_slice, backlog);
            if (!is_archived)
                return false;
        }
    }
    head->round = backlog->round;
    backlog->heads_seen++;
    *store_ms = head->store_ms;
    if (!head->store_ms && is_archived)
        (void)queue_archived_time(queue, offset, store_ms);
    return true;
}

static bool count_queue(struct backlog *backlog)
{
    struct position position = position_of_key(buffer_bytes(&backlog->pair));
    position.queue_id = backlog->queues_left - 1;
    struct queue *queue =
        store_find_queue(backlog->journal->store, position.topic, position.queue_id);
    struct queue_lag own = lag_of(backlog->broker, position);
    int64_t store_ms = 0;
    struct position_key room;
    if (own.messages &&
        !find_head_time(backlog, position_key(position, &room), queue, own.oldest, &store_ms))
        return false;
    struct lag *lag = backlog->lag;
    lag->messages += own.messages;
    lag->in_flight += own.in_flight;
    if (store_ms && (!lag->oldest_ms || store_ms < lag->oldest_ms))
        lag->oldest_ms = store_ms;
    backlog->queues_left--;
    return true;
}

/* Begins on the key's topic and group. */
static void meet(void *arg, struct bytes key)
{
    struct backlog *backlog = arg;
    struct position position = position_of_key(key);
    struct position_key room;
    position.queue_id = 0;
    struct bytes pair = position_key(position, &room);
    const struct topic *topic = topics_find(backlog->metadata->topics, position.topic);
    const struct subscriptions *online =
        clients_subscriptions(backlog->broker->clients, position.group);
    /* Neither a broadcasting group's offsets nor the mark on dead letters tell of a consumer. */
    if (!topic || (online && online->style.broadcast) ||
        bytes_equal(position.group, BYTES(DEAD_LETTER_MARK_GROUP)))
        return;
    backlog->lag = NEW(struct lag);
    table_put(&backlog->lags, pair, backlog->lag);
    backlog->pair.size = 0;
    buffer_add(&backlog->pair, pair);
    backlog->queues_left = MAX_OF(topic->read_queues, topic->write_queues);
}

static void count_slice(void *arg)
{
    struct backlog *backlog = arg;
    const struct replicated_map *map = offsets_replicated_map(backlog->metadata->offsets);
    if (backlog->stopped || !journal_is_master(backlog->journal)) {
        table_clear(&backlog->lags, free);
        finish(backlog);
        return;
    }
    for (size_t i = 0; i < COUNTED_A_STEP; i++) {
        size_t one_pair = 1;
        if (backlog->queues_left > 0) {
            if (!count_queue(backlog))
                return;
        } else if (position_walk_on(&backlog->walk, replicated_map_view(map), true, &one_pair, meet,
                                    backlog)) {
            finish(backlog);
            return;
        }
    }
    timer_once(backlog->next_slice, 0);
}

struct backlog *backlog_new(const struct broker *broker)
{
    struct backlog *backlog = NEW(struct backlog);
    backlog->journal = broker->journal;
    backlog->metadata = &broker->metadata;
    backlog->broker = broker;
    backlog->next_slice = timer_new(backlog->journal->loop, count_slice, backlog);
    return backlog;
}

void backlog_count(struct backlog *backlog, backlog_callback done, void *arg)
{
    bool under_way = !SLIST_EMPTY(&backlog->waiters);
    struct waiter *waiter = NEW(struct waiter);
    *waiter = (struct waiter){done, arg};
    SLIST_INSERT_HEAD(&backlog->waiters, waiter, link);
    if (under_way)
        return;
    backlog->round++;
    backlog->heads_seen = backlog->cold_reads = 0;
    backlog->queues_left = 0;
    backlog->walk.next.size = 0;
    count_slice(backlog);
}

void backlog_stop(struct backlog *backlog)
{
    backlog->stopped = true;
    timer_stop(backlog->next_slice);
    count_slice(backlog);
}

void backlog_free(struct backlog *backlog)
{
    timer_free(backlog->next_slice);
    table_clear(&backlog->heads, free);
    buffer_free(&backlog->pair);
    buffer_free(&backlog->walk.next);
    free(backlog);
}
