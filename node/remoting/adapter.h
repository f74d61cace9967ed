/* node/remoting/adapter.h: serves the broker over Apache RocketMQ's remoting protocol. A handler
 * reads its frame, calls one operation of broker.h, and writes the reply. */
#pragma once

#include "common/remoting/server.h"
#include "node/broker/admission.h"
#include "node/broker/broker.h"
#include "node/broker/traffic/latency.h"
#include "node/cluster/registration.h"

/* The module of every client's request. Its owner sets the first part, and zeroes the rest. */
struct remoting {
    struct broker *broker;
    const struct node_settings *settings;
    struct host store_host;
    struct latencies *latencies;
    const struct registration *registration;

    struct send send; /* Used again by each one. */
    struct receipt *spare_receipts;
    size_t spare_count;
};

/* The adapter must stay in place until the server is freed. */
void remoting_serve(struct remoting *remoting, struct server *server);
void remoting_release(struct remoting *remoting);

/* Borrows from the request's frame, and lasts as long as the request. */
struct caller caller_of(const struct remoting *remoting, const struct request *request);
/* NULL for a session of another protocol. */
struct peer *session_peer(const struct client_session *session);
