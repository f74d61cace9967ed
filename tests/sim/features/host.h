/* A node with its real store and broker, whose role the simulator sets. It has no socket. */
#pragma once

#include "node/broker/modules.h"
#include "node/config.h"

#define WATCHERS_MAX 32

struct replica {
    bool leads;
    int64_t term;
    bool may_lack_records;
    uint64_t led_from;
    uint64_t recovered_at; /* Where a recovery began whose master is gone, or 0. */
    uint64_t fresh_end;    /* As it last heard from the witness. */
    size_t watcher_count;
    struct task watchers[WATCHERS_MAX];
};

struct sim_session {
    struct client_session session;
    struct sim_host *host;
};

struct sim_host {
    char *root;
    struct node_config config;
    struct replica replica;
    struct journal journal;
    struct broker *broker;
    struct sim_session usual; /* Most clients share it. */
    bool is_up;               /* Otherwise its answers reach nobody. */
};

void sim_host_create(struct sim_host *host, struct loop *loop);
void sim_host_destroy(struct sim_host *host);
/* Starts it again, as a slave, from the files that kill -9 would have left. */
void sim_host_crash(struct sim_host *host);
void sim_host_set_role(struct sim_host *host, bool leads, int64_t term);
/* Another connection, to be ended with broker_session_closed. */
struct sim_session sim_host_connect(struct sim_host *host);
