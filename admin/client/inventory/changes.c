/* Putting a topic or a consumer group into one replica group. */
#include <inttypes.h>

#include "admin/client/consumers.h"
#include "admin/client/inventory/inventory.h"
#include "common/memory.h"

/* NO_BYTES for the share makes the group pull. */
static bool put_mode(struct asker asker, const struct inventory *target, struct bytes group,
                     struct bytes topic, struct bytes share, struct error *err)
{
    struct buffer body = {0};
    json_open_object(&body);
    json_put_text_field(&body, "topic", topic);
    json_put_text_field(&body, "consumerGroup", group);
    json_put_text_field(&body, "mode", bytes_of(share.data ? "POP" : "PULL"));
    json_put_key(&body, BYTES("popShareQueueNum"));
    json_put_raw(&body, share.data ? share : BYTES("0"));
    json_close_object(&body);
    bool ok = tell_master(asker, target->group, REQ_SET_MESSAGE_REQUEST_MODE, NULL,
                          buffer_bytes(&body), err);
    buffer_free(&body);
    return ok;
}

/* Returns whether it is new. No topic begins with a space, so these keys stand apart. */
static bool note_offset(struct inventory *inventory, struct bytes reader, int64_t queue_id)
{
    char *key = text_format(" %.*s@%" PRId64, BYTES_ARG(reader), queue_id);
    bool is_new = !sorted_get(&inventory->offsets.view, bytes_of(key));
    traits_put(&inventory->offsets, "", bytes_of(key), NO_BYTES);
    free(key);
    return is_new;
}

static bool need_offsets(struct asker asker, struct inventory *inventory, struct error *err)
{
    if (inventory->has_offsets)
        return true;
    const struct json *root =
        ask_group_json(asker, inventory->group, REQ_GET_ALL_CONSUMER_OFFSET, NULL, err);
    JSON_FOREACH (member, json_field(root, "offsetTable")) {
        traits_put(&inventory->offsets, "", json_text(member->key), NO_BYTES);
        JSON_FOREACH (queue, member)
            (void)note_offset(inventory, json_text(member->key), json_int(queue->key, -1));
    }
    json_free(root);
    inventory->has_offsets = root != NULL;
    return inventory->has_offsets;
}

/* A consumer that has no offset may start at a queue's end, and skip what came before it looked. */
static bool start_reader(struct asker asker, struct inventory *target, struct bytes reader,
                         const char *topic, int64_t queues, struct error *err)
{
    struct bytes group = bytes_after(reader, strlen(topic) + 1);
    bool ok = true;
    for (int64_t id = 0; ok && id < queues; id++) {
        if (!note_offset(target, reader, id))
            continue;
        struct fields fields = {0};
        fields_add(&fields, "consumerGroup", group);
        fields_add(&fields, "topic", bytes_of(topic));
        fields_add_int(&fields, "queueId", id);
        fields_add_int(&fields, "commitOffset", 0);
        ok = tell_master(asker, target->group, REQ_UPDATE_CONSUMER_OFFSET, &fields, NO_BYTES, err);
    }
    return ok;
}

/* Each as "topic@group". A deleted group may have left its offsets. */
static void list_readers(const struct inventory *inventory, const char *topic,
                         struct name_list *readers)
{
    char *text = text_format("%s@", topic);
    struct bytes prefix = bytes_of(text);
    struct sorted_cursor at = sorted_seek(&inventory->offsets.view, prefix);
    for (const struct sorted_entry *entry; (entry = sorted_next(&inventory->offsets.view, &at)) &&
                                           bytes_start_with(sorted_key(entry), prefix);)
        if (table_get(&inventory->consumer_groups, bytes_after(sorted_key(entry), prefix.size)))
            name_list_add(readers, sorted_key(entry));
    free(text);
}

static bool bring_readers(struct asker asker, struct inventory *source, struct inventory *target,
                          const char *topic, int64_t queues, struct error *err)
{
    if (!need_offsets(asker, source, err) || !need_offsets(asker, target, err))
        return false;
    struct name_list readers = {0};
    list_readers(source, topic, &readers);
    bool ok = true;
    for (size_t i = 0; ok && i < readers.count; i++)
        ok = start_reader(asker, target, bytes_of(readers.names[i]), topic, queues, err);
    name_list_free(&readers);
    return ok;
}

static bool bring_pops(struct asker asker, const struct inventory *source,
                       const struct inventory *target, const char *topic, struct error *err)
{
    SORTED_FOREACH (entry, &source->pops.view) {
        struct bytes popped = sorted_key(entry), group = NO_BYTES;
        bytes_split(&popped, '@', &group);
        if (bytes_equal(popped, bytes_of(topic)) &&
            !sorted_get(&target->pops.view, sorted_key(entry)) &&
            !put_mode(asker, target, group, popped, sorted_value(entry), err))
            return false;
    }
    return true;
}

static bool bring_consumers(struct asker asker, const struct inventories *all,
                            struct inventory *target, const char *topic, int64_t queues,
                            struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < all->count; i++) {
        struct inventory *source = &all->items[i];
        if (source != target && table_get(&source->topics, bytes_of(topic)))
            ok = bring_pops(asker, source, target, topic, err) &&
                 bring_readers(asker, source, target, topic, queues, err);
    }
    return ok;
}

bool inventory_finish_topic(struct asker asker, const struct inventories *all,
                            struct inventory *target, const char *topic, struct error *err)
{
    const struct json *config = table_get(&target->topics, bytes_of(topic));
    return !config ||
           bring_consumers(asker, all, target, topic, json_int_field(config, "readQueueNums", 0),
                           err) ||
           error_context(err, "topic %s", topic);
}

bool inventory_put_topic(struct asker asker, const struct inventories *all,
                         struct inventory *target, const char *topic,
                         const struct sorted_map *traits, struct error *err)
{
    struct sorted_map old = {0};
    struct buffer changes = {0};
    bool is_new = !inventory_topic(target, topic, &old);
    int64_t queues = traits_number(traits, "queues", 0);
    traits_add_attribute_changes(&old, traits, target->is.has_drain, &changes);
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(topic));
    fields_add(&fields, "defaultTopic", BYTES(TEMPLATE_TOPIC));
    fields_add_int(&fields, "readQueueNums", queues);
    fields_add_int(&fields, "writeQueueNums", traits_write_queues(traits));
    fields_add_int(&fields, "perm", traits_permission(traits));
    fields_add(&fields, "topicFilterType",
               bytes_of(traits_get(traits, BYTES("multiTag")).data ? "MULTI_TAG" : "SINGLE_TAG"));
    fields_add_int(&fields, "topicSysFlag", traits_number(traits, "sysFlag", 0));
    fields_add(&fields, "order",
               bytes_of(traits_get(traits, BYTES("ordered")).data ? "true" : "false"));
    if (changes.size)
        fields_add(&fields, "attributes", buffer_bytes(&changes));
    bool ok =
        tell_master(asker, target->group, REQ_UPDATE_AND_CREATE_TOPIC, &fields, NO_BYTES, err);
    buffer_free(&changes);
    sorted_clear(&old);
    if (ok && is_new && !bring_consumers(asker, all, target, topic, queues, err))
        ok = error_hint(
            err, "its consumers may skip messages there until you run 'gantry broker add %s %s'",
            target->group->broker_name, topic);
    return ok || error_context(err, "topic %s", topic);
}

static bool put_modes(struct asker asker, const struct inventory *target, const char *name,
                      const struct sorted_map *old, const struct sorted_map *traits,
                      struct error *err)
{
    const struct sorted_map *sides[] = {traits, old};
    struct bytes prefix = BYTES(TRAIT_POP);
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        SORTED_FOREACH (entry, &sides[i]->view) {
            struct bytes key = sorted_key(entry), share = traits_get(traits, key);
            if (bytes_start_with(key, prefix) && !bytes_equal(share, traits_get(old, key)) &&
                table_get(&target->topics, bytes_after(key, prefix.size)) &&
                !put_mode(asker, target, bytes_of(name), bytes_after(key, prefix.size), share, err))
                return false;
        }
    return true;
}

bool inventory_put_consumer_group(struct asker asker, const struct inventory *target,
                                  const char *name, const struct sorted_map *traits,
                                  struct error *err)
{
    struct sorted_map old = {0};
    struct buffer config = {0};
    inventory_consumer_group(target, name, &old);
    traits_write_consumer_group(bytes_of(name), traits,
                                table_get(&target->consumer_groups, bytes_of(name)), &config);
    bool ok = tell_master(asker, target->group, REQ_UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, NULL,
                          buffer_bytes(&config), err) &&
              put_modes(asker, target, name, &old, traits, err);
    buffer_free(&config);
    sorted_clear(&old);
    return ok || error_context(err, "consumer group %s", name);
}

static bool has_defaults(const struct inventory *inventory, const char *name)
{
    struct sorted_map traits = {0};
    traits_of_consumer_group(table_get(&inventory->consumer_groups, bytes_of(name)), &traits);
    bool is_usual = traits.view.count == 0;
    sorted_clear(&traits);
    return is_usual;
}

/* NULL where the target needs nothing. */
static const struct inventory *source_for(const struct inventories *all,
                                          const struct inventory *target, const char *name)
{
    const struct inventory *found = NULL;
    bool is_served =
        target->is.creates_consumer_groups || table_get(&target->consumer_groups, bytes_of(name));
    for (size_t i = 0; i < all->count && has_defaults(target, name); i++) {
        const struct inventory *other = &all->items[i];
        if (strcmp(other->group->cluster_name, target->group->cluster_name) != 0)
            continue;
        if (!has_defaults(other, name))
            return other;
        if (!is_served && table_get(&other->consumer_groups, bytes_of(name)))
            found = other;
    }
    return found;
}

bool inventory_fill_consumer_groups(struct asker asker, const struct inventories *all,
                                    const struct inventory *target, int64_t *count,
                                    struct error *err)
{
    struct name_list names = {0};
    inventories_list_consumer_groups(all, &names);
    bool ok = true;
    for (size_t i = 0; ok && i < names.count; i++) {
        const struct inventory *source = source_for(all, target, names.names[i]);
        if (!source)
            continue;
        struct sorted_map traits = {0};
        traits_of_consumer_group(table_get(&source->consumer_groups, bytes_of(names.names[i])),
                                 &traits);
        inventory_pops(target, names.names[i], &traits);
        ok = inventory_put_consumer_group(asker, target, names.names[i], &traits, err);
        *count += ok;
        sorted_clear(&traits);
    }
    name_list_free(&names);
    return ok;
}
