/* A key is the kind's letter and the name. A value is the log's end at the time, in decimal, and
 * then " begun" until the deletion is finished. */
#include "node/broker/state/deletions.h"

#include "common/memory.h"
#include "store/archive/archive.h"
#include "store/properties.h"

#define SINCE_FORMAT 2
#define PRUNE_MS 60000
#define PRUNED_AT_ONCE 4096

struct deletion {
    int64_t offset;
    bool finished;
};

struct deletions {
    const struct journal *journal;
    struct replicated_map *map;
    struct table unfinished;
    struct table closed;
    struct timer *prune_timer;
    uint64_t changes;
};

struct deletion_key {
    uint8_t text[1 + RETRY_TOPIC_MAX_BYTES];
};

static struct bytes key_of(enum deleted_kind kind, struct bytes name, struct deletion_key *room)
{
    if (name.size == 0 || name.size > RETRY_TOPIC_MAX_BYTES)
        return NO_BYTES;
    room->text[0] = (uint8_t)kind;
    memcpy(room->text + 1, name.data, name.size);
    return (struct bytes){room->text, 1 + name.size};
}

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    struct deletion *deletion = parsed;
    struct bytes digits = NO_BYTES;
    bytes_split(&value, ' ', &digits);
    bytes_to_int(digits, &deletion->offset);
    deletion->finished = value.size == 0;
}

static void index_unfinished(void *module, struct bytes key)
{
    struct deletions *deletions = module;
    const struct deletion *deletion = key.size ? replicated_map_latest(deletions->map, key) : NULL;
    deletions->changes += deletion != NULL;
    if (key.size == 0)
        table_clear(&deletions->unfinished, NULL);
    else if (deletion && !deletion->finished && key.size <= sizeof(struct deletion_key))
        table_put(&deletions->unfinished, key, deletions);
    else
        table_remove(&deletions->unfinished, key);
}

static const struct replicated_map_kind deletions_kind = {
    .name = "deletions",
    .parsed_bytes = sizeof(struct deletion),
    .parse = parse,
    .latest_changed = index_unfinished,
};

static bool note(struct deletions *deletions, enum deleted_kind kind, struct bytes name,
                 bool finished, struct refusal *refusal)
{
    const struct store *store = deletions->journal->store;
    if (store_format(store) < SINCE_FORMAT)
        return true;
    struct deletion_key room;
    struct buffer value = {0};
    buffer_add_decimal(&value, (int64_t)store_ends(store).appended);
    buffer_add(&value, finished ? NO_BYTES : BYTES(" begun"));
    if (finished && kind == DELETED_GROUP)
        replicated_map_remove(deletions->map, key_of(kind, name, &room));
    else
        replicated_map_put(deletions->map, key_of(kind, name, &room), buffer_bytes(&value));
    buffer_free(&value);
    return replicated_map_flush(deletions->map, refusal);
}

bool deletions_begin(struct deletions *deletions, enum deleted_kind kind, struct bytes name,
                     struct refusal *refusal)
{
    return note(deletions, kind, name, false, refusal);
}

bool deletions_finish(struct deletions *deletions, enum deleted_kind kind, struct bytes name,
                      struct refusal *refusal)
{
    return note(deletions, kind, name, true, refusal);
}

bool deletions_find_unfinished(const struct deletions *deletions, struct table *found,
                               enum deleted_kind *kind, struct bytes *name,
                               uint8_t room[RETRY_TOPIC_MAX_BYTES])
{
    struct table_cursor at = {0};
    if (store_format(deletions->journal->store) < SINCE_FORMAT)
        return false;
    do {
        if (!table_next(&deletions->unfinished, &at))
            return false;
    } while (table_put(found, at.key, found));
    *kind = at.key.data[0] == DELETED_GROUP ? DELETED_GROUP : DELETED_TOPIC;
    memcpy(room, at.key.data + 1, at.key.size - 1);
    *name = (struct bytes){room, at.key.size - 1};
    return true;
}

void deletions_close(struct deletions *deletions, enum deleted_kind kind, struct bytes name,
                     bool is_closed)
{
    struct deletion_key room;
    if (is_closed)
        table_put(&deletions->closed, key_of(kind, name, &room), deletions);
    else
        table_remove(&deletions->closed, key_of(kind, name, &room));
}

bool deletions_check_open(const struct deletions *deletions, struct position position,
                          struct refusal *refusal)
{
    struct deletion_key room;
    if (deletions->closed.count == 0)
        return true;
    if (table_get(&deletions->closed, key_of(DELETED_TOPIC, position.topic, &room)))
        return refuse(refusal, REASON_OVERLOADED, "topic %.*s is being deleted",
                      BYTES_ARG(position.topic));
    if (table_get(&deletions->closed, key_of(DELETED_GROUP, position.group, &room)))
        return refuse(refusal, REASON_OVERLOADED, "group %.*s is being deleted",
                      BYTES_ARG(position.group));
    return true;
}

static bool was_deleted_after(const struct deletions *deletions, struct bytes topic,
                              uint64_t offset)
{
    struct deletion_key room;
    struct bytes key = key_of(DELETED_TOPIC, topic, &room);
    const struct deletion *deletion = key.size ? replicated_map_latest(deletions->map, key) : NULL;
    return deletion && offset < (uint64_t)deletion->offset;
}

bool deletions_cover(const struct deletions *deletions, const struct record *record)
{
    if (replicated_map_count(deletions->map) == 0)
        return false;
    struct bytes properties = record->properties;
    struct bytes topic = topic_is_closed(record->topic)
                             ? properties_get(properties, BYTES("REAL_TOPIC"))
                             : record->topic;
    return was_deleted_after(deletions, topic, record->offset) ||
           (bytes_start_with(topic, BYTES(RETRY_PREFIX)) &&
            was_deleted_after(deletions, properties_get(properties, BYTES("RETRY_TOPIC")),
                              record->offset));
}

const struct deletions *deletions_for_readers(const struct deletions *deletions, struct bytes topic)
{
    bool is_shared =
        bytes_start_with(topic, BYTES(RETRY_PREFIX)) || bytes_equal(topic, BYTES(GIVEN_UP_TOPIC));
    return is_shared ? deletions : NULL;
}

uint64_t deletions_changes(const struct deletions *deletions)
{
    return deletions->changes;
}

static void prune(void *arg)
{
    struct deletions *deletions = arg;
    const struct store *store = deletions->journal->store;
    if (!journal_is_master(deletions->journal) || replicated_map_count(deletions->map) == 0)
        return;
    /* A deleted topic's retries outlive the log in their groups' topics. */
    uint64_t first =
        MIN_OF(store_ends(store).first, archive_first_offset(store, BYTES(RETRY_PREFIX)));
    size_t count = 0;
    SORTED_FOREACH (entry, replicated_map_view(deletions->map)) {
        const struct deletion *latest = replicated_map_latest(deletions->map, sorted_key(entry));
        if (!latest || !latest->finished || (uint64_t)latest->offset > first)
            continue;
        replicated_map_remove(deletions->map, sorted_key(entry));
        if (++count == PRUNED_AT_ONCE)
            break;
    }
    struct refusal refusal;
    (void)replicated_map_flush(deletions->map, &refusal);
}

struct deletions *deletions_new(const struct journal *journal)
{
    struct deletions *deletions = NEW(struct deletions);
    deletions->journal = journal;
    deletions->map = replicated_map_new(journal, &deletions_kind, deletions);
    deletions->prune_timer = timer_new(journal->loop, prune, deletions);
    timer_every(deletions->prune_timer, PRUNE_MS);
    return deletions;
}

void deletions_free(struct deletions *deletions)
{
    timer_free(deletions->prune_timer);
    replicated_map_free(deletions->map);
    table_clear(&deletions->unfinished, NULL);
    table_clear(&deletions->closed, NULL);
    free(deletions);
}
