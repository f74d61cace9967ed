/* node/monitor/usage.h: the metrics of what clients do: connections, traffic and lag. */
#pragma once

#include "node/monitor/monitor.h"

/* lags is the result of backlog_count. */
void metrics_add_usage(struct metrics_page *page, const struct monitor *monitor,
                       const struct table *lags);
