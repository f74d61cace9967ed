#include "cli/quarantine/topics.h"

#include "common/memory.h"
#include "node/broker/state/deletions.h"
#include "node/broker/state/map_record.h"
#include "store/offline/floors.h"
#include "store/offline/quarantine.h"

#define TOPICS_TOPIC "rmq_sys_gantry_topics"

/* A queue of which the cut has messages. */
struct cut_queue {
    uint64_t first; /* The queue offset of the first. */
    uint64_t floor; /* The last that the cut gave it, by the record at raised_at. */
    uint64_t raised_at;
    bool is_purged_since;
};

struct cut_topic {
    struct table queues; /* From an id to its struct cut_queue. */
    struct buffer config;
    uint64_t deleted_before; /* Its messages below this log offset went with it. */
    bool is_in_store;
};

static struct cut_topic *need_topic(struct cut_topics *topics, struct bytes name)
{
    struct cut_topic *topic = table_get(&topics->by_name, name);
    if (!topic) {
        topic = NEW(struct cut_topic);
        table_put(&topics->by_name, name, topic);
    }
    return topic;
}

static struct bytes key_of_queue(const int32_t *id)
{
    return (struct bytes){(const uint8_t *)id, sizeof *id};
}

static struct cut_queue *find_queue(const struct cut_topics *topics, struct bytes name, int32_t id)
{
    const struct cut_topic *topic = table_get(&topics->by_name, name);
    return topic ? table_get(&topic->queues, key_of_queue(&id)) : NULL;
}

static void note_message(struct cut_topics *topics, const struct record *record)
{
    if (find_queue(topics, record->topic, record->queue_id))
        return;
    struct cut_queue *queue = NEW(struct cut_queue);
    queue->first = record->queue_offset;
    table_put(&need_topic(topics, record->topic)->queues, key_of_queue(&record->queue_id), queue);
}

static void take_cut_floor(void *arg, struct bytes name, struct queue_floor floor,
                           uint64_t raised_at)
{
    struct cut_queue *queue = find_queue(arg, name, floor.queue_id);
    if (queue && floor.offset > queue->floor)
        *queue = (struct cut_queue){queue->first, floor.offset, raised_at};
}

/* The store's offsets name other messages from the cut on. A purge that reached that far took all
 * that was older than the cut's messages, and may well have been meant for them too. */
static void take_later_floor(void *arg, struct bytes name, struct queue_floor floor,
                             uint64_t raised_at)
{
    const struct cut_topics *topics = arg;
    struct cut_queue *queue = find_queue(topics, name, floor.queue_id);
    if (queue && raised_at >= topics->start && floor.offset >= queue->first)
        queue->is_purged_since = true;
}

static struct map_changes changes_in(struct bytes body)
{
    struct map_changes changes;
    struct error has_none;
    return body.size && map_changes_open(body, &changes, &has_none) ? changes
                                                                    : (struct map_changes){0};
}

static bool note_cut_record(void *arg, const struct record *record, struct error *err)
{
    struct cut_topics *topics = arg;
    (void)err;
    topics->start = MIN_OF(topics->start, record->offset);
    if (record_is_queued(record))
        note_message(topics, record);
    visit_floors_of_record(record, take_cut_floor, topics);
    if (!bytes_equal(record->topic, BYTES(TOPICS_TOPIC)))
        return true;
    struct map_changes changes = changes_in(record->body);
    for (struct bytes name, config; map_changes_next(&changes, &name, &config);) {
        struct cut_topic *topic = need_topic(topics, name);
        if (config.size == 0) {
            topic->deleted_before = record->offset;
            table_clear(&topic->queues, free);
            continue;
        }
        topic->config.size = 0;
        buffer_add(&topic->config, config);
    }
    return true;
}

static void take_topics(struct cut_topics *topics, struct bytes body, uint64_t offset)
{
    struct map_changes changes = changes_in(body);
    for (struct bytes name, config; map_changes_next(&changes, &name, &config);) {
        struct cut_topic *topic = need_topic(topics, name);
        topic->is_in_store = config.size > 0;
        if (!topic->is_in_store && offset >= topics->start)
            topic->deleted_before = UINT64_MAX;
    }
}

/* These notes tell of the deletions that lie before the checkpoint. */
static void take_deletions(struct cut_topics *topics, struct bytes body)
{
    struct map_changes changes = changes_in(body);
    for (struct bytes key, value; map_changes_next(&changes, &key, &value);) {
        struct bytes digits = NO_BYTES;
        int64_t offset = 0;
        bytes_split(&value, ' ', &digits);
        if (key.data[0] == DELETED_TOPIC && bytes_to_int(digits, &offset) &&
            (uint64_t)offset >= topics->start)
            need_topic(topics, bytes_after(key, 1))->deleted_before = UINT64_MAX;
    }
}

static bool note_logged_record(void *arg, const struct record *record)
{
    if (bytes_equal(record->topic, BYTES(TOPICS_TOPIC)))
        take_topics(arg, record->body, record->offset);
    visit_floors_of_record(record, take_later_floor, arg);
    return true;
}

/* Damage in the log must not keep the quarantine's messages from being sent. */
static void pass_over_damage(void *arg, const struct error *what)
{
    (void)arg;
    (void)what;
}

bool cut_topics_read(struct cut_topics *topics, const struct stopped_store *store,
                     const char *folder, struct error *err)
{
    struct loaded_checkpoint newest = {0};
    topics->start = UINT64_MAX;
    bool ok = quarantine_visit(store, folder, note_cut_record, topics, err) &&
              checkpoints_find(store->folder.root, UINT64_MAX, &newest, err);
    if (ok) {
        take_topics(topics, checkpoint_part(&newest, "topics"), 0);
        take_deletions(topics, checkpoint_part(&newest, "deletions"));
        visit_floors_of_checkpoint(&newest, take_later_floor, topics);
        struct inspection inspection = {newest.found ? newest.checkpoint.place.applied : 0,
                                        note_logged_record, pass_over_damage, topics};
        ok = inspect_log(store, &inspection, err);
    }
    buffer_free(&newest.bytes);
    return ok;
}

static void cut_topic_free(void *arg)
{
    struct cut_topic *topic = arg;
    table_clear(&topic->queues, free);
    buffer_free(&topic->config);
    free(topic);
}

void cut_topics_free(struct cut_topics *topics)
{
    table_clear(&topics->by_name, cut_topic_free);
}

bool cut_topic_was_deleted(const struct cut_topics *topics, struct bytes name, uint64_t offset)
{
    const struct cut_topic *topic = name.size ? table_get(&topics->by_name, name) : NULL;
    return topic && offset < topic->deleted_before;
}

bool cut_message_was_purged(const struct cut_topics *topics, const struct record *stored)
{
    const struct cut_queue *queue = find_queue(topics, stored->topic, stored->queue_id);
    return queue && (queue->is_purged_since ||
                     (stored->queue_offset < queue->floor && stored->offset < queue->raised_at));
}

struct bytes cut_topic_config(const struct cut_topics *topics, struct bytes name)
{
    const struct cut_topic *topic = table_get(&topics->by_name, name);
    return topic && topic->config.size ? buffer_bytes(&topic->config) : NO_BYTES;
}

bool cut_topic_is_new(const struct cut_topics *topics, struct bytes name)
{
    const struct cut_topic *topic = table_get(&topics->by_name, name);
    return topic && topic->config.size && !topic->is_in_store;
}
