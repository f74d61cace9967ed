#include "nameserver/console/directory.h"

#include "common/memory.h"

struct listed {
    int64_t queues;
    struct buffer groups;  /* The items of a JSON array. */
    struct buffer missing; /* Likewise. */
};

struct group_list directory_groups(const struct routes *routes, const char *topic)
{
    struct buffer text = {0};
    struct error err;
    struct group_list list = {0};
    if (topic)
        routes_put_direct_route(routes, bytes_of(topic), &text);
    else
        routes_put_cluster(routes, &text);
    const struct json *body = json_parse(buffer_bytes(&text), &err);
    if (body) {
        list = topic ? group_list_of_route(body) : group_list_of_cluster(body);
        json_free(body);
    }
    buffer_free(&text);
    return list;
}

static struct listed *add_queues(struct table *topics, struct bytes name,
                                 const struct registered_queues *queues)
{
    struct listed *listed = table_get(topics, name);
    if (!listed) {
        listed = NEW(struct listed);
        table_put(topics, name, listed);
    }
    listed->queues += queues->read_count;
    return listed;
}

static void gather_topics(const struct registered_group *group, struct table *topics)
{
    TABLE_FOREACH (at, &group->topics) {
        const struct registered_topic *topic = at.value;
        json_put_text(&add_queues(topics, at.key, &topic->registered)->groups,
                      bytes_of(group->name));
    }
}

static void gather_missing(const struct known_group *group, const struct registered_group *live,
                           struct table *topics)
{
    TABLE_FOREACH (at, &group->topics)
        if (!live || !table_get(&live->topics, at.key))
            json_put_text(&add_queues(topics, at.key, at.value)->missing, bytes_of(group->name));
}

void directory_put_topics(const struct routes *routes, struct buffer *out)
{
    struct group_list cluster = directory_groups(routes, NULL);
    struct table topics = {0};
    TABLE_FOREACH (at, &routes->registry.groups)
        gather_topics(at.value, &topics);
    TABLE_FOREACH (at, &routes->registry.known.groups)
        gather_missing(at.value, registry_group(&routes->registry, at.key), &topics);
    json_open_array(out);
    TABLE_FOREACH (at, &topics) {
        struct listed *listed = at.value;
        json_open_object(out);
        json_put_text_field(out, "name", at.key);
        json_put_int_field(out, "queues", listed->queues);
        json_put_bool_field(out, "builtIn", is_built_in_topic(at.key, &cluster));
        json_open_array_field(out, "groups");
        json_put_raw(out, buffer_bytes(&listed->groups));
        json_close_array(out);
        json_open_array_field(out, "missing");
        json_put_raw(out, buffer_bytes(&listed->missing));
        json_close_array(out);
        json_close_object(out);
        buffer_free(&listed->groups);
        buffer_free(&listed->missing);
    }
    json_close_array(out);
    table_clear(&topics, free);
    group_list_free(&cluster);
}
