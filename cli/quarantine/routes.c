#include "cli/quarantine/routes.h"

#include "admin/client/inventory/inventory.h"
#include "common/clock.h"
#include "common/memory.h"

#define ROUTE_POLL_MS 50

void resend_route_free(void *value)
{
    struct resend_route *route = value;
    group_list_free(&route->groups);
    free(route->topic);
    free(route);
}

struct resend_route *resend_route_find(struct session *session, struct table *routes,
                                       struct bytes topic, struct error *err)
{
    struct resend_route *route = table_get(routes, topic);
    if (route)
        return route;
    route = NEW(struct resend_route);
    route->topic = text_format("%.*s", BYTES_ARG(topic));
    table_put(routes, topic, route);
    route->exists = remote_route(session->remote, route->topic, &route->groups, err);
    return route->exists || err->system_code == CAUSE_NO_ROUTE ? route : NULL;
}

bool group_has_stored(const struct listed_group *group, const struct record *record)
{
    char stored_by[ADDRESS_MAX_BYTES];
    host_format(&record->store_host, stored_by);
    bool has = false;
    for (size_t i = 0; i < group->node_count; i++)
        has |= strcmp(group->nodes[i].address, stored_by) == 0;
    for (size_t i = 0; i < group->missing.count; i++)
        has |= strcmp(group->missing.names[i], stored_by) == 0;
    return has;
}

/* The message's own group, unless that takes no sends any more. */
static const struct listed_group *choose_home(struct session *session, const struct record *message,
                                              struct error *err)
{
    const struct listed_group *chosen = NULL;
    if (!session_need_cluster(session, err))
        return NULL;
    error_set(err, "no replica group takes sends; see 'gantry broker list'");
    for (size_t i = 0; i < session->cluster.count; i++) {
        const struct listed_group *group = &session->cluster.groups[i];
        struct group_traits is;
        if (listed_master(group) && (!chosen || group_has_stored(group, message)) &&
            inquire_group_traits(session->asker, group, &is, err) && is.intake == INTAKE_OPEN)
            chosen = group;
    }
    return chosen;
}

static bool put_definition(struct session *session, const struct listed_group *group,
                           const char *topic, struct bytes text, struct error *err)
{
    const struct json *config = json_parse(text, err);
    if (!config)
        return false;
    struct sorted_map traits = {0};
    traits_of_topic(config, &traits);
    struct inventories all;
    bool ok = inquire_one_inventory(session->asker, group, &all, err);
    /* The nameservers may not know yet that somebody else has created it. */
    if (ok && !table_get(&all.items->topics, bytes_of(topic)))
        ok = inventory_put_topic(session->asker, &all, all.items, topic, &traits, err);
    inventories_free(&all);
    sorted_clear(&traits);
    json_free(config);
    return ok;
}

static bool await_route(struct session *session, struct resend_route *route, struct error *err)
{
    int64_t deadline_ms = steady_ms() + REMOTE_TIMEOUT_MS;
    while (!remote_route(session->remote, route->topic, &route->groups, err)) {
        if (err->system_code != CAUSE_NO_ROUTE || steady_ms() >= deadline_ms)
            return false;
        remote_pause(session->remote, ROUTE_POLL_MS);
    }
    route->exists = true;
    return true;
}

/* The record that created the topic may have been cut with its messages. */
bool resend_route_need_topic(struct session *session, struct resend_route *route,
                             const struct stranded *stranded, struct error *err)
{
    if (route->exists || route->groups.count > 0)
        return true;
    struct bytes config = cut_topic_config(stranded->topics, stranded->record->topic);
    if (config.size > 0) {
        const struct listed_group *home = choose_home(session, stranded->record, err);
        return (home && put_definition(session, home, route->topic, config, err) &&
                await_route(session, route, err)) ||
               error_context(err, "cannot create %s as it was", route->topic);
    }
    if (remote_route(session->remote, TEMPLATE_TOPIC, &route->groups, err))
        return true;
    if (err->system_code == CAUSE_NO_ROUTE)
        error_set(err, "there is no topic '%s'; run 'gantry topic create %s'", route->topic,
                  route->topic);
    return false;
}

/* Its own group if that still has the topic, so that it joins the queue that it was in. */
const struct listed_group *resend_route_choose(const struct resend_route *route,
                                               const struct record *message)
{
    const struct listed_group *chosen = NULL;
    for (size_t i = 0; i < route->groups.count; i++) {
        const struct listed_group *group = &route->groups.groups[i];
        if (group->writable && group->write_queues > 0 &&
            (!chosen || group_has_stored(group, message)))
            chosen = group;
    }
    return chosen;
}
