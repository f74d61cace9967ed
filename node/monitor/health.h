/* node/monitor/health.h: whether a node does its job, and the HTTP checks that say so. */
#pragma once

#include "ha/control/report.h"
#include "node/monitor/monitor.h"

/* Appends one line for each thing that is wrong. report is the node's own. */
void health_list_causes(const struct monitor *monitor, const struct replica_report *report,
                        struct buffer *out);
/* Their module is the monitor. */
/* A gate, for before the one that asks for a login. It answers /health/live and /health/ready. */
bool health_answer_probes(void *monitor, struct http_request *request);

extern const struct http_route health_routes[];
