#include "node/broker/new_routes.h"

#include "common/memory.h"
#include "common/table.h"

/* A nameserver that hangs must not use up the 3 s that clients give a send. */
#define ROUTE_WAIT_MS 1000

struct new_routes {
    const struct journal *journal;
    route_announcer announce;
    void *announcer;
    struct table by_topic;
};

struct route_wait {
    callback done;
    void *arg;
    STAILQ_ENTRY(route_wait) link;
};

struct new_route {
    struct new_routes *routes;
    char *topic;
    struct timer *limit; /* NULL once nothing waits for the route any more. */
    size_t pins;
    STAILQ_HEAD(, route_wait) waits;
};

void new_route_pin(struct new_route *route)
{
    route->pins++;
}

static void unpin(struct new_route *route)
{
    if (--route->pins > 0)
        return;
    free(route->topic);
    free(route);
}

static void end_waits(void *arg)
{
    struct new_route *route = arg;
    if (!route->limit)
        return;
    timer_free(route->limit);
    route->limit = NULL;
    table_remove(&route->routes->by_topic, bytes_of(route->topic));
    for (struct route_wait *wait; (wait = STAILQ_FIRST(&route->waits));) {
        STAILQ_REMOVE_HEAD(&route->waits, link);
        wait->done(wait->arg);
        free(wait);
    }
}

void new_route_announced(struct new_route *route)
{
    end_waits(route);
    unpin(route);
}

static void applied(void *arg, const struct refusal *doubt)
{
    struct new_route *route = arg;
    if (doubt || !route->limit) {
        new_route_announced(route);
        return;
    }
    timer_once(route->limit, ROUTE_WAIT_MS);
    route->routes->announce(route->routes->announcer, route);
}

void new_routes_add(struct new_routes *routes, struct bytes topic)
{
    if (!routes->announce || new_routes_find(routes, topic))
        return;
    struct new_route *route = NEW(struct new_route);
    *route = (struct new_route){routes, bytes_duplicate(topic),
                                timer_new(routes->journal->loop, end_waits, route), .pins = 1};
    STAILQ_INIT(&route->waits);
    table_put(&routes->by_topic, topic, route);
    journal_when_applied(routes->journal, applied, route);
}

struct new_route *new_routes_find(const struct new_routes *routes, struct bytes topic)
{
    return routes->by_topic.count ? table_get(&routes->by_topic, topic) : NULL;
}

void new_route_when_known(struct new_route *route, callback done, void *arg)
{
    if (route->limit) {
        struct route_wait *wait = NEW(struct route_wait);
        *wait = (struct route_wait){.done = done, .arg = arg};
        STAILQ_INSERT_TAIL(&route->waits, wait, link);
    } else {
        done(arg);
    }
    unpin(route);
}

struct new_routes *new_routes_new(const struct journal *journal)
{
    struct new_routes *routes = NEW(struct new_routes);
    routes->journal = journal;
    return routes;
}

void new_routes_announce_by(struct new_routes *routes, route_announcer announce, void *announcer)
{
    routes->announce = announce;
    routes->announcer = announcer;
}

void new_routes_stop(struct new_routes *routes)
{
    routes->announce = NULL;
    TABLE_FOREACH (at, &routes->by_topic)
        end_waits(at.value);
}

void new_routes_free(struct new_routes *routes)
{
    table_clear(&routes->by_topic, NULL);
    free(routes);
}
