/* common/net/http.h: a small HTTP server on libevent's evhttp. It speaks HTTPS alone if
 * tls_serves_http.
 *
 * Threads:   the loop's thread only.
 * Ownership: a handler takes its request and finishes it exactly once, by one http_reply* call, now
 *            or later. What a request lends lasts until then. A reply to a client that has gone, or
 *            after http_server_free, only cleans up.
 * Limits:    8 KiB of headers, 16 KiB of body, and 10 s of silence. Past 256 connections the one
 *            that has been quiet longest is closed. */
#pragma once

#include "common/buffer.h"
#include "common/net/address.h"
#include "common/net/loop.h"

struct http_server;
struct http_request;

enum http_status {
    STATUS_OK = 200,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_BAD_METHOD = 405,
    STATUS_CONFLICT = 409,
    STATUS_BAD_GATEWAY = 502,
    STATUS_UNAVAILABLE = 503,
};

enum http_route_flag {
    /* Takes POST only. Other routes take GET and HEAD only. */
    ROUTE_POST = 1,
    /* For gates: shows names and figures but no message, and changes nothing. */
    ROUTE_WATCHES = 2,
};

struct http_route {
    const char *path; /* Matched whole, without the query. NULL ends a table. */
    unsigned flags;
    void (*handle)(void *module, struct http_request *request);
};

struct http_server *http_server_new(struct loop *loop, const char *bind_name, uint16_t port,
                                    struct error *err);
/* Closes its connections. Takes NULL too. */
void http_server_free(struct http_server *server);
/* The system chose it if 0 was asked for. */
uint16_t http_server_port(const struct http_server *server);
/* The rows and the module outlive the server. A path with no row is answered 404. */
void http_add_routes(struct http_server *server, const struct http_route *rows, void *module);
/* Gates run in order before anything is answered, a 404 too. One that returns false has taken the
 * request. */
void http_add_gate(struct http_server *server,
                   bool (*gate)(void *arg, struct http_request *request), void *arg);

/* NULL, which only a gate sees, if the path has no row. */
const struct http_route *http_route_of(const struct http_request *request);
const struct host *http_client(const struct http_request *request);
/* Whether the client showed the TLS certificate of a member of the cluster. */
bool http_shows_member(const struct http_request *request);
/* These two give NO_BYTES when absent. Their text is NUL-terminated too. */
struct bytes http_header(struct http_request *request, const char *name);
struct bytes http_query(struct http_request *request, const char *name);
struct bytes http_body(struct http_request *request);

/* For the reply to come. */
void http_add_header(struct http_request *request, const char *name, const char *value);
/* Takes the body's bytes, and leaves it empty. */
void http_reply(struct http_request *request, enum http_status status, const char *content_type,
                struct buffer *body);
/* One line of plain text. A 401 asks the browser for a name and a secret. */
void http_reply_text(struct http_request *request, enum http_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* A handler that answers "ok". */
void http_reply_alive(void *module, struct http_request *request);
