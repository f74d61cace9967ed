#include "cli/restore/definition.h"

#include "common/memory.h"
#include "common/pack.h"
#include "node/broker/state/deletions.h"
#include "node/broker/state/names.h"

typedef void (*change_taker)(struct topic_definitions *definitions, struct bytes key,
                             struct bytes value);

static void take_config(struct topic_definitions *definitions, struct bytes key, struct bytes value)
{
    if (!bytes_equal(key, definitions->topic))
        return;
    definitions->current.config.size = 0;
    buffer_add(&definitions->current.config, value);
}

static void take_offset(struct topic_definitions *definitions, struct bytes key, struct bytes value)
{
    struct bytes topic = position_of_key(key).topic;
    if (bytes_equal(topic, definitions->topic) || bytes_start_with(topic, BYTES(RETRY_PREFIX)))
        free(table_put(&definitions->current.offsets, key, bytes_duplicate(value)));
}

/* A later group of a deleted one's name would skip messages by its offsets, and so would a later
 * retry topic. One that is restored goes with its group, and comes back with them. */
static void take_deletion(struct topic_definitions *definitions, struct bytes key,
                          struct bytes value)
{
    (void)value;
    if (key.size == 0 || bytes_start_with(definitions->topic, BYTES(RETRY_PREFIX)))
        return;
    struct bytes name = bytes_after(key, 1);
    bool is_group = key.data[0] == DELETED_GROUP;
    if (!is_group && !bytes_start_with(name, BYTES(RETRY_PREFIX)))
        return;
    struct table kept = {0};
    TABLE_FOREACH (at, &definitions->current.offsets) {
        struct position position = position_of_key(at.key);
        if (bytes_equal(is_group ? position.group : position.topic, name))
            free(at.value);
        else
            table_put(&kept, at.key, at.value);
    }
    table_clear(&definitions->current.offsets, NULL);
    definitions->current.offsets = kept;
}

/* Removals are passed over: a deletion begins with them, and is what a restore undoes. */
static void take_changes(struct topic_definitions *definitions, change_taker take,
                         struct bytes body)
{
    msgpack_unpacked map;
    struct error has_none;
    if (!body.size || !unpack(body, &map, &has_none))
        return;
    const msgpack_object *changes = packed_field(&map.data, "changes");
    for (size_t i = 0; i + 1 < packed_count(changes); i += 2) {
        struct bytes value = packed_bytes(packed_item(changes, i + 1));
        if (value.size)
            take(definitions, packed_bytes(packed_item(changes, i)), value);
    }
    msgpack_unpacked_destroy(&map);
}

static void note(void *arg, const struct record *record)
{
    struct topic_definitions *definitions = arg;
    definitions->noted_end = record->offset + record->size;
    if (bytes_equal(record->topic, BYTES("rmq_sys_gantry_topics")))
        take_changes(definitions, take_config, record->body);
    else if (bytes_equal(record->topic, BYTES("rmq_sys_gantry_offsets")))
        take_changes(definitions, take_offset, record->body);
    else if (bytes_equal(record->topic, BYTES("rmq_sys_gantry_deletions")))
        take_changes(definitions, take_deletion, record->body);
}

static void definition_free(struct topic_definition *definition)
{
    buffer_free(&definition->config);
    table_clear(&definition->offsets, free);
}

static void deleted(void *arg)
{
    struct topic_definitions *definitions = arg;
    definition_free(&definitions->when_deleted);
    definitions->when_deleted = definitions->current;
    definitions->deletion_end = definitions->noted_end;
    definitions->current = (struct topic_definition){0};
}

void topic_definitions_follow(struct topic_definitions *definitions, struct topic_past *past)
{
    const struct loaded_checkpoint *oldest = &past->history->oldest;
    *definitions = (struct topic_definitions){past->topic};
    take_changes(definitions, take_config, checkpoint_part(oldest, "topics"));
    /* Offsets from after the chosen time would have consumers skip messages. */
    if (topic_past_has_oldest(past))
        take_changes(definitions, take_offset, checkpoint_part(oldest, "offsets"));
    past->note = note;
    past->deleted = deleted;
    past->arg = definitions;
}

void topic_definitions_free(struct topic_definitions *definitions)
{
    definition_free(&definitions->current);
    definition_free(&definitions->when_deleted);
}
