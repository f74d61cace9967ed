#include "nameserver/routes/routes.h"

#include "common/clock.h"
#include "ha/nameserver_requests.h"

static void on_scan(void *arg)
{
    struct routes *routes = arg;
    registry_drop_silent(&routes->registry, steady_ms());
    forgotten_sweep(&routes->forgotten, NULL);
}

static void on_close(void *arg, struct peer *peer)
{
    struct routes *routes = arg;
    registry_drop_connection(&routes->registry, peer, steady_ms());
    forgotten_sweep(&routes->forgotten, peer);
}

void routes_start(struct routes *routes, struct loop *loop, struct server *server,
                  const struct kv *kv, struct clusters *clusters,
                  const struct nameserver_settings *settings)
{
    *routes =
        (struct routes){.forgotten = {&routes->registry, clusters}, .kv = kv, .settings = settings};
    struct error checked_before;
    INVARIANT(address_list_add(&routes->registry.inside_networks,
                               bytes_of(settings->inside_networks), &checked_before));
    routes->decoder = workers_new(loop, "registrations", 1);
    routes->scan = timer_new(loop, on_scan, routes);
    timer_every(routes->scan, settings->scan_interval_ms);
    witnesses_start(&routes->witnesses, loop, server, &routes->registry);
    server_watch_closes(server, on_close, routes);
    server_add_handlers(server, registration_requests, routes);
    server_add_handlers(server, route_requests, routes);
    server_add_handlers(server, route_admin_requests, routes);
}

void routes_stop(struct routes *routes)
{
    workers_free(routes->decoder);
    if (routes->scan)
        timer_free(routes->scan);
    forgotten_free(&routes->forgotten);
    registry_free(&routes->registry);
}

void add_leadership_fields(struct fields *fields, struct registered_leadership leadership,
                           struct bytes asker)
{
    if (leadership.term != NO_TERM)
        fields_add_int(fields, FIELD_TERM, leadership.term);
    if (leadership.address && !bytes_equal(bytes_of(leadership.address), asker)) {
        fields_add(fields, "masterAddr", bytes_of(leadership.address));
        fields_add(fields, "haServerAddr", bytes_of(leadership.ha_address));
    }
}

void reply_with_body(struct request *request, const struct fields *fields, struct buffer *body)
{
    reply(request, RES_SUCCESS, fields, buffer_bytes(body));
    buffer_free(body);
}
