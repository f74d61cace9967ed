/* A request's life after routing: what it says, and its reply. */
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/memory.h"
#include "common/net/http/fields.h"
#include "common/net/http/internal.h"
#include "common/net/tls/tls.h"

#define LINE_MAX_BYTES 1024

struct loan {
    SLIST_ENTRY(loan) link;
    uint8_t bytes[];
};

static struct bytes lend(struct http_request *request, struct bytes bytes)
{
    struct loan *loan = allocate_zeroed(1, sizeof *loan + bytes.size + 1);
    if (bytes.size)
        memcpy(loan->bytes, bytes.data, bytes.size);
    SLIST_INSERT_HEAD(&request->loans, loan, link);
    return (struct bytes){loan->bytes, bytes.size};
}

const struct http_route *http_route_of(const struct http_request *request)
{
    return request->route;
}

const struct host *http_client(const struct http_request *request)
{
    return &request->client;
}

bool http_shows_member(const struct http_request *request)
{
    struct evhttp_connection *connection =
        request->raw ? evhttp_request_get_connection(request->raw) : NULL;
    return connection && tls_serves_http() &&
           tls_shows_member(
               bufferevent_openssl_get_ssl(evhttp_connection_get_bufferevent(connection)));
}

struct bytes http_header(struct http_request *request, const char *name)
{
    const char *value =
        request->raw ? evhttp_find_header(evhttp_request_get_input_headers(request->raw), name)
                     : NULL;
    return value ? lend(request, bytes_of(value)) : NO_BYTES;
}

struct bytes http_query(struct http_request *request, const char *name)
{
    if (!request->raw)
        return NO_BYTES;
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request->raw));
    struct buffer value = {0};
    bool found = http_parse_query(bytes_of(query), name, &value);
    struct bytes text = found ? lend(request, buffer_bytes(&value)) : NO_BYTES;
    buffer_free(&value);
    return text;
}

struct bytes http_body(struct http_request *request)
{
    if (!request->raw)
        return NO_BYTES;
    struct evbuffer *body = evhttp_request_get_input_buffer(request->raw);
    return lend(request, (struct bytes){evbuffer_pullup(body, -1), evbuffer_get_length(body)});
}

void http_add_header(struct http_request *request, const char *name, const char *value)
{
    if (request->raw)
        evhttp_add_header(evhttp_request_get_output_headers(request->raw), name, value);
}

static void free_body(const void *data, size_t size, void *owned)
{
    (void)data, (void)size;
    free(owned);
}

static void send_reply(struct http_request *request, enum http_status status,
                       const char *content_type, struct buffer *body)
{
    http_add_header(request, "Content-Type", content_type);
    http_add_header(request, "Cache-Control", "no-store");
    http_add_header(request, "X-Content-Type-Options", "nosniff");
    if (status == STATUS_UNAUTHORIZED)
        http_add_header(request, "WWW-Authenticate", "Basic realm=\"GantryMQ\", charset=\"UTF-8\"");
    /* evhttp would send the body in answer to HEAD too. */
    if (body->size && evhttp_request_get_command(request->raw) != EVHTTP_REQ_HEAD) {
        INVARIANT(evbuffer_add_reference(evhttp_request_get_output_buffer(request->raw), body->data,
                                         body->size, free_body, body->data) == 0);
        *body = (struct buffer){0};
    }
    evhttp_send_reply(request->raw, (int)status, NULL, NULL);
    request->raw = NULL;
    LIST_REMOVE(request, link);
}

void http_request_abandon(struct http_request *request)
{
    send_reply(request, STATUS_UNAVAILABLE, "text/plain", &(struct buffer){0});
}

void http_reply(struct http_request *request, enum http_status status, const char *content_type,
                struct buffer *body)
{
    if (request->raw)
        send_reply(request, status, content_type, body);
    buffer_free(body);
    for (struct loan *loan; (loan = SLIST_FIRST(&request->loans));) {
        SLIST_REMOVE_HEAD(&request->loans, link);
        free(loan);
    }
    free(request);
}

void http_reply_text(struct http_request *request, enum http_status status, const char *format, ...)
{
    char line[LINE_MAX_BYTES];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(line, sizeof line, format, args);
    va_end(args);
    struct buffer body = {0};
    buffer_printf(&body, "%s\n", line);
    http_reply(request, status, "text/plain; charset=utf-8", &body);
}

void http_reply_alive(void *module, struct http_request *request)
{
    (void)module;
    http_reply_text(request, STATUS_OK, "ok");
}
