/* common/net/http/internal.h: what the parts of the HTTP server share. */
#pragma once

#include <event2/http.h>

#include "common/net/http.h"

#define HTTP_HEADERS_MAX_BYTES 8192
#define HTTP_BODY_MAX_BYTES 16384

struct http_request {
    struct evhttp_request *raw; /* NULL once the server has gone. */
    const struct http_route *route;
    struct host client;
    SLIST_HEAD(, loan) loans;
    LIST_ENTRY(http_request) link;
};

/* Answers the client that the server is going. The handler's own reply is still to come. */
void http_request_abandon(struct http_request *request);

/* Bounds what evhttp does not: the count of connections, and the bytes that each has buffered. */
struct http_visitors;
struct http_visitors *http_visitors_new(struct loop *loop, struct evhttp *http);
void http_visitors_heard(struct http_visitors *visitors, struct evhttp_connection *connection);
/* After evhttp_free. */
void http_visitors_free(struct http_visitors *visitors);
