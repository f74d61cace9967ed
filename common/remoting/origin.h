/* common/remoting/origin.h: whose request it is that one node forwards to another. */
#pragma once

#include "common/forward_id.h"
#include "common/remoting/server.h"

/* The field in which a forwarding node names the client: its port, then its IP, both in hex. */
#define FORWARDED_FOR "gantryFor"
#define FORWARDED_FOR_MAX_BYTES 36
/* The field in which it numbers a request that appends: a forward_id, with dots between. Only the
 * forwarder's proof covers it, so it is refused without FORWARDED_FOR. */
#define FORWARD_ID "gantryNumber"
#define FORWARD_ID_MAX_BYTES (3 * (DECIMAL_MAX_BYTES + 1))
/* Those two and the two of signature.h. With too many the master would close the connection. */
#define FORWARDING_FIELDS 4
struct bytes format_origin(const struct host *host, char room[FORWARDED_FOR_MAX_BYTES]);
bool parse_origin(struct bytes text, struct host *host);
/* Whether it has either of the two. */
bool frame_has_forwarding_fields(const struct frame *frame);
bool request_was_forwarded(const struct request *request);
/* Where the client is, also when another node forwarded its request. */
struct host request_origin(const struct request *request);

/* NO_BYTES when absent. */
struct bytes request_forward_id(const struct request *request);
struct bytes format_forward_id(struct forward_id id, char room[FORWARD_ID_MAX_BYTES]);
/* Text that is absent or malformed gives no id. */
struct forward_id parse_forward_id(struct bytes text);
