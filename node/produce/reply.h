/* node/produce/reply.h: request-reply. A reply goes straight to the connection of the producer that
 * asked, and is not stored. */
#pragma once

#include "node/config.h"
#include "node/consume/roster.h"

/* The module of reply_requests. */
struct replies {
    const struct node_config *config;
    const struct roster *producers;
};

extern const struct request_type reply_requests[];
