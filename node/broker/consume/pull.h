/* node/broker/consume/pull.h: serves pulls, on masters and slaves, and parks those that find
 * nothing until their queue grows. */
#pragma once

#include "node/broker/consume/clients.h"
#include "node/broker/consume/progress.h"
#include "node/broker/traffic/traffic.h"

#define PARKED_PULLS_MAX 262144

struct pull_sources {
    const struct journal *journal;
    const struct node_settings *settings;
    const struct metadata *metadata;
    struct clients *clients;
    struct progress *progress;
    struct traffic *traffic;
    struct quotas *quotas;
    struct access *access;
};

struct pulls;

struct pulls *pulls_new(const struct pull_sources *sources);
void pulls_serve(struct pulls *pulls, const struct caller *caller,
                 const struct pull_request *request, struct pull_listener listener);
/* Answers the parked pulls, and parks no more. Before the server and the store close. */
void pulls_stop(struct pulls *pulls);
void pulls_free(struct pulls *pulls);
