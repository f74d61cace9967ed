/* A key is a topic, "*" for the whole log's newest, or "*" and noted_at for an earlier one. A value
 * is four big-endian numbers: from, id, the flags and noted_at. */
#include "node/broker/consume/reuse.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/random.h"
#include "ha/continuity.h"
#include "node/broker/consume/weaken.h"

#define WHOLE_LOG BYTES("*")
#define VALUE_BYTES 32
#define SWEEP_MS 5000
#define AGED_A_SWEEP 4096

enum {
    FLAG_RECENT = 1,
    FLAG_LOSS = 2,
    FLAG_NEW_LOG = 4,
};

struct known_reuse {
    struct reuse reuse;
    int64_t since_ms;
};

struct reuses {
    const struct journal *journal;
    const struct topics *topics;
    struct replicated_map *map;
    /* The replicated map's latest values. */
    struct table of_topics;
    struct table of_log;
    struct reuse newest;
    struct timer *sweep_timer;
};

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    if (value.size < VALUE_BYTES)
        return;
    uint64_t flags = load_be64(value.data + 16);
    *(struct reuse *)parsed =
        (struct reuse){load_be64(value.data),      load_be64(value.data + 8), flags & FLAG_RECENT,
                       load_be64(value.data + 24), flags & FLAG_LOSS,         flags & FLAG_NEW_LOG};
}

static struct reuse find(const struct table *table, struct bytes key)
{
    const struct known_reuse *known = table->count ? table_get(table, key) : NULL;
    return known ? known->reuse : (struct reuse){0};
}

static void index_reuse(void *module, struct bytes key)
{
    struct reuses *reuses = module;
    const struct reuse *latest = key.size ? replicated_map_latest(reuses->map, key) : NULL;
    struct table *table = bytes_start_with(key, WHOLE_LOG) ? &reuses->of_log : &reuses->of_topics;
    if (key.size == 0) {
        table_clear(&reuses->of_topics, free);
        table_clear(&reuses->of_log, free);
    } else if (latest) {
        struct known_reuse *known = NEW(struct known_reuse);
        *known = (struct known_reuse){*latest, steady_ms()};
        free(table_put(table, key, known));
    } else {
        free(table_remove(table, key));
    }
    reuses->newest = find(&reuses->of_log, WHOLE_LOG);
}

static const struct replicated_map_kind reuses_kind = {
    .name = "reuses",
    .parsed_bytes = sizeof(struct reuse),
    .parse = parse,
    .retries = true,
    .since_format = 2,
    .latest_changed = index_reuse,
};

static void stage(struct reuses *reuses, struct bytes key, struct reuse reuse)
{
    uint8_t value[VALUE_BYTES];
    store_be64(value, reuse.from);
    store_be64(value + 8, reuse.id);
    store_be64(value + 16, (reuse.is_recent ? FLAG_RECENT : 0) | (reuse.is_loss ? FLAG_LOSS : 0) |
                               (reuse.is_new_log ? FLAG_NEW_LOG : 0));
    store_be64(value + 24, reuse.noted_at);
    replicated_map_put(reuses->map, key, (struct bytes){value, sizeof value});
}

static void flush(struct reuses *reuses)
{
    struct refusal left_to_the_sweep;
    (void)replicated_map_flush(reuses->map, &left_to_the_sweep);
}

/* Returns what it has removed. */
static struct reuse forget_oldest(struct reuses *reuses)
{
    struct bytes key = NO_BYTES;
    struct reuse oldest = {.noted_at = UINT64_MAX};
    TABLE_FOREACH (at, &reuses->of_log) {
        const struct known_reuse *known = at.value;
        if (known->reuse.noted_at < oldest.noted_at && !bytes_equal(at.key, WHOLE_LOG)) {
            oldest = known->reuse;
            key = at.key;
        }
    }
    char *copy = bytes_duplicate(key); /* The removal frees the table's own. */
    replicated_map_remove(reuses->map, bytes_of(copy));
    free(copy);
    return oldest;
}

static void stage_earlier(struct reuses *reuses, struct reuse reuse)
{
    char *key = text_format("*%" PRIu64, reuse.noted_at);
    reuse.is_recent = false;
    stage(reuses, bytes_of(key), reuse);
    free(key);
}

static void keep_earlier(struct reuses *reuses, struct reuse reuse)
{
    if (reuses->of_log.count > REUSE_EARLIER_MAX) {
        struct reuse oldest = forget_oldest(reuses);
        struct reuse both = forget_oldest(reuses);
        both.from = MIN_OF(both.from, oldest.from);
        both.is_loss |= oldest.is_loss;
        stage_earlier(reuses, both);
    }
    stage_earlier(reuses, reuse);
}

/* A consumer may not have heard of the one before yet, so a recent one keeps its place. */
static void begin(struct reuses *reuses, uint64_t from, enum continuity continuity)
{
    struct reuse before = reuses->newest;
    if (before.id && !before.is_new_log && !CONSUME_WEAKENED(WEAK_LAST_REUSE_ONLY))
        keep_earlier(reuses, before);
    if (before.is_recent && !CONSUME_WEAKENED(WEAK_LAST_REUSE_ONLY))
        from = MIN_OF(from, before.from);
    uint64_t end = store_ends(reuses->journal->store).appended;
    bool is_loss = continuity == LOG_GIVEN_UP || (before.is_recent && before.is_loss);
    stage(reuses, WHOLE_LOG, (struct reuse){from, random_id() | 1, true, end, is_loss});
}

/* Nothing from before the last deletion is left, so an earlier one needs no place. */
static void stage_topic(struct reuses *reuses, struct bytes topic)
{
    uint64_t from = store_ends(reuses->journal->store).appended;
    stage(reuses, topic, (struct reuse){from, random_id() | 1, true, from});
}

/* The count never falls below the limit again, since that is how note_creation knows. */
void reuses_note_deletion(struct reuses *reuses, struct bytes topic)
{
    if (!topics_find(reuses->topics, topic) || CONSUME_WEAKENED(WEAK_NO_TOPIC_REUSE))
        return;
    bool is_known = reuse_of_topic(reuses, topic).id != 0;
    size_t others = reuses->of_topics.count - is_known;
    if (others < REUSE_TOPICS_MAX || topics_is_built_in(reuses->topics, topic))
        stage_topic(reuses, topic);
    else if (is_known)
        replicated_map_remove(reuses->map, topic);
}

static bool has_topics(const struct reuses *reuses)
{
    return replicated_map_count(topics_replicated_map(reuses->topics)) > 0;
}

/* A new log may stand in for an earlier one of that name, whose consumers are still running. They
 * are all unknown here, so it need not be recent, which would disturb every new cluster. */
static void note_creation(void *arg, struct bytes topic)
{
    struct reuses *reuses = arg;
    uint64_t end = store_ends(reuses->journal->store).appended;
    if (!reuses->newest.id && !has_topics(reuses) && !CONSUME_WEAKENED(WEAK_TRUST_NEW_LOG))
        stage(reuses, WHOLE_LOG,
              (struct reuse){end, random_id() | 1, false, end, .is_new_log = true});
    else if (reuses->of_topics.count >= REUSE_TOPICS_MAX)
        stage_topic(reuses, topic);
    else
        return;
    flush(reuses);
}

/* A cut-off replica may have served the old offsets meanwhile, even to a consumer that was already
 * found safe. So the reuse is noted anew, and every consumer is checked once more. */
static void age(struct reuses *reuses, struct bytes key, const struct known_reuse *known)
{
    if (!known || !known->reuse.is_recent || steady_ms() - known->since_ms <= REUSE_RECENT_MS)
        return;
    struct reuse aged = known->reuse;
    aged.is_recent = false;
    if ((aged.is_loss || !bytes_equal(key, WHOLE_LOG)) && !CONSUME_WEAKENED(WEAK_CLEAR_EARLY))
        aged.noted_at = store_ends(reuses->journal->store).appended;
    stage(reuses, key, aged);
}

static void sweep(void *arg)
{
    struct reuses *reuses = arg;
    if (!journal_is_master(reuses->journal))
        return;
    TABLE_FOREACH (at, &reuses->of_topics) {
        struct known_reuse *known = at.value;
        if (!known->reuse.is_recent || replicated_map_staged_count(reuses->map) >= AGED_A_SWEEP)
            continue;
        if (topics_find(reuses->topics, at.key))
            age(reuses, at.key, known);
        else
            known->since_ms = steady_ms();
    }
    age(reuses, WHOLE_LOG, table_get(&reuses->of_log, WHOLE_LOG));
    flush(reuses);
}

/* A node cannot tell a restart from a restore, so it takes every start for a reuse. */
static void lead(void *arg)
{
    struct reuses *reuses = arg;
    TABLE_FOREACH (at, &reuses->of_topics)
        ((struct known_reuse *)at.value)->since_ms = steady_ms();
    TABLE_FOREACH (at, &reuses->of_log)
        ((struct known_reuse *)at.value)->since_ms = steady_ms();
    uint64_t from = 0;
    /* The master of a recovery may have died before its note of the reuse had reached this node. */
    uint64_t since =
        CONSUME_WEAKENED(WEAK_FORGET_RECOVERIES) ? UINT64_MAX : reuses->newest.noted_at;
    enum continuity continuity = replica_continuity(reuses->journal->replica, since, &from);
    if (continuity == LOG_WHOLE || (continuity == LOG_UNPROVEN && !has_topics(reuses)) ||
        CONSUME_WEAKENED(WEAK_NO_LOG_REUSE))
        return;
    begin(reuses, from, continuity);
    flush(reuses);
}

static const struct leader_calls leader_calls = {.lead = lead};

struct reuses *reuses_new(const struct journal *journal, struct topics *topics)
{
    struct reuses *reuses = NEW(struct reuses);
    *reuses = (struct reuses){journal, topics};
    reuses->map = replicated_map_new(journal, &reuses_kind, reuses);
    reuses->sweep_timer = timer_new(journal->loop, sweep, reuses);
    timer_every(reuses->sweep_timer, SWEEP_MS);
    topics_watch_creations(topics, note_creation, reuses);
    leader_watch_add(journal->leader_watch, &leader_calls, reuses);
    return reuses;
}

void reuses_free(struct reuses *reuses)
{
    timer_free(reuses->sweep_timer);
    replicated_map_free(reuses->map);
    table_clear(&reuses->of_topics, free);
    table_clear(&reuses->of_log, free);
    free(reuses);
}

struct replicated_map *reuses_replicated_map(const struct reuses *reuses)
{
    return reuses->map;
}

struct reuse reuse_of_log(const struct reuses *reuses)
{
    return reuses->newest;
}

struct reuse reuse_of_topic(const struct reuses *reuses, struct bytes topic)
{
    return find(&reuses->of_topics, topic);
}

static uint64_t first_of_log(const struct reuses *reuses, uint64_t noted_since, bool only_losses)
{
    uint64_t first = NO_REUSE;
    if (reuses->newest.noted_at < noted_since)
        return first;
    TABLE_FOREACH (at, &reuses->of_log) {
        struct reuse reuse = ((const struct known_reuse *)at.value)->reuse;
        if (reuse.noted_at >= noted_since && (reuse.is_loss || !only_losses))
            first = MIN_OF(first, reuse.from);
    }
    return first;
}

uint64_t reuse_noted_since(const struct reuses *reuses, struct bytes topic, uint64_t log_end)
{
    struct reuse deletion = reuse_of_topic(reuses, topic);
    uint64_t first = first_of_log(reuses, log_end, false);
    return deletion.id && deletion.noted_at >= log_end ? MIN_OF(first, deletion.from) : first;
}

uint64_t reuse_in_log(const struct reuses *reuses, bool only_losses)
{
    return first_of_log(reuses, store_ends(reuses->journal->store).first, only_losses);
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
