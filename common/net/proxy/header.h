/* common/net/proxy/header.h: the header of the PROXY protocol, versions 1 and 2, by which a
 * balancer names its client before it passes on that client's bytes. */
#pragma once

#include "common/bytes.h"
#include "common/net/address.h"

#define PROXY_HEADER_MAX_BYTES 2048

struct proxy_header {
    size_t size;     /* 0 while the input is only the start of one. */
    bool has_client; /* Not so for the balancer's own checks, or a client that has no IP address. */
    struct host client;
};

/* Bytes after the header are left alone. */
bool proxy_header_parse(struct bytes input, struct proxy_header *out, struct error *err);
