/* A node with its real store and features, whose role the simulator sets. */
#pragma once

#include "node/features.h"

#define WATCHERS_MAX 32

struct replica {
    bool leads;
    int64_t term;
    bool may_lack_records;
    uint64_t led_from;
    size_t watcher_count;
    struct task watchers[WATCHERS_MAX];
};

struct sim_host {
    char *root;
    struct node_config config;
    struct replica replica;
    struct journal journal;
    struct server *server;
    struct features *features;
    struct client *client;
};

void sim_host_create(struct sim_host *host, struct loop *loop);
void sim_host_destroy(struct sim_host *host);
/* Starts it again, as a slave, from the files that kill -9 would have left. */
void sim_host_crash(struct sim_host *host);
void sim_host_set_role(struct sim_host *host, bool leads, int64_t term);
