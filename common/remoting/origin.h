/* common/remoting/origin.h: whose request it is that one node forwards to another. */
#pragma once

#include "common/remoting/server.h"

/* The field in which a forwarding node names the client: its port, then its IP, both in hex. */
#define FORWARDED_FOR "gantryFor"
#define FORWARDED_FOR_MAX_BYTES 36
/* That field and the two of signature.h. With too many the master would close the connection. */
#define FORWARDING_FIELDS 3
struct bytes format_origin(const struct host *host, char room[FORWARDED_FOR_MAX_BYTES]);
/* Where the client is, also when another node forwarded its request. */
struct host request_origin(const struct request *request);
