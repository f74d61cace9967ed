/* A key is a topic, or "*" for the whole log. A value is the four numbers of struct reuse,
 * big-endian. */
#include "node/broker/consume/reuse.h"

#include "common/clock.h"
#include "common/memory.h"
#include "common/random.h"
#include "ha/continuity.h"
#include "node/broker/consume/weaken.h"

#define WHOLE_LOG BYTES("*")
#define VALUE_BYTES 32
#define SWEEP_MS 5000

struct known_reuse {
    struct reuse reuse;
    int64_t since_ms;
};

struct reuses {
    const struct journal *journal;
    const struct topics *topics;
    struct replicated_map *map;
    struct table known; /* The replicated map's latest values. */
    struct reuse of_log;
    struct timer *sweep_timer;
};

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    if (value.size >= VALUE_BYTES)
        *(struct reuse *)parsed =
            (struct reuse){load_be64(value.data), load_be64(value.data + 8),
                           load_be64(value.data + 16) != 0, load_be64(value.data + 24)};
}

static struct reuse find(const struct reuses *reuses, struct bytes key)
{
    const struct known_reuse *known = table_get(&reuses->known, key);
    return known ? known->reuse : (struct reuse){0};
}

static void index_reuse(void *module, struct bytes key)
{
    struct reuses *reuses = module;
    const struct reuse *latest = key.size ? replicated_map_latest(reuses->map, key) : NULL;
    if (key.size == 0) {
        table_clear(&reuses->known, free);
    } else if (latest) {
        struct known_reuse *known = NEW(struct known_reuse);
        *known = (struct known_reuse){*latest, steady_ms()};
        free(table_put(&reuses->known, key, known));
    } else {
        free(table_remove(&reuses->known, key));
    }
    reuses->of_log = find(reuses, WHOLE_LOG);
}

static const struct replicated_map_kind reuses_kind = {
    .name = "reuses",
    .parsed_bytes = sizeof(struct reuse),
    .parse = parse,
    .retries = true,
    .latest_changed = index_reuse,
};

static void stage(struct reuses *reuses, struct bytes key, struct reuse reuse)
{
    uint8_t value[VALUE_BYTES];
    store_be64(value, reuse.from);
    store_be64(value + 8, reuse.id);
    store_be64(value + 16, reuse.is_recent);
    store_be64(value + 24, reuse.noted_at);
    replicated_map_put(reuses->map, key, (struct bytes){value, sizeof value});
}

/* A consumer may not have heard of the one before yet, so a recent one keeps its place. */
static void begin(struct reuses *reuses, struct bytes key, uint64_t from)
{
    struct reuse before = find(reuses, key);
    if (before.is_recent && !CONSUME_WEAKENED(WEAK_LAST_REUSE_ONLY))
        from = MIN_OF(from, before.from);
    uint64_t end = store_ends(reuses->journal->store).appended;
    stage(reuses, key, (struct reuse){from, random_id() | 1, true, end});
}

/* Until the group reads format 2 the changes stay staged, which serves this master alone. */
bool reuses_flush(struct reuses *reuses, struct refusal *refusal)
{
    return store_format(reuses->journal->store) < 2 || replicated_map_flush(reuses->map, refusal);
}

static void forget(struct reuses *reuses, struct bytes key)
{
    char *copy = bytes_duplicate(key); /* The removal frees the table's own. */
    replicated_map_remove(reuses->map, bytes_of(copy));
    free(copy);
}

static void forget_oldest_topic(struct reuses *reuses)
{
    struct bytes oldest = NO_BYTES;
    uint64_t lowest = UINT64_MAX;
    TABLE_FOREACH (at, &reuses->known) {
        const struct known_reuse *known = at.value;
        if (known->reuse.from < lowest && !bytes_equal(at.key, WHOLE_LOG)) {
            lowest = known->reuse.from;
            oldest = at.key;
        }
    }
    forget(reuses, oldest);
}

void reuses_note_deletion(struct reuses *reuses, struct bytes topic)
{
    if (!topics_find(reuses->topics, topic) || CONSUME_WEAKENED(WEAK_NO_TOPIC_REUSE))
        return;
    if (reuses->known.count > REUSE_TOPICS_MAX)
        forget_oldest_topic(reuses);
    /* Nothing from before the last deletion is left, so an earlier one needs no place. */
    uint64_t from = store_ends(reuses->journal->store).appended;
    stage(reuses, topic, (struct reuse){from, random_id() | 1, true, from});
}

static void sweep(void *arg)
{
    struct reuses *reuses = arg;
    if (!journal_is_master(reuses->journal))
        return;
    int64_t now_ms = steady_ms();
    TABLE_FOREACH (at, &reuses->known) {
        struct known_reuse *known = at.value;
        if (bytes_equal(at.key, WHOLE_LOG))
            continue;
        if (!topics_find(reuses->topics, at.key))
            known->since_ms = now_ms;
        else if (now_ms - known->since_ms > REUSE_RECENT_MS)
            forget(reuses, at.key);
    }
    const struct known_reuse *log = table_get(&reuses->known, WHOLE_LOG);
    if (log && log->reuse.is_recent && now_ms - log->since_ms > REUSE_RECENT_MS)
        stage(reuses, WHOLE_LOG,
              (struct reuse){log->reuse.from, log->reuse.id, false, log->reuse.noted_at});
    struct refusal tried_again_next_time;
    (void)reuses_flush(reuses, &tried_again_next_time);
}

/* A node cannot tell a restart from a restore, so it takes every start for a reuse. */
static void lead(void *arg)
{
    struct reuses *reuses = arg;
    const struct journal *journal = reuses->journal;
    TABLE_FOREACH (at, &reuses->known)
        ((struct known_reuse *)at.value)->since_ms = steady_ms();
    uint64_t from = 0;
    /* The master of a recovery may have died before its note of the reuse had reached this node. */
    uint64_t since =
        CONSUME_WEAKENED(WEAK_FORGET_RECOVERIES) ? UINT64_MAX : reuses->of_log.noted_at;
    if (!replica_may_lack_records(journal->replica, since, &from) ||
        replicated_map_count(topics_replicated_map(reuses->topics)) == 0 ||
        CONSUME_WEAKENED(WEAK_NO_LOG_REUSE))
        return;
    begin(reuses, WHOLE_LOG, from);
    struct refusal left_to_the_sweep;
    (void)reuses_flush(reuses, &left_to_the_sweep);
}

static const struct leader_calls leader_calls = {.lead = lead};

struct reuses *reuses_new(const struct journal *journal, const struct topics *topics)
{
    struct reuses *reuses = NEW(struct reuses);
    *reuses = (struct reuses){journal, topics};
    reuses->map = replicated_map_new(journal, &reuses_kind, reuses);
    reuses->sweep_timer = timer_new(journal->loop, sweep, reuses);
    timer_every(reuses->sweep_timer, SWEEP_MS);
    leader_watch_add(journal->leader_watch, &leader_calls, reuses);
    return reuses;
}

void reuses_free(struct reuses *reuses)
{
    timer_free(reuses->sweep_timer);
    replicated_map_free(reuses->map);
    table_clear(&reuses->known, free);
    free(reuses);
}

struct reuse reuse_of_log(const struct reuses *reuses)
{
    return reuses->of_log;
}

struct reuse reuse_of_topic(const struct reuses *reuses, struct bytes topic)
{
    bool has_topics = reuses->known.count > (reuses->of_log.id != 0);
    return has_topics ? find(reuses, topic) : (struct reuse){0};
}

/* The last entry comes first, as it usually settles the matter. One that cannot be read counts as
 * new, which at worst repeats messages. */
bool reuse_find_first(struct store *store, struct queue *queue, uint64_t from, uint64_t low,
                      uint64_t high, uint64_t *first, struct read_miss *miss)
{
    for (uint64_t probe = high - 1; low < high; probe = low + (high - low) / 2) {
        struct queue_entry entry;
        size_t count = 0;
        enum read_status status = store_read_entries(store, queue, probe, &entry, 1, &count, miss);
        if (status == READ_COLD)
            return false;
        if (status == READ_OK && count && entry.offset < from)
            low = probe + 1;
        else
            high = probe;
    }
    *first = high;
    return true;
}
