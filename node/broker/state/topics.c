#include "node/broker/state/topics.h"

#include "common/memory.h"

struct topics {
    const struct journal *journal;
    struct replicated_map *map;
    struct table built_in;
    bool may_drop_duplicates;
    void (*changed)(void *arg, struct bytes name);
    void *changed_arg;
    void (*creating)(void *arg, struct bytes name);
    void *creating_arg;
};

void topic_write(const struct topic *topic, int permission_cap, struct buffer *out)
{
    json_open_object(out);
    json_put_key(out, BYTES("attributes"));
    json_put_raw(out, topic->attributes.size ? topic->attributes : BYTES("{}"));
    keep_rule_write(&topic->keep, out);
    if (topic->duplicate_window_id)
        json_put_int_field(out, "gantryWindowId", topic->duplicate_window_id);
    json_put_bool_field(out, "order", topic->ordered);
    json_put_int_field(out, "perm", topic->permission & permission_cap);
    json_put_int_field(out, "readQueueNums", topic->read_queues);
    json_put_text_field(out, "topicFilterType",
                        topic->multi_tag ? BYTES("MULTI_TAG") : BYTES("SINGLE_TAG"));
    json_put_text_field(out, "topicName", topic->name);
    json_put_int_field(out, "topicSysFlag", topic->sys_flag);
    json_put_int_field(out, "writeQueueNums", topic->write_queues);
    json_close_object(out);
}

static int32_t queue_count(const struct json *config, const char *key)
{
    int64_t count = json_int_field(config, key, 16);
    return (int32_t)MAX_OF(0, MIN_OF(count, TOPIC_MAX_QUEUES));
}

/* The result's attributes borrow from attributes. */
static struct topic read_config(struct bytes name, const struct json *config,
                                struct buffer *attributes)
{
    const struct json *given = json_field(config, "attributes");
    if (given && given->type == JSON_OBJECT && given->first)
        json_put_value(attributes, given);
    return (struct topic){
        .name = name,
        .read_queues = queue_count(config, "readQueueNums"),
        .write_queues = queue_count(config, "writeQueueNums"),
        .permission = (int)json_int_field(config, "perm", PERM_READ | PERM_WRITE) & PERM_ALL,
        .sys_flag = (int32_t)json_int_field(config, "topicSysFlag", 0),
        .ordered = json_bool_field(config, "order", false),
        .multi_tag = bytes_equal(json_text_field(config, "topicFilterType"), BYTES("MULTI_TAG")),
        .attributes = buffer_bytes(attributes),
        .message_type = message_type_of_topic(json_text_field(given, MESSAGE_TYPE_ATTRIBUTE)),
        .duplicate_window_ms = json_int_field(given, DUPLICATE_WINDOW_ATTRIBUTE, 0),
        .duplicate_window_id = json_int_field(config, "gantryWindowId", 0),
        .keep = keep_rule_read(config),
    };
}

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    struct error err;
    struct buffer attributes = {0};
    const struct json *config = json_parse(value, &err);
    struct topic *topic = parsed;
    *topic = read_config(key, config, &attributes);
    topic->attributes.data =
        attributes.size ? memmem(value.data, value.size, attributes.data, attributes.size) : NULL;
    if (!topic->attributes.data)
        topic->attributes = NO_BYTES;
    buffer_free(&attributes);
    if (config)
        json_free(config);
}

void topic_rewrite(struct bytes name, const struct json *config, struct buffer *out)
{
    struct buffer attributes = {0};
    struct topic topic = read_config(name, config, &attributes);
    topic_write(&topic, PERM_ALL, out);
    buffer_free(&attributes);
}

void topics_write_built_in(const struct topics *topics, int permission_cap, struct buffer *out)
{
    TABLE_FOREACH (at, &topics->built_in) {
        if (replicated_map_get(topics->map, at.key))
            continue;
        json_put_key(out, at.key);
        topic_write(at.value, permission_cap, out);
    }
}

void topics_write_all(const struct topics *topics, int permission_cap, struct buffer *out)
{
    topics_write_built_in(topics, permission_cap, out);
    SORTED_FOREACH (entry, replicated_map_view(topics->map)) {
        const struct topic *topic = (const struct topic *)entry->extra;
        json_put_key(out, sorted_key(entry));
        if (topic->permission & ~permission_cap)
            topic_write(topic, permission_cap, out);
        else
            json_put_raw(out, sorted_value(entry));
    }
}

static void changed(void *module, struct bytes key)
{
    struct topics *topics = module;
    const struct topic *topic = key.size ? replicated_map_get(topics->map, key) : NULL;
    topics->may_drop_duplicates |= topic && topic->duplicate_window_ms;
    if (topics->changed)
        topics->changed(topics->changed_arg, key);
}

static const struct replicated_map_kind topics_kind = {
    .name = "topics",
    .parsed_bytes = sizeof(struct topic),
    .parse = parse,
    .changed = changed,
    .is_hashed = true,
};

static void add_built_in(struct topics *topics, const char *name, int64_t queues, int permission)
{
    struct bytes text = bytes_of(name);
    struct topic *topic = allocate(sizeof *topic + text.size);
    memcpy(topic + 1, text.data, text.size);
    *topic = (struct topic){.name = {(uint8_t *)(topic + 1), text.size},
                            .read_queues = (int32_t)queues,
                            .write_queues = (int32_t)queues,
                            .permission = permission};
    free(table_put(&topics->built_in, text, topic));
}

static void add_built_ins(struct topics *topics, const struct node_settings *settings)
{
    const int open = PERM_READ | PERM_WRITE;
    if (settings->auto_create_topics)
        add_built_in(topics, "TBW102", settings->default_queues, PERM_ALL);
    if (settings->trace_topic_enabled)
        add_built_in(topics, settings->trace_topic, 1, open);
    add_built_in(topics, settings->cluster_name, 16,
                 settings->cluster_topic_enabled ? PERM_ALL : PERM_INHERIT);
    add_built_in(topics, settings->broker_name, 1,
                 settings->broker_topic_enabled ? PERM_ALL : PERM_INHERIT);
    add_built_in(topics, "BenchmarkTest", 1024, open);
    char *replies = text_format("%s_REPLY_TOPIC", settings->cluster_name);
    add_built_in(topics, replies, 1, open);
    free(replies);
}

struct topics *topics_new(const struct journal *journal, const struct node_settings *settings)
{
    struct topics *topics = NEW(struct topics);
    topics->journal = journal;
    topics->map = replicated_map_new(journal, &topics_kind, topics);
    add_built_ins(topics, settings);
    return topics;
}

void topics_free(struct topics *topics)
{
    replicated_map_free(topics->map);
    table_clear(&topics->built_in, free);
    free(topics);
}

struct replicated_map *topics_replicated_map(const struct topics *topics)
{
    return topics->map;
}

void topics_watch(struct topics *topics, void (*watcher)(void *arg, struct bytes name), void *arg)
{
    topics->changed = watcher;
    topics->changed_arg = arg;
}

void topics_watch_creations(struct topics *topics, void (*creating)(void *arg, struct bytes name),
                            void *arg)
{
    topics->creating = creating;
    topics->creating_arg = arg;
}

const struct topic *topics_find(const struct topics *topics, struct bytes name)
{
    const struct topic *topic = replicated_map_latest(topics->map, name);
    return topic ? topic : table_get(&topics->built_in, name);
}

const struct topic *topics_find_applied(const struct topics *topics, struct bytes name)
{
    const struct topic *topic = replicated_map_get(topics->map, name);
    return topic ? topic : table_get(&topics->built_in, name);
}

const struct topic *topics_need(const struct topics *topics, struct bytes name,
                                struct refusal *refusal)
{
    const struct topic *topic = topics_find(topics, name);
    if (!topic)
        refuse(refusal, REASON_NO_SUCH_TOPIC,
               "topic %.*s does not exist; create it with: gantry topic create", BYTES_ARG(name));
    return topic;
}

bool topics_may_drop_duplicates(const struct topics *topics)
{
    return topics->may_drop_duplicates;
}

bool topics_is_built_in(const struct topics *topics, struct bytes name)
{
    return table_get(&topics->built_in, name) != NULL;
}

void topics_list_built_in(const struct topics *topics, struct table *names)
{
    TABLE_FOREACH (at, &topics->built_in)
        table_put(names, at.key, at.value);
}

bool topics_put(struct topics *topics, const struct topic *topic, struct refusal *refusal)
{
    bool is_new = !topics_find(topics, topic->name);
    if (is_new && replicated_map_count(topics->map) >= TOPICS_MAX)
        return refuse(refusal, REASON_LIMIT_REACHED,
                      "this group of nodes has its limit of %d topics; delete some or add a group",
                      TOPICS_MAX);
    if (is_new && topics->creating && journal_admits(topics->journal, refusal))
        topics->creating(topics->creating_arg, topic->name);
    struct buffer value = {0};
    topic_write(topic, PERM_ALL, &value);
    replicated_map_put(topics->map, topic->name, buffer_bytes(&value));
    buffer_free(&value);
    return replicated_map_flush(topics->map, refusal);
}

bool topics_ensure(struct topics *topics, struct bytes name, int32_t queues,
                   struct refusal *refusal)
{
    struct topic topic = {.name = name,
                          .read_queues = queues,
                          .write_queues = queues,
                          .permission = PERM_READ | PERM_WRITE};
    return topics_find(topics, name) || topics_put(topics, &topic, refusal);
}

bool topics_check_may_keep(const struct topics *topics, struct refusal *refusal)
{
    return store_format(topics->journal->store) >= 2 ||
           refuse(refusal, REASON_TURNED_OFF,
                  "a topic's own retention, and a purge, need every node of the group to run this "
                  "release; finish the upgrade first");
}

bool topics_keep_copies(struct topics *topics, struct bytes name, struct bytes origin,
                        struct refusal *refusal)
{
    const struct topic *from = origin.size ? topics_find(topics, origin) : NULL;
    int64_t keep_ms = from ? MAX_OF(from->keep.ms, from->keep.copied_ms) : 0;
    const struct topic *found = keep_ms ? topics_find(topics, name) : NULL;
    if (!found || found->keep.copied_ms >= keep_ms)
        return true;
    struct topic topic = *found;
    topic.name = name;
    topic.keep.copied_ms = keep_ms;
    return topics_put(topics, &topic, refusal);
}

bool topics_remove(struct topics *topics, struct bytes name, struct refusal *refusal)
{
    if (!journal_admits(topics->journal, refusal))
        return false;
    replicated_map_remove(topics->map, name);
    if (!replicated_map_flush(topics->map, refusal))
        return false;
    refusal->reason = REASON_NOT_WRITABLE;
    return store_append_topic_drop(topics->journal->store, name, &refusal->why) == APPEND_OK;
}
