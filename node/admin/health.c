#include "node/admin/health.h"

#include "common/log.h"

static void check_alive(void *replica, struct http_request *request)
{
    (void)replica;
    http_reply_text(request, STATUS_OK, "ok");
}

/* A master that is cut off from its group may not know yet that it has a successor, but it does
 * know that it cannot take sends. */
static void check_master(void *replica, struct http_request *request)
{
    struct error why;
    const char *master = replica_master_address(replica);
    if (replica_role(replica) != ROLE_MASTER)
        http_reply_text(request, STATUS_UNAVAILABLE, "not the master; the master is %s",
                        master ? master : "unknown");
    else if (!replica_may_append(replica, &why))
        http_reply_text(request, STATUS_UNAVAILABLE, "the master takes no sends: %s", why.text);
    else
        http_reply_text(request, STATUS_OK, "master");
}

static const struct http_route routes[] = {
    {"/health", ROUTE_WATCHES, check_alive},
    {"/health/master", ROUTE_WATCHES, check_master},
    {NULL},
};

bool health_serve(struct loop *loop, const struct node_settings *settings, struct replica *replica,
                  struct http_server **server, struct error *err)
{
    *server = NULL;
    if (settings->http_port < 0)
        return true;
    bool chosen = settings->http_port > 0;
    *server = http_server_new(loop, chosen ? settings->bind_name : "127.0.0.1",
                              (uint16_t)(chosen ? settings->http_port : settings->port + 2), err);
    if (*server) {
        http_add_routes(*server, routes, replica);
        return true;
    }
    if (chosen)
        return error_context(err, "httpListenPort");
    /* A broker.conf that works for Apache's broker, which has no such port, must start. */
    log_warn("no HTTP checks until httpListenPort is set: %s", err->text);
    return true;
}
