/* node/monitor/metrics.h: a node's /metrics. Names that start with rocketmq_ are Apache's, and mean
 * the same. */
#pragma once

#include "common/net/http.h"

/* Their module is the monitor. */
extern const struct http_route node_metrics_routes[];
