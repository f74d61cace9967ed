/* Accepts connections, and takes each request through the gates to its row. */
#include <event2/listener.h>

#include "common/memory.h"
#include "common/net/http/internal.h"
#include "common/net/socket.h"
#include "common/table.h"

#define GATES_MAX 4
#define SILENCE_SECONDS 10
#define REST_MS 100

struct route_binding {
    const struct http_route *route;
    void *module;
};

struct gate {
    bool (*passes)(void *arg, struct http_request *request);
    void *arg;
};

struct http_server {
    struct evhttp *http;
    struct evconnlistener *listener;
    struct timer *rest;
    struct http_visitors *visitors;
    struct table bindings;
    struct gate gates[GATES_MAX];
    size_t gate_count;
    LIST_HEAD(, http_request) unanswered;
    LIST_ENTRY(http_server) link;
};

/* evhttp takes the listener's argument for itself, so the error callback looks here. */
static _Thread_local LIST_HEAD(, http_server) servers;

/* Out of descriptors, the socket stays readable, and trying again at once would spin. */
static void accept_failed(struct evconnlistener *listener, void *http)
{
    struct http_server *server;
    evconnlistener_disable(listener);
    LIST_FOREACH (server, &servers, link)
        if (server->http == http)
            timer_once(server->rest, REST_MS);
}

static void resume_accepting(void *arg)
{
    struct http_server *server = arg;
    evconnlistener_enable(server->listener);
}

static void list_paths(const struct http_server *server, struct http_request *request)
{
    struct buffer body = {0};
    buffer_printf(&body, "No such page. There are:\n");
    TABLE_FOREACH (cursor, &server->bindings)
        buffer_printf(&body, "%.*s\n", BYTES_ARG(cursor.key));
    http_reply(request, STATUS_NOT_FOUND, "text/plain; charset=utf-8", &body);
}

static void run_binding(const struct route_binding *binding, struct http_request *request)
{
    bool wants_post = binding->route->flags & ROUTE_POST;
    if (wants_post == (evhttp_request_get_command(request->raw) == EVHTTP_REQ_POST)) {
        binding->route->handle(binding->module, request);
        return;
    }
    const char *allowed = wants_post ? "POST" : "GET, HEAD";
    http_add_header(request, "Allow", allowed);
    http_reply_text(request, STATUS_BAD_METHOD, "%s takes %s", binding->route->path, allowed);
}

static void serve(struct evhttp_request *raw, void *arg)
{
    struct http_server *server = arg;
    struct evhttp_connection *connection = evhttp_request_get_connection(raw);
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(raw));
    const struct route_binding *binding = table_get(&server->bindings, bytes_of(path ? path : ""));
    struct http_request *request = NEW(struct http_request);
    request->raw = raw;
    request->route = binding ? binding->route : NULL;
    const struct sockaddr *client = evhttp_connection_get_addr(connection);
    if (client)
        request->client = host_from_socket(client);
    LIST_INSERT_HEAD(&server->unanswered, request, link);
    http_visitors_heard(server->visitors, connection);

    for (size_t i = 0; i < server->gate_count; i++)
        if (!server->gates[i].passes(server->gates[i].arg, request))
            return;
    if (binding)
        run_binding(binding, request);
    else
        list_paths(server, request);
}

struct http_server *http_server_new(struct loop *loop, const char *bind_name, uint16_t port,
                                    struct error *err)
{
    int fd = listening_socket(bind_name, port, err);
    if (fd < 0)
        return NULL;
    struct http_server *server = NEW(struct http_server);
    server->rest = timer_new(loop, resume_accepting, server);
    server->http = evhttp_new(loop_base(loop));
    server->listener = evconnlistener_new(loop_base(loop), NULL, NULL,
                                          LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    INVARIANT(server->http && server->listener);
    INVARIANT(evhttp_bind_listener(server->http, server->listener));
    evconnlistener_set_error_cb(server->listener, accept_failed);
    server->visitors = http_visitors_new(loop, server->http);

    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST);
    evhttp_set_max_headers_size(server->http, HTTP_HEADERS_MAX_BYTES);
    evhttp_set_max_body_size(server->http, HTTP_BODY_MAX_BYTES);
    evhttp_set_timeout(server->http, SILENCE_SECONDS);
    evhttp_set_gencb(server->http, serve, server);
    LIST_INSERT_HEAD(&servers, server, link);
    return server;
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    LIST_REMOVE(server, link);
    while (!LIST_EMPTY(&server->unanswered))
        http_request_abandon(LIST_FIRST(&server->unanswered));
    evhttp_free(server->http);
    http_visitors_free(server->visitors);
    timer_free(server->rest);
    table_clear(&server->bindings, free);
    free(server);
}

uint16_t http_server_port(const struct http_server *server)
{
    union socket_address address = {0};
    getsockname(evconnlistener_get_fd(server->listener), &address.any,
                &(socklen_t){sizeof address});
    return host_from_socket(&address.any).port;
}

void http_add_routes(struct http_server *server, const struct http_route *rows, void *module)
{
    for (; rows->path; rows++) {
        struct route_binding *binding = NEW(struct route_binding);
        *binding = (struct route_binding){rows, module};
        INVARIANT(!table_put(&server->bindings, bytes_of(rows->path), binding));
    }
}

void http_add_gate(struct http_server *server,
                   bool (*gate)(void *arg, struct http_request *request), void *arg)
{
    INVARIANT(server->gate_count < GATES_MAX);
    server->gates[server->gate_count++] = (struct gate){gate, arg};
}
