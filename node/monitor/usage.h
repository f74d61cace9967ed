/* node/monitor/usage.h: the metrics of what clients do: connections, traffic and lag. */
#pragma once

#include "node/monitor/monitor.h"

/* Adds them to the page, which it takes, and answers with that. Series by topic or group may be
 * very many, so the loop only copies their figures, a kind in each step, and a worker writes them
 * out. lags is the result of backlog_count, and is borrowed for the call. */
void metrics_reply_with_usage(struct metrics_page page, const struct monitor *monitor,
                              const struct table *lags, struct http_request *request);
