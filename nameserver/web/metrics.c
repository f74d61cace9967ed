#include "nameserver/web/metrics.h"

#include "common/clock.h"
#include "common/metrics/page.h"
#include "nameserver/web/web.h"

static uint64_t count_nodes(const struct registry *registry, const struct group *group)
{
    (void)registry;
    uint64_t count = 0;
    const struct broker *broker;
    LIST_FOREACH (broker, &group->brokers, link)
        count++;
    return count;
}

static uint64_t count_topics(const struct registry *registry, const struct group *group)
{
    (void)registry;
    return group->topics.count;
}

static uint64_t has_master(const struct registry *registry, const struct group *group)
{
    return registry_leadership(registry, bytes_of(group->name), steady_ms()).address != NULL;
}

static const struct {
    const char *name;
    const char *help;
    uint64_t (*value)(const struct registry *registry, const struct group *group);
} group_gauges[] = {
    {"gantry_nameserver_group_nodes", "Registered nodes of a replica group.", count_nodes},
    {"gantry_nameserver_group_topics", "Topics routed to it.", count_topics},
    {"gantry_nameserver_group_has_master", "1 while its routes name a master.", has_master},
};

static void handle_scrape(void *module, struct http_request *request)
{
    const struct web *web = module;
    const struct registry *registry = &web->routes->registry;
    struct metrics_page page = {0};
    metric_label(&page, "node_type", BYTES("nameserver"));
    metrics_share_labels(&page);
    metrics_add_process(&page, web->started_ms);
    metric_gauge(&page, "gantry_healthy", "1 while /health passes.",
                 !records_trouble(web->records));
    metric_gauge(&page, "gantry_connections", "Open connections on the client ports.",
                 server_peer_count(web->server));
    metric_counter(&page, "gantry_access_refusals_total", "Refusals by access control.",
                   access_refusal_count(web->access));
    metric_counter(&page, "gantry_nameserver_registrations_total", "Registrations taken.",
                   registry->registration_count);
    for (size_t i = 0; i < COUNT_OF(group_gauges); i++) {
        metric_begin_gauge(&page, group_gauges[i].name, group_gauges[i].help);
        TABLE_FOREACH (at, &registry->groups) {
            const struct group *group = at.value;
            metric_label(&page, "cluster", bytes_of(group->cluster));
            metric_label(&page, "node_id", at.key);
            metric_value(&page, group_gauges[i].value(registry, group));
        }
    }
    metrics_reply(&page, request);
}

static void check_health(void *module, struct http_request *request)
{
    const char *trouble = records_trouble(((const struct web *)module)->records);
    if (trouble)
        http_reply_text(request, STATUS_UNAVAILABLE,
                        "no group can elect a master through this nameserver: %s", trouble);
    else
        http_reply_text(request, STATUS_OK, "ok");
}

const struct http_route nameserver_metrics_routes[] = {
    {"/metrics", ROUTE_WATCHES, handle_scrape},
    {"/health", ROUTE_WATCHES, check_health},
    {"/health/live", ROUTE_WATCHES, http_reply_alive},
    {NULL},
};
