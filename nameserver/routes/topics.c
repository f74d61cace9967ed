/* Listing topics, and operators' changes to routes. */
#include "common/audit.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/remoting/gate.h"
#include "ha/nameserver_requests.h"
#include "nameserver/routes/routes.h"

#define PERM_WRITE 2
#define PERM_READ 4

/* Every group is in the cluster with no name. */
static bool is_in_cluster(const struct registered_group *group, struct bytes cluster)
{
    return cluster.size == 0 || bytes_equal(bytes_of(group->cluster), cluster);
}

/* Empties names. broker_address may be NULL. */
static void reply_with_names(struct request *request, struct table *names,
                             const char *broker_address)
{
    struct buffer body = {0};
    json_open_object(&body);
    if (broker_address)
        json_put_text_field(&body, "brokerAddr", bytes_of(broker_address));
    json_open_array_field(&body, "topicList");
    TABLE_FOREACH (name, names)
        json_put_text(&body, name.key);
    json_close_array(&body);
    json_close_object(&body);
    table_clear(names, NULL);
    reply_with_body(request, NULL, &body);
}

static void reply_with_topics(struct request *request, const struct registry *registry,
                              struct bytes cluster)
{
    struct table names = {0};
    TABLE_FOREACH (entry, &registry->groups) {
        const struct registered_group *group = entry.value;
        if (is_in_cluster(group, cluster))
            TABLE_FOREACH (topic, &group->topics)
                table_put(&names, topic.key, topic.value);
    }
    if (cluster.size == 0 && frame_bool(&request->frame, FIELD_WITH_MISSING, false))
        TABLE_FOREACH (entry, &registry->known.groups)
            TABLE_FOREACH (topic, &((const struct known_group *)entry.value)->topics)
                table_put(&names, topic.key, topic.value);
    reply_with_names(request, &names, NULL);
}

static void handle_all_topics(void *module, struct request *request)
{
    const struct routes *routes = module;
    if (routes->settings->list_all_topics)
        reply_with_topics(request, &routes->registry, NO_BYTES);
    else
        reply_error(request, RES_SYSTEM_ERROR, "enableAllTopicList is false");
}

static void handle_cluster_topics(void *module, struct request *request)
{
    const struct routes *routes = module;
    struct field_reader reader = {&request->frame};
    struct bytes cluster = need_text(&reader, "cluster");
    if (reply_if_bad_fields(request, &reader))
        return;
    if (routes->settings->list_cluster_topics &&
        (cluster.size || routes->settings->list_all_topics))
        reply_with_topics(request, &routes->registry, cluster);
    else
        reply_error(request, RES_SYSTEM_ERROR, "enableTopicList is false");
}

/* The topics named after clusters and groups, and a broker to ask for the rest. */
static void handle_system_topics(void *module, struct request *request)
{
    const struct routes *routes = module;
    struct table names = {0};
    const char *address = NULL;
    TABLE_FOREACH (entry, &routes->registry.groups) {
        struct registered_group *group = entry.value;
        table_put(&names, entry.key, group);
        table_put(&names, bytes_of(group->cluster), group);
        address = LIST_FIRST(&group->brokers)->address;
    }
    reply_with_names(request, &names, address);
}

/* Either may be NULL. */
static void audit_route(struct request *request, struct bytes topic,
                        const struct registered_group *group, const struct registered_topic *before,
                        const struct registered_topic *after)
{
    const struct registered_topic *sides[] = {before, after};
    struct buffer name = {0}, texts[2] = {0};
    buffer_printf(&name, "%.*s to %s", BYTES_ARG(topic), group->name);
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        if (sides[i])
            buffer_printf(&texts[i], "%lld queues, perm %lld",
                          (long long)sides[i]->registered.read_count, (long long)sides[i]->perm);
    if (!bytes_equal(buffer_bytes(&texts[0]), buffer_bytes(&texts[1])))
        audit_change(request->to.audit, "route of", buffer_bytes(&name), buffer_bytes(&texts[0]),
                     buffer_bytes(&texts[1]));
    buffer_free(&name);
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
}

static bool has_master(const struct registry *registry, struct bytes group)
{
    return registry_group(registry, group) &&
           registry_leadership(registry, group, steady_ms()).address;
}

/* Apache's tools tell only the masters that are registered, and then the nameservers. */
static const struct known_group *find_untold_holder(const struct registry *registry,
                                                    struct bytes cluster, struct bytes topic)
{
    TABLE_FOREACH (entry, &registry->known.groups) {
        const struct known_group *group = entry.value;
        if ((cluster.size == 0 || bytes_equal(bytes_of(group->cluster), cluster)) &&
            table_get(&group->topics, topic) && !has_master(registry, entry.key))
            return group;
    }
    return NULL;
}

static void handle_delete_topic(void *module, struct request *request)
{
    struct routes *routes = module;
    struct field_reader reader = {&request->frame};
    struct bytes topic = need_text(&reader, "topic");
    struct resource resource = {RESOURCE_TOPIC, topic};
    if (bytes_start_with(topic, BYTES("%RETRY%")))
        resource = (struct resource){RESOURCE_GROUP, bytes_after(topic, strlen("%RETRY%"))};
    if (reply_if_bad_fields(request, &reader) ||
        reply_unless_allowed(request, resource, RIGHT_DELETE))
        return;
    struct bytes cluster = frame_field(&request->frame, "clusterName");
    const struct known_group *holder = find_untold_holder(&routes->registry, cluster, topic);
    TABLE_FOREACH (entry, &routes->registry.groups) {
        struct registered_group *group = entry.value;
        if (!is_in_cluster(group, cluster))
            continue;
        audit_route(request, topic, group, table_get(&group->topics, topic), NULL);
        free(table_remove(&group->topics, topic));
        /* A group without a master still has the topic, so it stays known there. */
        struct known_group *known = known_group(&routes->registry.known, entry.key);
        if (known && has_master(&routes->registry, entry.key))
            known_forget_topic(&routes->registry.known, known, topic);
    }
    log_info("the route of %.*s is deleted", BYTES_ARG(topic));
    if (holder)
        reply_error(request, RES_SYSTEM_ERROR,
                    "%s has no master, and still holds %.*s; see 'gantry doctor', then delete the "
                    "topic again",
                    holder->name, BYTES_ARG(topic));
    else
        reply_ok(request);
}

/* All of the route's groups must be known, or nothing changes. */
static bool put_topic(struct request *request, struct registry *registry, struct bytes name,
                      const struct json *route, struct error *err)
{
    const struct json *all_queues = json_field(route, "queueDatas");
    if (name.size == 0 || name.size > NAME_MAX_BYTES)
        return error_set(err, "a topic needs a name of 1 to %d bytes", NAME_MAX_BYTES);
    if (!registry_has_room_for(registry, 1, err))
        return false;
    JSON_FOREACH (queues, all_queues) {
        struct bytes group = json_text_field(queues, "brokerName");
        if (!registry_group(registry, group))
            return error_set(err, "no broker named %.*s has registered", BYTES_ARG(group));
    }
    JSON_FOREACH (queues, all_queues) {
        struct registered_group *group =
            registry_group(registry, json_text_field(queues, "brokerName"));
        const struct registered_topic *old = table_get(&group->topics, name);
        struct registered_topic before = old ? *old : (struct registered_topic){0};
        const struct registered_topic *after =
            group_put_topic(group, (struct listed_topic){name, queues_from_json(queues)}, true);
        audit_route(request, name, group, old ? &before : NULL, after);
    }
    return true;
}

static void handle_register_topic(void *module, struct request *request)
{
    struct routes *routes = module;
    struct field_reader reader = {&request->frame};
    struct bytes topic = need_text(&reader, "topic");
    if (reply_if_bad_fields(request, &reader))
        return;
    struct error err;
    const struct json *route = json_parse(request->frame.body, &err);
    if (route && put_topic(request, &routes->registry, topic, route, &err))
        reply_ok(request);
    else
        reply_error(request, RES_SYSTEM_ERROR, "%s", err.text);
    json_free(route);
}

/* It lasts until the group's master next changes its topics or registers afresh. */
static void handle_write_permission(void *module, struct request *request)
{
    struct routes *routes = module;
    struct field_reader reader = {&request->frame};
    struct bytes name = need_text(&reader, "brokerName");
    if (reply_if_bad_fields(request, &reader))
        return;
    bool wipe = request->frame.code == REQ_WIPE_WRITE_PERM_OF_BROKER;
    const struct registered_group *group = registry_group(&routes->registry, name);
    if (group) {
        struct buffer before = {0}, after = {0};
        size_t writable = 0;
        TABLE_FOREACH (entry, &group->topics) {
            struct registered_topic *topic = entry.value;
            writable += (topic->perm & PERM_WRITE) != 0;
            topic->perm = wipe ? topic->perm & ~PERM_WRITE : topic->perm | PERM_READ | PERM_WRITE;
        }
        buffer_printf(&before, "%zu", writable);
        buffer_printf(&after, "%zu", wipe ? 0 : group->topics.count);
        audit_change(request->to.audit, "writable topics of", name, buffer_bytes(&before),
                     buffer_bytes(&after));
        buffer_free(&before);
        buffer_free(&after);
        log_info("%s: routes now %s writes", group->name, wipe ? "forbid" : "allow");
    }
    struct fields fields = {0};
    fields_add_int(&fields, wipe ? "wipeTopicCount" : "addTopicCount",
                   group ? (int64_t)group->topics.count : 0);
    reply(request, RES_SUCCESS, &fields, NO_BYTES);
}

const struct request_type route_admin_requests[] = {
    {REQ_GET_ALL_TOPIC_LIST_FROM_NAMESERVER, "all_topics", NEEDS_ACCOUNT, 0, handle_all_topics},
    {REQ_GET_TOPICS_BY_CLUSTER, "cluster_topics", NEEDS_ACCOUNT, 0, handle_cluster_topics},
    {REQ_GET_SYSTEM_TOPIC_LIST_FROM_NS, "system_topics", NEEDS_ACCOUNT, 0, handle_system_topics},
    {REQ_DELETE_TOPIC_IN_NAMESRV, "delete_topic", NEEDS_RIGHT, 0, handle_delete_topic},
    {REQ_REGISTER_TOPIC_IN_NAMESRV, "register_topic", NEEDS_ADMIN, 0, handle_register_topic},
    {REQ_WIPE_WRITE_PERM_OF_BROKER, "wipe_write_perm", NEEDS_ADMIN, 0, handle_write_permission},
    {REQ_ADD_WRITE_PERM_OF_BROKER, "add_write_perm", NEEDS_ADMIN, 0, handle_write_permission},
    {0},
};
