/* nameserver/web/metrics.h: a nameserver's /metrics and /health. */
#pragma once

#include "common/net/http.h"

/* Their module is the struct web. */
extern const struct http_route nameserver_metrics_routes[];
