/* common/net/address.h: "host:port" texts and the IP addresses behind them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

#define ADDRESS_MAX_BYTES 272

/* An IP address and port as records hold them. IPv4 takes the first four bytes. */
struct host {
    uint8_t ip[16];
    bool ipv6;
    uint16_t port;
};

/* Takes names, IPv4, and IPv6 with or without brackets. The port follows the last colon. */
bool address_split(const char *address, char name[ADDRESS_MAX_BYTES], uint16_t *port,
                   struct error *err);
/* Waits for the resolver unless the name is a literal. Prefers IPv4. */
bool host_resolve(const char *name, uint16_t port, struct host *out, struct error *err);
void host_format(const struct host *host, char out[ADDRESS_MAX_BYTES]);
bool host_is_loopback(const struct host *host);
/* This machine's likeliest address for others to reach, or loopback where it has none. */
struct host host_of_this_machine(void);
