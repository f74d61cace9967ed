#include "cli/restore/definition.h"

#include "common/memory.h"
#include "common/pack.h"
#include "node/broker/state/position.h"

/* Removals are passed over: a deletion begins with them, and is what a restore undoes. */
static void take_changes(struct topic_definitions *definitions, bool of_topics, struct bytes body)
{
    struct topic_definition *current = &definitions->current;
    msgpack_unpacked map;
    struct error has_none;
    if (!body.size || !unpack(body, &map, &has_none))
        return;
    const msgpack_object *changes = packed_field(&map.data, "changes");
    for (size_t i = 0; i + 1 < packed_count(changes); i += 2) {
        struct bytes key = packed_bytes(packed_item(changes, i));
        struct bytes value = packed_bytes(packed_item(changes, i + 1));
        if (!value.size ||
            !bytes_equal(of_topics ? key : position_of_key(key).topic, definitions->topic))
            continue;
        if (of_topics) {
            current->config.size = 0;
            buffer_add(&current->config, value);
        } else {
            free(table_put(&current->offsets, key, bytes_duplicate(value)));
        }
    }
    msgpack_unpacked_destroy(&map);
}

static void note(void *definitions, const struct record *record)
{
    bool of_topics = bytes_equal(record->topic, BYTES("rmq_sys_gantry_topics"));
    if (of_topics || bytes_equal(record->topic, BYTES("rmq_sys_gantry_offsets")))
        take_changes(definitions, of_topics, record->body);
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
    definitions->current = (struct topic_definition){0};
}

void topic_definitions_follow(struct topic_definitions *definitions, struct topic_past *past)
{
    const struct loaded_checkpoint *oldest = &past->history->oldest;
    *definitions = (struct topic_definitions){past->topic};
    take_changes(definitions, true, checkpoint_part(oldest, "topics"));
    /* Offsets from after the chosen time would have consumers skip messages. */
    if (oldest->found && oldest->checkpoint.place.last_ms <= past->until_ms)
        take_changes(definitions, false, checkpoint_part(oldest, "offsets"));
    past->note = note;
    past->deleted = deleted;
    past->arg = definitions;
}

void topic_definitions_free(struct topic_definitions *definitions)
{
    definition_free(&definitions->current);
    definition_free(&definitions->when_deleted);
}
