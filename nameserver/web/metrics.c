#include "nameserver/web/metrics.h"

#include "common/clock.h"
#include "common/metrics/page.h"
#include "nameserver/web/web.h"

/* A group that is missing keeps its series, or no alert could fire on them. */
struct seen_group {
    const struct registry *registry;
    const struct registered_group *live; /* NULL if it is missing. */
    const struct known_group *known;     /* NULL past the limit. */
};

static uint64_t count_nodes(struct seen_group group)
{
    uint64_t count = 0;
    const struct registered_broker *broker;
    if (group.live)
        LIST_FOREACH (broker, &group.live->brokers, link)
            count++;
    return count;
}

static uint64_t count_missing_nodes(struct seen_group group)
{
    uint64_t count = 0;
    for (size_t i = 0; group.known && i < group.known->node_count; i++)
        count += registry_misses(group.registry, group.known, &group.known->nodes[i]);
    return count;
}

static uint64_t count_topics(struct seen_group group)
{
    return group.live ? group.live->topics.count : 0;
}

static uint64_t has_master(struct seen_group group)
{
    return group.live &&
           registry_leadership(group.registry, bytes_of(group.live->name), steady_ms()).address;
}

static const struct {
    const char *name;
    const char *help;
    uint64_t (*value)(struct seen_group group);
} group_gauges[] = {
    {"gantry_nameserver_group_nodes", "Registered nodes of a replica group.", count_nodes},
    {"gantry_nameserver_group_missing_nodes", "Its nodes that are known and not registered.",
     count_missing_nodes},
    {"gantry_nameserver_group_topics", "Topics routed to it.", count_topics},
    {"gantry_nameserver_group_has_master", "1 while its routes name a master.", has_master},
};

static void label_group(struct metrics_page *page, const char *cluster, struct bytes name)
{
    metric_label(page, "cluster", bytes_of(cluster));
    metric_label(page, "node_id", name);
}

static void add_groups(struct metrics_page *page, const struct registry *registry)
{
    for (size_t i = 0; i < COUNT_OF(group_gauges); i++) {
        metric_begin_gauge(page, group_gauges[i].name, group_gauges[i].help);
        TABLE_FOREACH (at, &registry->groups) {
            struct seen_group group = {registry, at.value, known_group(&registry->known, at.key)};
            label_group(page, group.live->cluster, at.key);
            metric_value(page, group_gauges[i].value(group));
        }
        TABLE_FOREACH (at, &registry->known.groups) {
            struct seen_group group = {registry, NULL, at.value};
            if (registry_group(registry, at.key))
                continue;
            label_group(page, group.known->cluster, at.key);
            metric_value(page, group_gauges[i].value(group));
        }
    }
}

static void add_nodes(struct metrics_page *page, const struct registry *registry)
{
    metric_begin_gauge(page, "gantry_nameserver_node_registered",
                       "1 while a known node is registered, and 0 until it is forgotten.");
    TABLE_FOREACH (at, &registry->known.groups) {
        const struct known_group *group = at.value;
        for (size_t i = 0; i < group->node_count; i++) {
            label_group(page, group->cluster, at.key);
            metric_label(page, "address", bytes_of(group->nodes[i].address));
            metric_value(page, !registry_misses(registry, group, &group->nodes[i]));
        }
    }
}

static void handle_scrape(void *module, struct http_request *request)
{
    const struct web *web = module;
    const struct registry *registry = &web->routes->registry;
    struct metrics_page page = {0};
    metric_label(&page, "node_type", BYTES("nameserver"));
    metrics_share_labels(&page);
    metrics_add_process(&page, web->loop, web->started_ms);
    metric_gauge(&page, "gantry_healthy", "1 while /health passes.",
                 !records_trouble(web->records) && !known_file_trouble(web->routes->known_file));
    metric_gauge(&page, "gantry_connections", "Open connections on the client ports.",
                 server_peer_count(web->server));
    metric_counter(&page, "gantry_access_refusals_total", "Refusals by access control.",
                   access_refusal_count(web->access));
    metric_counter(&page, "gantry_nameserver_registrations_total", "Registrations taken.",
                   registry->registration_count);
    add_groups(&page, registry);
    add_nodes(&page, registry);
    metrics_reply(&page, request);
}

static void check_health(void *module, struct http_request *request)
{
    const struct web *web = module;
    const char *trouble = records_trouble(web->records);
    const char *memory_trouble = known_file_trouble(web->routes->known_file);
    if (trouble)
        http_reply_text(request, STATUS_UNAVAILABLE,
                        "no group can elect a master through this nameserver: %s", trouble);
    else if (memory_trouble)
        http_reply_text(request, STATUS_UNAVAILABLE, "%s", memory_trouble);
    else
        http_reply_text(request, STATUS_OK, "ok");
}

const struct http_route nameserver_metrics_routes[] = {
    {"/metrics", ROUTE_WATCHES, handle_scrape},
    {"/health", ROUTE_WATCHES, check_health},
    {"/health/live", ROUTE_WATCHES, http_reply_alive},
    {NULL},
};
