#include "nameserver/web/view.h"

static void put_cluster(const void *routes, struct buffer *out)
{
    routes_put_cluster(routes, out);
}

static void put_route(const void *routes, struct bytes topic, struct buffer *out)
{
    routes_put_direct_route(routes, topic, out);
}

static void each_share(const void *routes, void (*visit)(void *arg, struct topic_share share),
                       void *arg)
{
    const struct registry *registry = &((const struct routes *)routes)->registry;
    TABLE_FOREACH (entry, &registry->groups) {
        const struct registered_group *group = entry.value;
        TABLE_FOREACH (at, &group->topics) {
            const struct registered_topic *topic = at.value;
            visit(arg, (struct topic_share){at.key, group->name, topic->registered.read_count});
        }
    }
    TABLE_FOREACH (entry, &registry->known.groups) {
        const struct known_group *group = entry.value;
        const struct registered_group *live = registry_group(registry, entry.key);
        TABLE_FOREACH (at, &group->topics) {
            const struct registered_queues *queues = at.value;
            if (!live || !table_get(&live->topics, at.key))
                visit(arg, (struct topic_share){at.key, group->name, queues->read_count, true});
        }
    }
}

static const char *trouble(const void *routes)
{
    return known_file_trouble(((const struct routes *)routes)->known_file);
}

struct nameserver_view view_of_routes(const struct routes *routes, struct access *access)
{
    return (struct nameserver_view){
        .access = access,
        .hosts = routes->settings->console_hosts,
        .source = routes,
        .put_cluster = put_cluster,
        .put_route = put_route,
        .each_share = each_share,
        .trouble = trouble,
    };
}
