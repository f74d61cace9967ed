#include "node/admin/health.h"

#include "common/log.h"

#define STATUS_OK 200
#define STATUS_UNAVAILABLE 503

static void check_alive(void *replica, struct http_response *response)
{
    (void)replica;
    buffer_printf(&response->body, "ok\n");
}

/* A master that is cut off from its group may not know yet that it has a successor, but it does
 * know that it cannot take sends. */
static void check_master(void *replica, struct http_response *response)
{
    struct error why;
    const char *master = replica_master_address(replica);
    response->status = STATUS_UNAVAILABLE;
    if (replica_role(replica) != ROLE_MASTER) {
        buffer_printf(&response->body, "not the master; the master is %s\n",
                      master ? master : "unknown");
    } else if (!replica_may_append(replica, &why)) {
        buffer_printf(&response->body, "the master takes no sends: %s\n", why.text);
    } else {
        response->status = STATUS_OK;
        buffer_printf(&response->body, "master\n");
    }
}

static const struct http_route routes[] = {
    {"/health", check_alive},
    {"/health/master", check_master},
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
