/* Bounds an HTTP server's connections and their buffered input. The quietest gives way. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <sys/socket.h>

#include "common/memory.h"
#include "common/net/http/internal.h"
#include "common/net/tls/tls.h"

#define VISITORS_MAX 256
#define BUFFERED_MAX_BYTES (4 * (HTTP_HEADERS_MAX_BYTES + HTTP_BODY_MAX_BYTES))

struct visitor {
    struct http_visitors *all;
    struct bufferevent *socket;
    struct evhttp_connection *connection; /* NULL until the end of the pass that accepted it. */
    struct task introduction;
    bool cut;
    TAILQ_ENTRY(visitor) link;
};

struct http_visitors {
    struct loop *loop;
    TAILQ_HEAD(, visitor) quietest_first;
    size_t count;
};

static void forget(struct evhttp_connection *connection, void *arg)
{
    (void)connection;
    struct visitor *visitor = arg;
    loop_cancel(visitor->all->loop, &visitor->introduction);
    TAILQ_REMOVE(&visitor->all->quietest_first, visitor, link);
    visitor->all->count--;
    free(visitor);
}

/* evhttp buffers a chunk's size line for as long as it grows. */
static void cut_if_swollen(struct evbuffer *input, const struct evbuffer_cb_info *change, void *arg)
{
    if (!change->n_added || evbuffer_get_length(input) <= BUFFERED_MAX_BYTES)
        return;
    /* Only a reset tells a sender that waits for room. */
    int fd = bufferevent_getfd(arg);
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    shutdown(fd, SHUT_RDWR);
}

/* evhttp shows a connection only with its first request, but has by now made it the socket's
 * callback argument. */
static void introduce(void *arg)
{
    struct visitor *visitor = arg;
    struct http_visitors *all = visitor->all;
    void *connection;
    bufferevent_getcb(visitor->socket, NULL, NULL, NULL, &connection);
    visitor->connection = connection;
    evhttp_connection_set_closecb(connection, forget, visitor);
    /* The end of file makes evhttp close it, and keep a request that waits for its reply. */
    struct visitor *other = TAILQ_FIRST(&all->quietest_first);
    for (size_t count = all->count; count > VISITORS_MAX; count--) {
        if (!other->cut)
            shutdown(bufferevent_getfd(other->socket), SHUT_RDWR);
        other->cut = true;
        other = TAILQ_NEXT(other, link);
    }
}

static struct bufferevent *new_socket(struct event_base *base)
{
    if (!tls_serves_http())
        return bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    struct error unused;
    struct ssl_st *ssl = tls_new_server(false, &unused);
    INVARIANT(ssl); /* tls_start has made the context. */
    return bufferevent_openssl_socket_new(base, -1, ssl, BUFFEREVENT_SSL_ACCEPTING,
                                          BEV_OPT_CLOSE_ON_FREE);
}

static struct bufferevent *admit(struct event_base *base, void *arg)
{
    struct http_visitors *all = arg;
    struct visitor *visitor = NEW(struct visitor);
    visitor->all = all;
    visitor->socket = new_socket(base);
    INVARIANT(visitor->socket);
    evbuffer_add_cb(bufferevent_get_input(visitor->socket), cut_if_swollen, visitor->socket);
    visitor->introduction = (struct task){.run = introduce, .arg = visitor};
    loop_defer(all->loop, &visitor->introduction);
    TAILQ_INSERT_TAIL(&all->quietest_first, visitor, link);
    all->count++;
    return visitor->socket;
}

struct http_visitors *http_visitors_new(struct loop *loop, struct evhttp *http)
{
    struct http_visitors *all = NEW(struct http_visitors);
    all->loop = loop;
    TAILQ_INIT(&all->quietest_first);
    evhttp_set_bevcb(http, admit, all);
    return all;
}

void http_visitors_heard(struct http_visitors *visitors, struct evhttp_connection *connection)
{
    struct visitor *visitor;
    TAILQ_FOREACH (visitor, &visitors->quietest_first, link) {
        if (visitor->connection != connection)
            continue;
        TAILQ_REMOVE(&visitors->quietest_first, visitor, link);
        TAILQ_INSERT_TAIL(&visitors->quietest_first, visitor, link);
        return;
    }
}

void http_visitors_free(struct http_visitors *visitors)
{
    while (!TAILQ_EMPTY(&visitors->quietest_first))
        forget(NULL, TAILQ_FIRST(&visitors->quietest_first));
    free(visitors);
}
