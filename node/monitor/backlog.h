/* node/monitor/backlog.h: adds up how far each consumer group is behind on each topic. It works a
 * slice at a time, so that many queues do not stall the loop. The loop's thread only. */
#pragma once

#include "node/broker/lag.h"

struct backlog;

struct lag {
    uint64_t messages;
    uint64_t in_flight; /* Of those. */
    int64_t oldest_ms;  /* The store time of the first of them, or 0 if none is known. */
};

/* lags maps a position's key with queue 0 to its struct lag, and is borrowed for the call. It is
 * empty on a node that is not master or is stopping. */
typedef void (*backlog_callback)(void *arg, const struct table *lags);

struct backlog *backlog_new(const struct broker *broker);
/* done runs exactly once, perhaps from inside this call. */
void backlog_count(struct backlog *backlog, backlog_callback done, void *arg);
/* Ends the counts under way. */
void backlog_stop(struct backlog *backlog);
/* After store_close. */
void backlog_free(struct backlog *backlog);
