/* tests/sim/world/parts.h: how the parts of the simulated world call each other. */
#pragma once

#include "tests/sim/world/world.h"

/* Something that happens later. It is dropped if its node has restarted by then. */
struct happening {
    /* False if a fault holds it up: it is tried again when the faults change. */
    bool (*run)(struct world *world, const struct happening *happening);
    int node; /* Or NOBODY. */
    unsigned boot;
    uint64_t a;
    uint64_t b;
    void *data;
    bool owns_data;
};

/* world.c */
void world_schedule(struct world *world, int64_t delay_ms, struct happening happening);
void world_retry_held(struct world *world);
int64_t world_latency(struct world *world);
uint64_t mix(uint64_t x);

/* node.c */
void node_step(struct world *world, struct node *node, const struct ha_event *event);
void node_end_process(struct world *world, struct node *node);
int node_at(const struct world *world, const char *ha_address);

/* disk.c */
uint64_t disk_value_before(const struct disk *disk, uint64_t end);
struct history disk_history(const struct disk *disk);
struct condition disk_condition(const struct disk *disk);
uint64_t disk_durable_end(const struct node *node);
void disk_append(struct world *world, struct node *node, struct entry entry);
void disk_append_new(struct world *world, struct node *node, int epoch);
void disk_cut(struct disk *disk, uint64_t end);
void disk_start_job(struct world *world, struct node *node, const struct ha_effect *effect);
/* What a crash leaves of the job under way. */
void disk_abort_job(struct world *world, struct node *node);
void disk_flush(struct world *world, struct node *node, bool sync);
void disk_confirm(struct world *world, struct node *node, uint64_t end);

/* network.c */
void network_do(struct world *world, struct node *node, const struct ha_effect *effect);
void network_pump(struct world *world, struct node *node);
/* Tells a master the condition of each slave that it can hear. */
void network_carry_vitals(struct world *world, struct node *node);
void network_hang_up(struct world *world, struct node *node, bool silently);
/* The node at the other end, if the link still works. */
struct node *network_peer(struct world *world, const struct node *node, link_id link);
void network_free(struct world *world);

/* nameservers.c */
void nameservers_call(struct world *world, struct node *node, const struct ha_effect *effect);
void nameservers_register(struct world *world, const struct node *node);

/* reports.c */
struct report {
    struct hello hello;
    struct epoch_start epochs[MAX_EPOCHS];
    char master[HA_ADDRESS_BYTES];
};
struct log_view node_log_view(const struct world *world, const struct node *node);
/* What a running node says of itself. The result borrows from the report. */
struct peer_seen node_report(const struct world *world, const struct node *node,
                             struct report *report);
/* A master's part: appends a new list if its slaves have changed. */
void node_keep_list(struct world *world, struct node *node);

/* accidents.c */
void snapshots_free(struct world *world);

/* checks.c */
void check_confirm(struct world *world, struct node *node, const struct ha_effect *effect);
void check_new_epoch(struct world *world, const struct node *node, struct epoch epoch);
bool holds_confirmed_log(const struct world *world, const struct node *node);
void check_electable(struct world *world);
void check_swap(struct world *world, const struct group_record *before);
