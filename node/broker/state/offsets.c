#include "node/broker/state/offsets.h"

#include "common/memory.h"

#define GATHER_MS 100

struct offsets {
    const struct journal *journal;
    struct replicated_map *map;
    struct timer *flush_timer;
    bool flush_due;
};

void parse_committed(struct bytes key, struct bytes value, void *parsed)
{
    struct committed *committed = parsed;
    committed->position = position_of_key(key);
    if (!bytes_to_int(value, &committed->offset))
        committed->offset = NO_OFFSET;
}

void stage_committed(struct replicated_map *map, struct position position, int64_t offset)
{
    struct position_key room;
    char digits[DECIMAL_MAX_BYTES];
    struct bytes value = {(uint8_t *)digits, format_decimal(digits, offset)};
    replicated_map_put(map, position_key(position, &room), value);
}

static void import_member(struct replicated_map *map, const struct json *member)
{
    struct position position = position_of_key(json_text(member->key));
    JSON_FOREACH (queue, member) {
        struct position_key room;
        position.queue_id = (int32_t)json_int(queue->key, -1);
        if (position.queue_id >= 0 && json_int(queue, NO_OFFSET) >= 0)
            replicated_map_import(map, position_key(position, &room), queue->text);
    }
}

static void free_buffer(void *buffer)
{
    buffer_free(buffer);
    free(buffer);
}

void write_nested(const struct replicated_map *map, size_t names,
                  void (*write_member)(const void *parsed, struct buffer *out), struct buffer *out)
{
    struct table objects = {0};
    for (struct table_cursor at = {0}; replicated_map_next(map, &at);) {
        struct position position = position_of_key(at.key);
        struct bytes name = {at.key.data,
                             position.topic.size + (names > 1 ? 1 + position.group.size : 0)};
        struct buffer *object = table_get(&objects, name);
        if (!object) {
            object = NEW(struct buffer);
            table_put(&objects, name, object);
            json_open_object(object);
        }
        write_member(at.value, object);
    }
    TABLE_FOREACH (at, &objects) {
        json_close_object(at.value);
        json_put_key(out, at.key);
        json_put_raw(out, buffer_bytes(at.value));
    }
    table_clear(&objects, free_buffer);
}

static void write_committed(const void *parsed, struct buffer *out)
{
    const struct committed *committed = parsed;
    json_put_int(out, committed->position.queue_id);
    json_end_key(out);
    json_put_int(out, committed->offset);
}

static void export_members(void *module, struct buffer *out)
{
    write_nested(((struct offsets *)module)->map, 2, write_committed, out);
}

static const struct replicated_map_kind offsets_kind = {
    .name = "offsets",
    .parsed_bytes = sizeof(struct committed),
    .parse = parse_committed,
    .retries = true,
    .config_file = "consumerOffset.json",
    .config_table = "offsetTable",
    .import_member = import_member,
    .export_members = export_members,
};

static void flush_gathered(void *arg)
{
    struct offsets *offsets = arg;
    struct refusal refusal;
    offsets->flush_due =
        journal_is_master(offsets->journal) && !replicated_map_flush(offsets->map, &refusal);
    if (offsets->flush_due)
        timer_once(offsets->flush_timer, GATHER_MS);
}

struct offsets *offsets_new(const struct journal *journal)
{
    struct offsets *offsets = NEW(struct offsets);
    offsets->journal = journal;
    offsets->map = replicated_map_new(journal, &offsets_kind, offsets);
    offsets->flush_timer = timer_new(journal->loop, flush_gathered, offsets);
    return offsets;
}

void offsets_free(struct offsets *offsets)
{
    timer_free(offsets->flush_timer);
    replicated_map_free(offsets->map);
    free(offsets);
}

struct replicated_map *offsets_replicated_map(const struct offsets *offsets)
{
    return offsets->map;
}

int64_t offsets_get(const struct offsets *offsets, struct position position)
{
    struct position_key room;
    const struct committed *found =
        replicated_map_latest(offsets->map, position_key(position, &room));
    return found ? found->offset : NO_OFFSET;
}

void offsets_commit(struct offsets *offsets, struct position position, int64_t offset)
{
    if (offsets_get(offsets, position) == offset)
        return;
    stage_committed(offsets->map, position, offset);
    if (!offsets->flush_due)
        timer_once(offsets->flush_timer, GATHER_MS);
    offsets->flush_due = true;
}

static bool matches(struct bytes key, void *arg)
{
    const struct position *wanted = arg;
    struct position position = position_of_key(key);
    return (!wanted->topic.data || bytes_equal(wanted->topic, position.topic)) &&
           (!wanted->group.data || bytes_equal(wanted->group, position.group));
}

void forget_positions(struct replicated_map *map, struct bytes topic, struct bytes group)
{
    struct position wanted = {.topic = topic, .group = group};
    replicated_map_remove_matching(map, matches, &wanted);
}
