/* node/monitor/health.h: whether a node does its job, and the HTTP checks that say so. */
#pragma once

#include "ha/control/report.h"
#include "node/monitor/monitor.h"

/* Appends one line for each thing that is wrong. report is the node's own. */
void health_list_causes(const struct monitor *monitor, const struct replica_report *report,
                        struct buffer *out);
/* Their module is the monitor. */
extern const struct http_route health_routes[];
