/* Accepts connections on one port. */
#include <errno.h>
#include <event2/event.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/socket.h"

#define ACCEPTS_PER_PASS 64
#define REST_MS 100
#define WARN_EVERY_MS 10000

struct listener {
    struct loop *loop;
    int fd;
    uint16_t port;
    struct event *readable;
    struct timer *rest;
    int64_t next_warning_ms;
    void (*accepted)(void *arg, struct connection *connection);
    void *arg;
    bool *closed; /* Set while accepting, as the callback may close the listener. */
};

static void resume_accepting(void *arg)
{
    struct listener *listener = arg;
    event_add(listener->readable, NULL);
}

/* The waiting connection keeps the socket readable, so trying again at once would spin. */
static void rest(struct listener *listener, int code)
{
    event_del(listener->readable);
    timer_once(listener->rest, REST_MS);
    if (steady_ms() < listener->next_warning_ms)
        return;
    listener->next_warning_ms = steady_ms() + WARN_EVERY_MS;
    struct error err;
    error_from_errno(&err, code, "cannot accept connections on port %u for now", listener->port);
    if (code == EMFILE)
        error_hint(&err, "raise the limit on open files (ulimit -n)");
    log_warn("%s", err.text);
}

static void accept_waiting(evutil_socket_t listening_fd, short what, void *arg)
{
    (void)what;
    struct listener *listener = arg;
    bool closed = false;
    listener->closed = &closed;
    for (int i = 0; i < ACCEPTS_PER_PASS; i++) {
        union socket_address address = {0};
        socklen_t size = sizeof address;
        int fd = accept4(listening_fd, &address.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
                rest(listener, errno);
            break;
        }
        struct host remote = host_from_socket(&address.any);
        listener->accepted(listener->arg, connection_adopt(listener->loop, fd, &remote));
        if (closed)
            return;
    }
    listener->closed = NULL;
}

/* Returns the socket, or -1 with errno set. */
static int listen_on(const struct host *host)
{
    union socket_address address;
    socklen_t size = host_to_socket(host, &address);
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    (void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (host->ipv6)
        (void)setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, &address.any, size) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int code = errno;
    close(fd);
    errno = code;
    return -1;
}

int listening_socket(const char *bind_name, uint16_t port, struct error *err)
{
    const char *name = bind_name && bind_name[0] ? bind_name : "0.0.0.0";
    struct host host;
    if (!host_resolve(name, port, &host, err))
        return -1;
    /* As in Java, 0.0.0.0 takes IPv6 too where the machine has it. */
    int fd =
        strcmp(name, "0.0.0.0") == 0 ? listen_on(&(struct host){.ipv6 = true, .port = port}) : -1;
    if (fd < 0)
        fd = listen_on(&host);
    if (fd >= 0)
        return fd;
    int code = errno;
    error_from_errno(err, code, "cannot listen on %s:%u", name, port);
    if (code == EADDRINUSE)
        error_hint(err, "stop the program that uses this port, or choose another");
    return -1;
}

struct listener *listener_open(struct loop *loop, const char *bind_name, uint16_t port,
                               void (*accepted)(void *arg, struct connection *connection),
                               void *arg, struct error *err)
{
    int fd = listening_socket(bind_name, port, err);
    if (fd < 0)
        return NULL;
    union socket_address address = {0};
    socklen_t size = sizeof address;
    INVARIANT(getsockname(fd, &address.any, &size) == 0);

    struct listener *listener = allocate(sizeof *listener);
    *listener = (struct listener){.loop = loop, .fd = fd, .accepted = accepted, .arg = arg};
    listener->port = host_from_socket(&address.any).port;
    listener->rest = timer_new(loop, resume_accepting, listener);
    listener->readable =
        event_new(loop_base(loop), fd, EV_READ | EV_PERSIST, accept_waiting, listener);
    INVARIANT(listener->readable);
    event_add(listener->readable, NULL);
    return listener;
}

uint16_t listener_port(const struct listener *listener)
{
    return listener->port;
}

void listener_close(struct listener *listener)
{
    if (!listener)
        return;
    if (listener->closed)
        *listener->closed = true;
    event_free(listener->readable);
    timer_free(listener->rest);
    close(listener->fd);
    free(listener);
}
