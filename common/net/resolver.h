/* common/net/resolver.h: every address of a host name, from the system's resolver. */
#pragma once

#include <stddef.h>

#include "common/net/address.h"
#include "common/net/loop.h"

#define NAME_MAX_HOSTS 16

/* All of one family, IPv4 if the name has that: a machine's two families are not two machines. */
struct hosts {
    struct host of[NAME_MAX_HOSTS];
    size_t count;
};

/* False if the name needs the resolver. */
bool host_from_literal(const char *name, uint16_t port, struct host *out);
/* Without port or brackets. */
void host_format_ip(const struct host *host, char out[ADDRESS_MAX_BYTES]);
/* In "name/ip:port" the IP address is dialled, and the name is what a certificate must show. False
 * for any other address. */
bool address_pinned_host(const char *address, struct host *out);

/* Waits for the resolver unless the name is a literal. Gives at least one host. */
bool hosts_resolve(const char *name, uint16_t port, struct hosts *out, struct error *err);
/* For a server's own name at start-up, which DNS may learn only once the server runs. Fails with
 * ECANCELED on SIGTERM or SIGINT, and at once if the text cannot be a name. Call it while the
 * process has one thread. */
bool host_await_name(const char *setting, const char *name, struct error *err);

/* Resolves off the loop. done runs once, on the loop, with hosts or with err; the resolution is
 * gone by then. */
struct resolution;
typedef void resolution_callback(void *arg, const struct hosts *hosts, const struct error *err);
struct resolution *resolution_start(struct loop *loop, const char *name, uint16_t port,
                                    resolution_callback *done, void *arg);
void resolution_cancel(struct resolution *resolution);
