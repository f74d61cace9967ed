/* Routes and cluster listings. */
#include "common/clock.h"
#include "ha/nameserver_requests.h"
#include "nameserver/routes/audience.h"
#include "nameserver/routes/routes.h"

/* Clients before 4.9.4 expect bare broker ids. Old Go clients read a quoted one as 0, and would
 * send to a slave. */
#define FIRST_VERSION_WITH_QUOTED_IDS 401

struct style {
    bool quoted_ids;
    bool through_balancer;
    bool is_for_consumers;
    bool with_missing; /* For our own tools. Clients are told only of live nodes. */
    /* Our tools get both addresses then, as nodes' reports have the inside one. */
    bool is_outside;
};

static struct style style_for(const struct registry *registry, const struct request *request)
{
    const struct host *caller = peer_host(request->to.peer);
    struct style style = {.with_missing = frame_bool(&request->frame, FIELD_WITH_MISSING, false)};
    if (style.with_missing)
        style.is_outside = !command_is_inside(registry, caller);
    else if (!frame_bool(&request->frame, FIELD_INSIDE, false))
        style.is_outside = !client_is_inside(registry, caller);
    return style;
}

static const char *told_address(const struct registered_group *group, const char *address,
                                struct style style)
{
    return style.is_outside && !style.with_missing ? outside_address_of(group, address) : address;
}

static void put_address(struct buffer *out, int64_t id, const char *address, struct style style)
{
    char digits[DECIMAL_MAX_BYTES];
    struct bytes key = {(const uint8_t *)digits, format_decimal(digits, id)};
    if (style.quoted_ids)
        json_put_text(out, key);
    else
        json_put_raw(out, key);
    json_end_key(out);
    json_put_text(out, bytes_of(address));
}

/* Consumers keep to the first slave of a route, though another one would serve them. */
static bool is_passed_over(const struct registered_group *group,
                           const struct registered_broker *broker, struct style style)
{
    const struct registered_broker *other;
    if (style.is_for_consumers && broker->is_stale)
        LIST_FOREACH (other, &group->brokers, link)
            if (other->id != MASTER_ID && !other->is_stale)
                return true;
    return false;
}

static void put_addresses(struct buffer *out, const struct registry *registry,
                          const struct registered_group *group, struct style style)
{
    const char *master = registry_leadership(registry, bytes_of(group->name), steady_ms()).address;
    bool balanced = style.through_balancer && *group->group_address;
    if (master || balanced)
        put_address(out, MASTER_ID,
                    balanced ? group->group_address : told_address(group, master, style), style);
    const struct registered_broker *broker;
    LIST_FOREACH (broker, &group->brokers, link)
        if (broker->id != MASTER_ID && !(master && strcmp(master, broker->address) == 0) &&
            !is_passed_over(group, broker, style))
            put_address(out, broker->id, told_address(group, broker->address, style), style);
}

static void put_outside_addresses(struct buffer *out, const struct registered_group *group)
{
    json_open_object_field(out, KEY_OUTSIDE);
    const struct registered_broker *broker;
    LIST_FOREACH (broker, &group->brokers, link)
        if (strcmp(broker->address, broker->outside_address) != 0)
            json_put_text_field(out, broker->address, bytes_of(broker->outside_address));
    json_close_object(out);
}

static void put_missing(struct buffer *out, const struct registry *registry, const char *name)
{
    const struct known_group *group = known_group(&registry->known, bytes_of(name));
    json_open_array_field(out, KEY_MISSING);
    for (size_t i = 0; group && i < group->node_count; i++)
        if (registry_misses(registry, group, &group->nodes[i]))
            json_put_text(out, bytes_of(group->nodes[i].address));
    json_close_array(out);
    json_put_text_field(out, FIELD_WITNESS, witnesses_text(registry, bytes_of(name)));
    const char *stranger = witnesses_stranger(group);
    if (stranger)
        json_put_text_field(out, KEY_STRANGER, bytes_of(stranger));
}

static void put_group(struct buffer *out, const struct registry *registry,
                      const struct registered_group *group, struct style style)
{
    json_open_object(out);
    json_open_object_field(out, "brokerAddrs");
    if (!LIST_EMPTY(&group->brokers))
        put_addresses(out, registry, group, style);
    json_close_object(out);
    if (style.with_missing)
        put_missing(out, registry, group->name);
    if (style.with_missing && style.is_outside)
        put_outside_addresses(out, group);
    json_put_text_field(out, "brokerName", bytes_of(group->name));
    json_put_text_field(out, "cluster", bytes_of(group->cluster));
    json_close_object(out);
}

static void put_queues(struct buffer *out, const struct registered_group *group,
                       const struct registered_topic *topic)
{
    json_open_object(out);
    json_put_text_field(out, "brokerName", bytes_of(group->name));
    json_put_int_field(out, "perm", topic->perm);
    json_put_int_field(out, "readQueueNums", topic->registered.read_count);
    json_put_int_field(out, "topicSysFlag", topic->registered.sys_flag);
    json_put_int_field(out, "writeQueueNums", topic->registered.write_count);
    json_close_object(out);
}

/* The groups that are known to have the topic and are not in its route. */
static void put_missing_route(struct buffer *out, struct buffer *queues,
                              const struct registry *registry, struct bytes name,
                              struct style style)
{
    TABLE_FOREACH (entry, &registry->known.groups) {
        const struct known_group *known = entry.value;
        const struct registered_queues *remembered = table_get(&known->topics, name);
        const struct registered_group *live = registry_group(registry, entry.key);
        if (!remembered || (live && table_get(&live->topics, name)))
            continue;
        /* A live node that lacks the topic, such as an empty slave, cannot answer for it. */
        struct registered_group group = {known->name, known->cluster};
        put_group(out, registry, &group, style);
        put_queues(queues, &group, &(struct registered_topic){*remembered, remembered->perm});
    }
}

/* False if no group has the topic. */
static bool put_route(struct buffer *out, const struct routes *routes, struct bytes name,
                      struct style style)
{
    struct buffer queues = {0};
    json_open_object(out);
    json_open_array_field(out, "brokerDatas");
    TABLE_FOREACH (entry, &routes->registry.groups) {
        const struct registered_group *group = entry.value;
        const struct registered_topic *topic = table_get(&group->topics, name);
        if (topic) {
            put_group(out, &routes->registry, group, style);
            put_queues(&queues, group, topic);
        }
    }
    if (style.with_missing)
        put_missing_route(out, &queues, &routes->registry, name, style);
    json_close_array(out);
    json_open_object_field(out, "filterServerTable");
    json_close_object(out);
    struct bytes order =
        routes->settings->order_in_routes ? kv_get(routes->kv, ORDER_TOPICS, name) : NO_BYTES;
    if (order.data)
        json_put_text_field(out, "orderTopicConf", order);
    json_open_array_field(out, "queueDatas");
    json_put_raw(out, buffer_bytes(&queues));
    json_close_array(out);
    json_close_object(out);
    bool found = queues.size > 0;
    buffer_free(&queues);
    return found;
}

void routes_put_direct_route(const struct routes *routes, struct bytes topic, struct buffer *out)
{
    put_route(out, routes, topic, (struct style){.with_missing = true});
}

static void handle_route(void *module, struct request *request)
{
    const struct routes *routes = module;
    const struct frame *frame = &request->frame;
    struct field_reader reader = {frame};
    struct bytes topic = need_text(&reader, "topic");
    if (reply_if_bad_fields(request, &reader))
        return;
    struct style style = style_for(&routes->registry, request);
    style.quoted_ids = frame->version >= FIRST_VERSION_WITH_QUOTED_IDS ||
                       frame_bool(frame, "acceptStandardJsonOnly", false);
    style.is_for_consumers = !style.with_missing;
    style.through_balancer = !client_is_inside(&routes->registry, peer_host(request->to.peer));
    struct buffer body = {0};
    if (put_route(&body, routes, topic, style))
        reply(request, RES_SUCCESS, NULL, buffer_bytes(&body));
    else if (registry_is_filling(&routes->registry, steady_ms()))
        reply_error(request, RES_SYSTEM_ERROR,
                    "this nameserver has just started and still awaits registrations");
    else
        reply_error(request, RES_TOPIC_NOT_EXIST, "no broker has the topic %.*s", BYTES_ARG(topic));
    buffer_free(&body);
}

static void put_clusters(struct buffer *out, const struct registry *registry)
{
    struct table done = {0};
    TABLE_FOREACH (first, &registry->groups) {
        const char *cluster = ((const struct registered_group *)first.value)->cluster;
        if (table_put(&done, bytes_of(cluster), first.value))
            continue;
        json_open_array_field(out, cluster);
        TABLE_FOREACH (entry, &registry->groups)
            if (strcmp(((const struct registered_group *)entry.value)->cluster, cluster) == 0)
                json_put_text(out, entry.key);
        json_close_array(out);
    }
    table_clear(&done, NULL);
}

static void put_cluster(struct buffer *out, const struct routes *routes, struct style style)
{
    json_open_object(out);
    json_open_object_field(out, "brokerAddrTable");
    TABLE_FOREACH (entry, &routes->registry.groups) {
        json_put_key(out, entry.key);
        put_group(out, &routes->registry, entry.value, style);
    }
    TABLE_FOREACH (entry, &routes->registry.known.groups) {
        const struct known_group *known = entry.value;
        if (style.with_missing && !registry_group(&routes->registry, entry.key)) {
            json_put_key(out, entry.key);
            put_group(out, &routes->registry,
                      &(struct registered_group){known->name, known->cluster}, style);
        }
    }
    json_close_object(out);
    if (style.with_missing)
        forgotten_put_returned(&routes->forgotten, style.is_outside, out);
    if (style.with_missing && known_file_trouble(routes->known_file))
        json_put_text_field(out, KEY_TROUBLE, bytes_of(known_file_trouble(routes->known_file)));
    json_open_object_field(out, "clusterAddrTable");
    put_clusters(out, &routes->registry);
    json_close_object(out);
    json_close_object(out);
}

void routes_put_cluster(const struct routes *routes, struct buffer *out)
{
    put_cluster(out, routes, (struct style){.with_missing = true});
}

static void handle_cluster_info(void *module, struct request *request)
{
    struct buffer body = {0};
    const struct routes *routes = module;
    put_cluster(&body, routes, style_for(&routes->registry, request));
    struct bytes group = frame_field(&request->frame, FIELD_WITNESS_OF);
    struct fields fields = {0};
    if (group.size)
        fields_add(&fields, FIELD_WITNESS, witnesses_text(&routes->registry, group));
    reply_with_body(request, &fields, &body);
}

static void handle_members(void *module, struct request *request)
{
    const struct routes *routes = module;
    struct field_reader reader = {&request->frame};
    struct bytes name = need_text(&reader, "brokerName");
    if (reply_if_bad_fields(request, &reader))
        return;
    const struct registered_group *group = registry_group(&routes->registry, name);
    struct registered_group empty = {.name = "", .cluster = ""};
    struct buffer body = {0};
    json_open_object(&body);
    json_put_key(&body, BYTES("brokerMemberGroup"));
    put_group(&body, &routes->registry, group ? group : &empty, (struct style){0});
    json_close_object(&body);
    struct fields fields = {0};
    add_leadership_fields(&fields, registry_leadership(&routes->registry, name, steady_ms()),
                          NO_BYTES);
    reply_with_body(request, &fields, &body);
}

const struct request_type route_requests[] = {
    {REQ_GET_ROUTEINFO_BY_TOPIC, "route", NEEDS_ACCOUNT, 0, handle_route},
    {REQ_GET_BROKER_CLUSTER_INFO, "cluster_info", NEEDS_ACCOUNT, 0, handle_cluster_info},
    {REQ_GET_BROKER_MEMBER_GROUP, "group_members", NEEDS_ACCOUNT, 0, handle_members},
    {0},
};
