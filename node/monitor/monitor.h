/* node/monitor/monitor.h: shows a node to those who watch it: /metrics and /health over HTTP, and a
 * summary for the console. The loop's thread only. */
#pragma once

#include "common/net/workers.h"
#include "common/remoting/server.h"
#include "node/broker/traffic/latency.h"
#include "node/broker/traffic/traffic.h"
#include "node/bucket/publisher.h"
#include "node/monitor/backlog.h"

struct admission;
struct clients;
struct delay;

/* The owner fills the first part, and leaves the rest zeroed. */
struct monitor {
    const struct broker *broker;
    const struct journal *journal;
    const struct admission *admission;
    const struct node_settings *settings;
    const struct metadata *metadata;
    struct traffic *traffic;
    const struct latencies *latencies;
    const struct identity *identity;
    const struct clients *clients;
    const struct delay *delay;
    const struct publisher *publisher;
    struct server *server;

    struct backlog *backlog;
    struct http_server *http;
    struct workers *page_writer;
    int64_t started_ms;
    uint64_t times_elected;
};

void monitor_init(struct monitor *monitor);
/* After replica_start. Only a port that the settings chose has to be free. */
bool monitor_listen(struct monitor *monitor, struct error *err);
/* Before the server and the store close. */
void monitor_stop(struct monitor *monitor);
void monitor_release(struct monitor *monitor);
