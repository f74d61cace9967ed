/* node/grpc/adapter.h: serves the broker to RocketMQ's 5.x SDKs. A handler reads its call, runs one
 * operation of broker.h, and writes the answer.
 *
 * An SDK stays with whichever replica it first reached, so on any roles a slave forwards to its
 * master whatever needs one. Routes and assignments are passed on to a nameserver. The loop's
 * thread only. */
#pragma once

#include "common/grpc/server.h"
#include "node/broker/admission.h"
#include "node/broker/broker.h"
#include "node/broker/traffic/latency.h"
#include "node/cluster/registration.h"

/* All of these outlive the adapter. */
struct grpc_sources {
    struct loop *loop;
    struct server *server;
    struct access *access;
    struct broker *broker;
    struct admission *admission;
    struct latencies *latencies;
    const struct registration *registration;
    const struct node_settings *settings;
    const int64_t *max_body_bytes;
};

struct grpc_adapter;

struct grpc_adapter *grpc_adapter_new(const struct grpc_sources *sources);
struct grpc_server *grpc_adapter_server(const struct grpc_adapter *adapter);
/* After admission_stop, and once the store has closed, so that every call has been answered. */
void grpc_adapter_free(struct grpc_adapter *adapter);
