/* common/net/http.h: a small HTTP server for GET and HEAD, on libevent's evhttp.
 *
 * Threads: the loop's thread only.
 * Limits:  8 KiB of headers, no request body, and 10 s of silence on a connection. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/net/loop.h"

struct http_server;

/* Starts as status 200 with an empty body of plain text. */
struct http_response {
    int status;
    const char *content_type;
    struct buffer body;
};

struct http_route {
    const char *path; /* Matched whole, without the query. NULL ends a table. */
    void (*handle)(void *module, struct http_response *response);
};

struct http_server *http_server_new(struct loop *loop, const char *bind_name, uint16_t port,
                                    struct error *err);
/* Closes its connections. Takes NULL too. */
void http_server_free(struct http_server *server);
/* The rows and the module outlive the server. A path with no row is answered 404. */
void http_add_routes(struct http_server *server, const struct http_route *rows, void *module);
