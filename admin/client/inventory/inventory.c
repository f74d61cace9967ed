#include "admin/client/inventory/inventory.h"

#include "admin/client/consumers.h"
#include "common/memory.h"
#include "common/settings/properties.h"
#include "store/record.h"

static bool note_setting(void *context, struct bytes key, struct bytes value, size_t line,
                         struct error *err)
{
    (void)line;
    (void)err;
    struct group_traits *is = context;
    int64_t permission;
    if (bytes_equal(key, BYTES("brokerDrain"))) {
        is->has_drain = true;
        if (!bytes_equal(value, BYTES("off")))
            is->intake = bytes_equal(value, BYTES("closed")) ? INTAKE_CLOSED : INTAKE_UNROUTED;
    } else if (bytes_equal(key, BYTES("brokerPermission"))) {
        if (bytes_to_int(value, &permission) && !(permission & ROUTE_WRITABLE))
            is->intake = MAX_OF(is->intake, INTAKE_READ_ONLY);
    } else if (bytes_equal(key, BYTES("autoCreateSubscriptionGroup"))) {
        is->creates_consumer_groups = bytes_equal(value, BYTES("true"));
    } else if (bytes_equal(key, BYTES("aclEnable")) ||
               bytes_equal(key, BYTES("authenticationEnabled"))) {
        is->is_guarded |= bytes_equal(value, BYTES("true"));
    } else if (bytes_equal(key, BYTES("authorizationEnabled"))) {
        is->has_policies = bytes_equal(value, BYTES("true"));
    }
    return true;
}

/* Apache's broker escapes nothing, so a line of its that does not parse is passed over. */
bool inquire_group_traits(struct asker asker, const struct listed_group *group,
                          struct group_traits *out, struct error *err)
{
    struct frame *response = ask_group(asker, group, REQ_GET_BROKER_CONFIG, NULL, err);
    bool ok = response &&
              (response->code == RES_SUCCESS || remote_refusal(group->broker_name, response, err));
    struct error ignored;
    *out = (struct group_traits){0};
    for (struct bytes rest = ok ? response->body : NO_BYTES, line; bytes_split(&rest, '\n', &line);)
        (void)properties_file_parse(line, note_setting, out, &ignored);
    out->has_policies |= out->is_guarded && out->has_drain;
    free(response);
    return ok;
}

static const struct json *index_table(struct asker asker, const struct listed_group *group,
                                      int code, const char *member, struct table *index,
                                      struct error *err)
{
    const struct json *root = ask_group_json(asker, group, code, NULL, err);
    JSON_FOREACH (item, json_field(root, member))
        if (json_text(item->key).size)
            table_put(index, json_text(item->key), (void *)item);
    return root;
}

/* Apache 4.9 has no POP. */
static bool inquire_pops(struct asker asker, struct inventory *inventory, struct error *err)
{
    struct frame *response =
        ask_group(asker, inventory->group, REQ_GET_ALL_MESSAGE_REQUEST_MODE, NULL, err);
    if (response && response->code == RES_REQUEST_CODE_NOT_SUPPORTED) {
        free(response);
        return true;
    }
    const struct json *root = json_of_answer(inventory->group->broker_name, response, err);
    if (!root)
        return false;
    JSON_FOREACH (topic, json_field(root, "messageRequestModeMap"))
        JSON_FOREACH (mode, topic) {
            if (!bytes_equal(json_text_field(mode, "mode"), BYTES("POP")))
                continue;
            char *prefix = text_format("%.*s@", BYTES_ARG(json_text(mode->key)));
            char room[DECIMAL_MAX_BYTES];
            int64_t share = MAX_OF(json_int_field(mode, "popShareQueueNum", 0), 0);
            traits_put(&inventory->pops, prefix, json_text(topic->key),
                       (struct bytes){(uint8_t *)room, format_decimal(room, share)});
            free(prefix);
        }
    json_free(root);
    return true;
}

static bool inquire_inventory(struct asker asker, struct inventory *inventory, struct error *err)
{
    const struct listed_group *group = inventory->group;
    if (!inquire_group_traits(asker, group, &inventory->is, err))
        return false;
    inventory->topics_root = index_table(asker, group, REQ_GET_ALL_TOPIC_CONFIG, "topicConfigTable",
                                         &inventory->topics, err);
    if (!inventory->topics_root)
        return false;
    inventory->groups_root =
        index_table(asker, group, REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG, "subscriptionGroupTable",
                    &inventory->consumer_groups, err);
    return inventory->groups_root && inquire_pops(asker, inventory, err);
}

bool inquire_inventories(struct asker asker, const struct group_list *cluster,
                         struct inventories *out, struct error *err)
{
    *out = (struct inventories){cluster, allocate_zeroed(cluster->count + 1, sizeof *out->items),
                                cluster->count};
    for (size_t i = 0; i < out->count; i++) {
        out->items[i].group = &cluster->groups[i];
        if (!inquire_inventory(asker, &out->items[i], err))
            return false;
    }
    return true;
}

bool inquire_one_inventory(struct asker asker, const struct listed_group *group,
                           struct inventories *out, struct error *err)
{
    *out = (struct inventories){
        &out->lone_cluster, NEW(struct inventory), 1, {&out->lone_group, 1}, *group};
    out->items->group = &out->lone_group;
    return inquire_inventory(asker, out->items, err);
}

void inventories_free(struct inventories *all)
{
    for (size_t i = 0; i < all->count; i++) {
        struct inventory *inventory = &all->items[i];
        table_clear(&inventory->topics, NULL);
        table_clear(&inventory->consumer_groups, NULL);
        sorted_clear(&inventory->pops);
        sorted_clear(&inventory->offsets);
        json_free(inventory->topics_root);
        json_free(inventory->groups_root);
    }
    free(all->items);
    *all = (struct inventories){0};
}

struct inventory *inventories_find(const struct inventories *all, const char *broker_name)
{
    for (size_t i = 0; i < all->count; i++)
        if (strcmp(all->items[i].group->broker_name, broker_name) == 0)
            return &all->items[i];
    return NULL;
}

bool is_own_topic(struct bytes topic, const struct group_list *cluster)
{
    return is_built_in_topic(topic, cluster) ||
           bytes_start_with(topic, BYTES(DEAD_LETTER_PREFIX)) ||
           bytes_equal(topic, BYTES("CHECKPOINT_TOPIC"));
}

bool is_failure_topic(struct bytes topic)
{
    return bytes_start_with(topic, BYTES(RETRY_PREFIX)) ||
           bytes_start_with(topic, BYTES(DEAD_LETTER_PREFIX));
}

static bool has_attributes(const struct json *config)
{
    return json_first(json_field(config, "attributes")) != NULL;
}

bool inventories_define(const struct inventories *all, struct bytes topic)
{
    for (size_t i = 0; is_failure_topic(topic) && i < all->count; i++)
        if (has_attributes(table_get(&all->items[i].topics, topic)))
            return true;
    return !is_own_topic(topic, all->cluster);
}

void inventories_list_topics(const struct inventories *all, struct name_list *out)
{
    for (size_t i = 0; i < all->count; i++)
        TABLE_FOREACH (at, &all->items[i].topics)
            if (inventories_define(all, at.key))
                name_list_add(out, at.key);
    name_list_sort(out);
}

void inventories_list_consumer_groups(const struct inventories *all, struct name_list *out)
{
    for (size_t i = 0; i < all->count; i++)
        TABLE_FOREACH (at, &all->items[i].consumer_groups)
            if (!is_built_in_group((const char *)at.key.data))
                name_list_add(out, at.key);
    name_list_sort(out);
}

struct inventory *inventories_model_of(const struct inventories *all, const char *topic)
{
    struct inventory *model = NULL;
    int64_t best = -1;
    for (size_t i = 0; i < all->count; i++) {
        const struct json *config = table_get(&all->items[i].topics, bytes_of(topic));
        int64_t rank = MAX_OF(0, MIN_OF(json_int_field(config, "readQueueNums", 0), INT32_MAX)) +
                       (all->items[i].is.intake == INTAKE_OPEN ? (int64_t)1 << 32 : 0);
        if (is_failure_topic(bytes_of(topic)) && has_attributes(config))
            rank += (int64_t)1 << 33;
        if (config && rank > best) {
            model = &all->items[i];
            best = rank;
        }
    }
    return model;
}

bool inventory_topic(const struct inventory *inventory, const char *topic,
                     struct sorted_map *traits)
{
    const struct json *config = table_get(&inventory->topics, bytes_of(topic));
    if (config)
        traits_of_topic(config, traits);
    return config != NULL;
}

bool inventory_consumer_group(const struct inventory *inventory, const char *name,
                              struct sorted_map *traits)
{
    const struct json *config = table_get(&inventory->consumer_groups, bytes_of(name));
    traits_of_consumer_group(config, traits);
    inventory_pops(inventory, name, traits);
    return config != NULL;
}

void inventory_pops(const struct inventory *inventory, const char *name, struct sorted_map *traits)
{
    char *text = text_format("%s@", name);
    struct bytes prefix = bytes_of(text);
    struct sorted_cursor at = sorted_seek(&inventory->pops.view, prefix);
    for (const struct sorted_entry *entry; (entry = sorted_next(&inventory->pops.view, &at)) &&
                                           bytes_start_with(sorted_key(entry), prefix);)
        traits_put(traits, TRAIT_POP, bytes_after(sorted_key(entry), prefix.size),
                   sorted_value(entry));
    free(text);
}
