/* common/net/socket.h: between hosts and the kernel's sockets. Internal to common/net. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "common/net/connection.h"
#include "common/net/resolver.h"

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* An IPv4 address that a dual-stack socket shows as IPv6 comes back as IPv4. */
struct host host_from_socket(const struct sockaddr *address);
socklen_t host_to_socket(const struct host *host, union socket_address *out);

/* Returns a non-blocking socket, or -1. */
int listening_socket(const char *bind_name, uint16_t port, struct error *err);

/* Takes a connected, non-blocking socket. */
struct connection *connection_adopt(struct loop *loop, int fd, const struct host *remote);

/* Resolves and connects, trying each address of a name in turn. done runs once, from the loop, with
 * a socket or with -1 and err; the dial is gone by then. */
struct dial;
typedef void (*dial_callback)(void *arg, int fd, const struct host *remote,
                              const struct error *err);
struct dial *dial_start(struct loop *loop, const char *address, int64_t timeout_ms,
                        dial_callback done, void *arg);
void dial_cancel(struct dial *dial);
