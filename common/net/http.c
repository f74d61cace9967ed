#include "common/net/http.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/listener.h>

#include "common/memory.h"
#include "common/net/socket.h"
#include "common/table.h"

#define HEADERS_MAX_BYTES 8192
#define SILENCE_SECONDS 10
#define REST_MS 100

struct binding {
    const struct http_route *route;
    void *module;
};

struct http_server {
    struct evhttp *http;
    struct evconnlistener *listener;
    struct timer *rest;
    struct table bindings;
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

static void list_paths(const struct http_server *server, struct http_response *response)
{
    response->status = HTTP_NOTFOUND;
    buffer_printf(&response->body, "No such page. There are:\n");
    TABLE_FOREACH (cursor, &server->bindings)
        buffer_printf(&response->body, "%.*s\n", BYTES_ARG(cursor.key));
}

static void serve(struct evhttp_request *request, void *arg)
{
    const struct http_server *server = arg;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const struct binding *binding = table_get(&server->bindings, bytes_of(path ? path : ""));
    struct http_response response = {HTTP_OK, "text/plain; charset=utf-8"};
    if (binding)
        binding->route->handle(binding->module, &response);
    else
        list_paths(server, &response);

    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", response.content_type);
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    /* evhttp would send the body in answer to HEAD too. */
    if (response.body.size && evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), response.body.data,
                     response.body.size);
    evhttp_send_reply(request, response.status, NULL, NULL);
    buffer_free(&response.body);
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

    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(server->http, HEADERS_MAX_BYTES);
    evhttp_set_max_body_size(server->http, 0);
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
    evhttp_free(server->http);
    timer_free(server->rest);
    table_clear(&server->bindings, free);
    free(server);
}

void http_add_routes(struct http_server *server, const struct http_route *rows, void *module)
{
    for (; rows->path; rows++) {
        struct binding *binding = NEW(struct binding);
        *binding = (struct binding){rows, module};
        INVARIANT(!table_put(&server->bindings, bytes_of(rows->path), binding));
    }
}
