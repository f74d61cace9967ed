/* node/broker/traffic/latency.h: how long sends and pulls took to answer, under the names that
 * their protocol has for the request and the answer. The loop's thread only. */
#pragma once

#include "common/metrics/page.h"
#include "common/net/loop.h"

struct latencies;

struct latencies *latencies_new(struct loop *loop);
void latencies_free(struct latencies *latencies);

/* The names are told apart by their addresses, so take them from a table. */
struct latency_labels {
    const char *request;
    const char *answer;
    bool has_waited; /* As a long poll. */
};

/* Sends come and are answered in batches, so their two clocks are each read once a pass. */
int64_t latencies_send_begins(struct latencies *latencies);
void latencies_send_ends(struct latencies *latencies, struct latency_labels labels,
                         int64_t began_ns);
/* began_ns is from steady_ns. */
void latencies_pull_ends(struct latencies *latencies, struct latency_labels labels,
                         int64_t began_ns);

/* The ranges of Apache's putMessageDistributeTime. */
#define SEND_RANGES 13
struct latency_summary {
    uint64_t sends_in_range[SEND_RANGES];
    int64_t longest_send_ms;
    int64_t longest_pull_ms; /* Long polls are left out. */
};
const struct latency_summary *latencies_summary(const struct latencies *latencies);
const char *send_range_name(size_t range);
void latencies_add_metrics(const struct latencies *latencies, struct metrics_page *page);
