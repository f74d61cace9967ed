#include "admin/client/consumers.h"

#include "common/memory.h"

/* own is the value of OWN_GROUPS_FIELD, or NULL. */
static bool list_groups(struct asker asker, const struct group_list *cluster, const char *topic,
                        const char *own, struct name_list *out, struct error *err)
{
    int code = topic ? REQ_QUERY_TOPIC_CONSUME_BY_WHO : REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG;
    struct fields fields = {0};
    if (topic)
        fields_add(&fields, "topic", bytes_of(topic));
    if (own)
        fields_add(&fields, OWN_GROUPS_FIELD, bytes_of(own));
    for (size_t i = 0; i < cluster->count; i++) {
        const struct json *body = ask_group_json(asker, &cluster->groups[i], code, &fields, err);
        if (!body)
            return false;
        JSON_FOREACH (item, json_field(body, topic ? "groupList" : "subscriptionGroupTable"))
            name_list_add(out, json_text(topic ? item : item->key));
        json_free(body);
    }
    name_list_sort(out);
    return true;
}

bool inquire_consumer_groups(struct asker asker, const struct group_list *cluster,
                             const char *topic, struct name_list *out, struct error *err)
{
    return list_groups(asker, cluster, topic, NULL, out, err);
}

bool inquire_own_consumer_groups(struct asker asker, const struct group_list *cluster,
                                 const char *topic, struct name_list *out, struct error *err)
{
    return list_groups(asker, cluster, topic, "*", out, err);
}

bool check_consumer_group(struct asker asker, const struct group_list *cluster, const char *group,
                          struct error *err)
{
    struct name_list names = {0};
    bool ok = list_groups(asker, cluster, NULL, group, &names, err);
    bool known = name_list_has(&names, group);
    name_list_free(&names);
    if (ok && !known)
        error_set(err,
                  "there is no consumer group '%s'; 'gantry group list' shows those that exist",
                  group);
    return ok && known;
}

bool is_built_in_group(const char *name)
{
    static const char *const starts[] = {"CID_RMQ_SYS_",       "CID_ONS",
                                         "CID_SYS_RMQ_",       "TOOLS_CONSUMER",
                                         "FILTERSRV_CONSUMER", "SELF_TEST_C_GROUP"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (bytes_start_with(bytes_of(name), bytes_of(starts[i])))
            return true;
    return false;
}

/* A consumer is connected to every replica group that has one of its topics, so one will do. */
bool inquire_consumers(struct asker asker, const struct group_list *cluster, const char *group,
                       const struct json **out, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "consumerGroup", bytes_of(group));
    *out = NULL;
    for (size_t i = 0; i < cluster->count; i++) {
        struct frame *response =
            ask_group(asker, &cluster->groups[i], REQ_GET_CONSUMER_CONNECTION_LIST, &fields, err);
        if (!response || response->code != RES_CONSUMER_NOT_ONLINE) {
            *out = json_of_answer(cluster->groups[i].broker_name, response, err);
            return *out != NULL;
        }
        free(response);
    }
    return true;
}

int64_t count_consumers(const struct json *connections)
{
    int64_t count = 0;
    JSON_FOREACH (connection, json_field(connections, "connectionSet"))
        count++;
    return count;
}
