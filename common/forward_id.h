/* common/forward_id.h: the number that a node gives a request which it forwards to its master. */
#pragma once

#include <stdint.h>

/* Stays the same when a request is forwarded again, but for lowest. */
struct forward_id {
    uint64_t relay; /* New at each start of the forwarding node. 0 for a request without an id. */
    uint64_t number;
    uint64_t lowest; /* That node has answered all its requests before this number. */
};
