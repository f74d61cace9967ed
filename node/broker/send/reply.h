/* node/broker/send/reply.h: request-reply. A reply goes straight to the connection of the producer
 * that asked, and is not stored. */
#pragma once

#include "node/broker/consume/client_registry.h"
#include "node/config.h"

/* The module of reply_requests. */
struct replies {
    const struct node_config *config;
    const struct client_registry *producers;
};

extern const struct request_type reply_requests[];
