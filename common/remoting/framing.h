/* common/remoting/framing.h: frames as a connection sees them, and as a network loop hands them to
 * the server's loop. Internal to common/remoting. */
#pragma once

#include "common/net/connection.h"
#include "common/remoting/server.h"

/* The frame's fields and bytes follow it. */
struct decoded {
    struct request request;
    size_t size; /* Up to the next one. */
    bool bad;    /* The frame's remark then says why. */
};

extern const struct framing remoting_framing;
