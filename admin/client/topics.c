#include "admin/client/topics.h"

#include "admin/client/inventory/inventory.h"
#include "admin/client/masters.h"
#include "common/memory.h"
#include "store/record.h"

bool topic_wish_covers(const struct topic_wish *wish, const struct listed_group *group)
{
    return !wish->broker_name || strcmp(wish->broker_name, group->broker_name) == 0;
}

bool check_topic_wish(struct asker asker, const struct topic_wish *wish,
                      const struct group_list *cluster, const struct group_list *route,
                      struct error *err)
{
    if (wish->broker_name && !group_list_find(cluster, wish->broker_name))
        return error_set(err, "there is no group '%s'; 'gantry status' shows those that exist",
                         wish->broker_name);
    for (size_t i = 0; i < cluster->count; i++) {
        const struct listed_group *group = &cluster->groups[i];
        const struct listed_group *old = group_list_find(route, group->broker_name);
        if (!topic_wish_covers(wish, group))
            continue;
        int had = old ? MAX_OF(old->read_queues, old->write_queues) : 0;
        if (wish->queues && wish->queues < had)
            return error_set(err, "%s has %d queues in %s, and fewer would hide their messages",
                             wish->topic, had, group->broker_name);
    }
    return check_masters(asker, cluster, wish->broker_name, err);
}

int wished_queues(const struct topic_wish *wish, const struct listed_group *group,
                  const struct group_list *route)
{
    const struct listed_group *old = group_list_find(route, group->broker_name);
    if (wish->queues)
        return wish->queues;
    /* Dead letters go to one queue. */
    bool is_dead_letters = bytes_start_with(bytes_of(wish->topic), BYTES(DEAD_LETTER_PREFIX));
    int most = 0;
    for (size_t i = 0; i < route->count; i++)
        most = MAX_OF(most, route->groups[i].read_queues);
    if (old || most)
        return old ? old->read_queues : most;
    return is_dead_letters ? 1 : DEFAULT_QUEUES;
}

int wished_write_queues(const struct topic_wish *wish, const struct listed_group *group,
                        const struct group_list *route)
{
    const struct listed_group *old = group_list_find(route, group->broker_name);
    return old && !wish->queues ? old->write_queues : wished_queues(wish, group, route);
}

/* The route will not do: it lacks the order flag, and brokerPermission masks its permissions. */
const struct json *inquire_topic_config(struct asker asker, const struct listed_group *group,
                                        const char *topic)
{
    struct error ignored;
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(topic));
    return ask_group_json(asker, group, REQ_GET_TOPIC_CONFIG, &fields, &ignored);
}

/* The wish's attributes are left for a second change. */
static bool copy_topic(struct asker asker, const struct topic_wish *wish,
                       const struct listed_group *group, const struct group_list *route,
                       struct error *err)
{
    struct group_list concerned = {allocate_zeroed(route->count + 1, sizeof *group)};
    concerned.groups[concerned.count++] = *group;
    for (size_t i = 0; i < route->count; i++)
        if (route->groups[i].node_count)
            concerned.groups[concerned.count++] = route->groups[i];
    struct inventories all;
    struct sorted_map traits = {0};
    bool ok = inquire_inventories(asker, &concerned, &all, err);
    const struct inventory *model = ok ? inventories_model_of(&all, wish->topic) : NULL;
    if (ok && !model)
        ok =
            error_set(err, "no group that has %s answers, so its policy is not known", wish->topic);
    if (model) {
        inventory_topic(model, wish->topic, &traits);
        traits_change_topic(&traits, wished_queues(wish, group, route), wish->permissions);
        ok = inventory_put_topic(asker, &all, all.items, wish->topic, &traits, err);
    }
    sorted_clear(&traits);
    inventories_free(&all);
    free(concerned.groups);
    return ok;
}

bool put_topic(struct asker asker, const struct topic_wish *wish, const struct listed_group *group,
               const struct group_list *route, struct error *err)
{
    const struct listed_group *old = group_list_find(route, group->broker_name);
    bool spreads = !old && route->count > 0;
    if (spreads && !copy_topic(asker, wish, group, route, err))
        return false;
    if (spreads && !wish->attributes)
        return true;
    const struct json *config =
        old || spreads ? inquire_topic_config(asker, group, wish->topic) : NULL;
    int routed =
        (!old || old->readable ? ROUTE_READABLE : 0) | (!old || old->writable ? ROUTE_WRITABLE : 0);
    struct bytes filter_type = json_text_field(config, "topicFilterType");
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(wish->topic));
    fields_add(&fields, "defaultTopic", BYTES(TEMPLATE_TOPIC));
    fields_add_int(&fields, "readQueueNums", wished_queues(wish, group, route));
    fields_add_int(&fields, "writeQueueNums", wished_write_queues(wish, group, route));
    fields_add_int(&fields, "perm",
                   wish->permissions ? wish->permissions : json_int_field(config, "perm", routed));
    fields_add(&fields, "topicFilterType", filter_type.size ? filter_type : BYTES("SINGLE_TAG"));
    fields_add_int(&fields, "topicSysFlag", json_int_field(config, "topicSysFlag", 0));
    fields_add(&fields, "order",
               json_bool_field(config, "order", false) ? BYTES("true") : BYTES("false"));
    if (wish->attributes)
        fields_add(&fields, "attributes", bytes_of(wish->attributes));
    bool ok = tell_master(asker, group, REQ_UPDATE_AND_CREATE_TOPIC, &fields, NO_BYTES, err);
    if (config)
        json_free(config);
    return ok;
}
