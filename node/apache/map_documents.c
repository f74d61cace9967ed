/* The documents of topics, groups, offsets and request modes. Each is written from a snapshot of
 * its replicated map, so the loop only takes that. */
#include "common/memory.h"
#include "node/apache/document.h"
#include "node/apache/json_file.h"
#include "node/broker/pop/modes.h"

struct map_text {
    struct content content;
    struct buffer start; /* Up to the entries. */
    const struct sorted_view *entries;
    /* Where entries share an object, returns that object's name. */
    struct bytes (*object_of)(struct bytes key);
    void (*write_entry)(const struct sorted_entry *entry, struct buffer *out);
};

static void write_text(const struct content *content, struct stream *stream)
{
    const struct map_text *text = (const struct map_text *)content;
    struct buffer *out = &stream->buffer;
    struct bytes open = NO_BYTES;
    stream_add(stream, buffer_bytes(&text->start));
    SORTED_FOREACH (entry, text->entries) {
        struct bytes object = text->object_of ? text->object_of(sorted_key(entry)) : NO_BYTES;
        if (object.data && !(open.data && bytes_equal(object, open))) {
            if (open.data)
                json_close_object(out);
            json_put_key(out, object);
            json_open_object(out);
            open = object;
        }
        text->write_entry(entry, out);
        if (!stream_spill(stream))
            return;
    }
    if (open.data)
        json_close_object(out);
    json_close_object(out);
    json_close_object(out);
}

static void free_text(struct content *content)
{
    struct map_text *text = (struct map_text *)content;
    sorted_release(text->entries);
    buffer_free(&text->start);
    free(text);
}

static void write_whole(const struct sorted_entry *entry, struct buffer *out)
{
    json_put_key(out, sorted_key(entry));
    json_put_raw(out, sorted_value(entry));
}

static struct map_text *text_new(const struct apache_document *document, bool is_file)
{
    struct map_text *text = NEW(struct map_text);
    *text = (struct map_text){.content = {write_text, free_text},
                              .entries = replicated_map_snapshot(document->map),
                              .write_entry = write_whole};
    struct buffer *out = &text->start;
    /* Apache's slaves take a document only if its version has changed. */
    uint64_t version = is_file ? 0 : store_ends(document->broker->journal->store).applied;
    json_file_open(out, is_file);
    json_open_object_field(out, "dataVersion");
    json_put_int_field(out, "counter", (int64_t)version);
    json_put_int_field(out, "timestamp", 0);
    json_close_object(out);
    json_open_object_field(out, document->kind->table);
    return text;
}

static void seed(const struct apache_document *document, struct apache_state *state)
{
    replicated_map_seed(document->map, &state->entries, state->fingerprint);
}

static int64_t seed_id(const struct apache_document *document)
{
    return replicated_map_seed_id(document->map);
}

static void collect(const struct apache_document *document, struct apache_state *state,
                    struct bytes key, struct buffer *value)
{
    replicated_map_collect(document->map, &state->entries, key, buffer_bytes(value));
    buffer_free(value);
}

static void parse_topics(const struct apache_document *document, const struct json *table,
                         struct apache_state *state)
{
    JSON_FOREACH (member, table) {
        struct buffer value = {0};
        topic_rewrite(json_text(member->key), member, &value);
        collect(document, state, json_text(member->key), &value);
    }
}

static struct content *write_topics(const struct apache_document *document, bool is_file)
{
    struct map_text *text = text_new(document, is_file);
    topics_write_built_in(document->broker->metadata.topics, PERM_ALL, &text->start);
    return &text->content;
}

const struct document_kind topics_document = {
    "topics.json", "topicConfigTable", NULL, parse_topics, seed, seed_id, write_topics};

static void parse_groups(const struct apache_document *document, const struct json *table,
                         struct apache_state *state)
{
    JSON_FOREACH (member, table) {
        struct buffer value = {0};
        json_put_value(&value, member);
        collect(document, state, json_text(member->key), &value);
    }
}

static struct content *write_groups(const struct apache_document *document, bool is_file)
{
    return &text_new(document, is_file)->content;
}

const struct document_kind groups_document = {"subscriptionGroup.json",
                                              "subscriptionGroupTable",
                                              NULL,
                                              parse_groups,
                                              seed,
                                              seed_id,
                                              write_groups};

static void parse_offsets(const struct apache_document *document, const struct json *table,
                          struct apache_state *state)
{
    JSON_FOREACH (member, table) {
        struct position position = position_of_key(json_text(member->key));
        JSON_FOREACH (queue, member) {
            struct position_key room;
            position.queue_id = (int32_t)json_int(queue->key, -1);
            if (position.queue_id >= 0 && json_int(queue, NO_OFFSET) >= 0)
                replicated_map_collect(document->map, &state->entries,
                                       position_key(position, &room), queue->text);
        }
    }
}

static struct bytes topic_and_group_of(struct bytes key)
{
    struct position position = position_of_key(key);
    return (struct bytes){key.data, position.topic.size + 1 + position.group.size};
}

static void write_offset(const struct sorted_entry *entry, struct buffer *out)
{
    json_put_int(out, position_of_key(sorted_key(entry)).queue_id);
    json_end_key(out);
    json_put_int(out, ((const struct committed *)entry->extra)->offset);
}

static struct content *write_offsets(const struct apache_document *document, bool is_file)
{
    struct map_text *text = text_new(document, is_file);
    text->object_of = topic_and_group_of;
    text->write_entry = write_offset;
    return &text->content;
}

const struct document_kind offsets_document = {
    "consumerOffset.json", "offsetTable", NULL, parse_offsets, seed, seed_id, write_offsets};

static void parse_modes(const struct apache_document *document, const struct json *table,
                        struct apache_state *state)
{
    JSON_FOREACH (topic, table)
        JSON_FOREACH (member, topic) {
            struct position_key room;
            struct buffer value = {0};
            struct bytes key = mode_encode(member, &room, &value);
            collect(document, state, key, &value);
        }
}

static struct bytes topic_of(struct bytes key)
{
    return position_of_key(key).topic;
}

static void write_mode(const struct sorted_entry *entry, struct buffer *out)
{
    const struct consume_mode *mode = (const struct consume_mode *)entry->extra;
    struct position position = position_of_key(sorted_key(entry));
    json_put_key(out, position.group);
    json_open_object(out);
    json_put_text_field(out, "consumerGroup", position.group);
    json_put_text_field(out, "mode", bytes_of(request_mode_names[mode->mode]));
    json_put_int_field(out, "popShareQueueNum", mode->share);
    json_put_text_field(out, "topic", position.topic);
    json_close_object(out);
}

static struct content *write_modes(const struct apache_document *document, bool is_file)
{
    struct map_text *text = text_new(document, is_file);
    text->object_of = topic_of;
    text->write_entry = write_mode;
    return &text->content;
}

const struct document_kind modes_document = {"messageRequestMode.json",
                                             "messageRequestModeMap",
                                             NULL,
                                             parse_modes,
                                             seed,
                                             seed_id,
                                             write_modes};

void document_restore(const struct apache_document *document)
{
    const struct document_kind *kind = document->kind;
    const struct json *root = json_file_read_ours(document->broker->journal->store, kind->file);
    if (!root)
        return;
    struct apache_state state = {0};
    kind->parse(document, json_field(root, kind->table), &state);
    json_free(root);
    replicated_map_restore(document->map, &state.entries.view);
    sorted_clear(&state.entries);
}
