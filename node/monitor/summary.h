/* node/monitor/summary.h: serves REQ_TRAFFIC_SUMMARY, from which the console draws its charts. */
#pragma once

#include "common/remoting/server.h"

/* Their module is the monitor. */
extern const struct request_type summary_requests[];
