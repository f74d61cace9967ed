/* tests/sim/world/world.h: one replica group on simulated time, disks, links and nameservers, with
 * the real deciders in it. The same seed and calls give the same run. A record is one offset long.
 * The first broken invariant is kept in violation, and stops the clock. */
#pragma once

#include "ha/decide/decider.h"

#define MAX_NODES 5
/* The place of a clone or a stranger. It is not among settings.nodes, so no check waits for it. */
#define OUTSIDER (MAX_NODES - 1)
#define MAX_LOG 4096
#define MAX_EPOCHS 256
#define MAX_LISTS 256
#define NOBODY (-1)
/* Stands for the nameservers in a cut. */
#define NAMESERVERS MAX_NODES

struct world_settings {
    int nodes;
    bool fixed_roles; /* Node 0 is the configured master. */
    bool async_flush;
    uint32_t copies;    /* minInSyncReplicas, or inSyncReplicas on fixed roles. */
    int send_every_ms;  /* The producers' mean pause, or 0 for no producers. */
    int slow_percent;   /* Of packets, disk operations and nameserver calls. */
    int unsure_percent; /* Of nameserver calls: lost, or late beyond their deadline. */
    bool trace;
};

/* Its value is chained to the one before, so that two logs that agree at an offset agree below. */
struct entry {
    uint64_t value;
    int epoch; /* For an epoch record, its index in the world's epochs. Otherwise 0. */
    int list;  /* The list of replicas as of this record, as an index in the world's lists. */
};

struct listed_replicas {
    struct member members[2 * MAX_NODES];
    size_t count;
};

struct disk {
    struct entry *entries;
    struct log_view ends;
    struct epoch_start epochs[MAX_EPOCHS];
    uint64_t snapshot_value; /* What the log must hold before ends.snapshot_end. */
    struct saved_state saved;
    struct boot_facts evidence; /* Until the next save. */
    bool writing;
    bool syncing;
    bool stalled;
    bool full;       /* It takes no sends, and nothing from a master. */
    bool unreadable; /* It has damage that is not repaired yet. */
    int64_t slow_ms; /* Added to each sync and job. */
    bool failed;
    unsigned generation; /* Of the log: a cut makes writes and syncs under way stale. */
};

struct node {
    int index;
    struct decider_settings settings;
    struct decider *decider; /* NULL while it is down. */
    const struct decider_status *status;
    enum ha_role role; /* As the current step began. */
    unsigned boot;
    bool host_down;
    bool paused;
    int64_t clock_ahead_ms;
    bool damaged;  /* It may have lost acknowledged bytes, and has not rejoined since. */
    bool restored; /* Its replica.state claims more than it may hold, until it catches up. */
    struct disk disk;
    struct ha_effect job;
    bool job_running;
    uint64_t sync_target;
    uint64_t confirmed;
    uint64_t answered; /* Sends below this offset have had their outcome. */
    unsigned call;     /* Counts nameserver calls. */
    bool calling;
    link_id last_link;
    int reports;
    bool report_ok;
    unsigned truncations;
    unsigned reseeds;
    unsigned quarantines;
    char warning[320]; /* The last one. */
};

struct nameservers {
    bool down;
    struct group_record record; /* version 0 if there is none. */
    struct applicant applicants[MAX_NODES];
    int64_t heard_ms[MAX_NODES];
    struct witness witness; /* Fixed roles. */
    bool hold_swaps;        /* Swaps wait on their way in, and their callers time out. */
    bool drop_replies;      /* To swaps. */
};

struct world {
    struct world_settings settings;
    uint64_t random;
    int64_t now_ms;
    struct node nodes[MAX_NODES];
    struct nameservers nameservers;
    bool cut[MAX_NODES + 1][MAX_NODES + 1]; /* From, to. */
    struct epoch_start epochs[MAX_EPOCHS];
    int epoch_count;
    struct listed_replicas *lists; /* The first is empty. */
    int list_count;

    /* Everything that was ever confirmed. */
    uint64_t *confirmed_log;
    uint64_t confirmed_log_end;
    uint64_t confirmed_log_term; /* Of the master that added to it last. */
    bool record_is_old;          /* It was restored, and no recovery has replaced it. */
    uint64_t given_up;           /* Records that recoveries took off the confirmed log. */
    bool confirmed_log_void;     /* Fixed roles, after a fault that they do not claim to survive. */
    uint64_t answers[3];         /* Sends, by enum confirm_outcome. */
    uint64_t steps;
    uint64_t digest; /* Of every effect so far. */
    char violation[400];

    struct agenda *agenda;
    struct connection *connections;
    struct snapshot *snapshots;
};

/* world.c. The nodes are down at first. */
struct world *world_new(const struct world_settings *settings, uint64_t seed);
void world_free(struct world *world);
void world_run(struct world *world, int64_t ms);
bool world_run_until(struct world *world, bool (*done)(const struct world *), int64_t limit_ms);
uint64_t world_draw(struct world *world, uint64_t bound);
bool world_chance(struct world *world, int percent);
void world_trace(const struct world *world, int node, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* The node in HA_MASTER with the newest epoch, or NOBODY. */
int world_master(const struct world *world);

/* node.c */
void node_start(struct world *world, int node);
/* False if the node refuses. */
bool node_send(struct world *world, int node);
void node_order(struct world *world, int node, enum ha_event_kind kind, int64_t term, int peer);

/* faults.c. Those that end a process leave it down. */
void fault_kill(struct world *world, int node);
void fault_power_cut(struct world *world, int node, bool torn);
void fault_wipe(struct world *world, int node);
/* Loses the last records though they were synced, above the synced marker or below it. */
void fault_rot(struct world *world, int node, uint64_t records, bool below_marker);
void fault_disk_error(struct world *world, int node);
/* Syncs and jobs hang. Writes still reach the page cache. */
void fault_stall_disk(struct world *world, int node, bool stalled);
void fault_slow_disk(struct world *world, int node, int64_t sync_ms);
void fault_fill_disk(struct world *world, int node, bool full);
void fault_pause(struct world *world, int node, bool paused);
void fault_cut(struct world *world, int from, int to, bool cut);
/* From every other node, both ways, but not from the nameservers. */
void fault_isolate(struct world *world, int node, bool cut);
void fault_hold_swaps(struct world *world, bool held);
/* Retention: drops as much of the log as it may. */
void fault_expire(struct world *world, int node);
/* Ends every fault, and starts the nodes that are down or have failed. An outsider stays. */
void fault_heal(struct world *world);

/* accidents.c: what operators do by mistake, or to undo one. */
/* A node's store as kill -9 would leave it now. It lasts as long as the world. */
const struct snapshot *snapshot_take(struct world *world, int node);
/* Kills the node and replaces its store, with the snapshot's replica.state or with none. */
void accident_restore(struct world *world, int node, const struct snapshot *snapshot,
                      bool with_state);
/* Apache's broker runs a stopped node's store, and appends records with no epoch of their own. */
/* The store, just restored, had been started by itself on fixed roles. */
void accident_try_out(struct world *world, int node);
void accident_run_apache(struct world *world, int node, uint64_t records);
/* record is an earlier copy of world->nameservers.record. */
void accident_restore_record(struct world *world, const struct group_record *record);
/* Starts OUTSIDER with the store and settings of the snapshot's node, at an address of its own. */
void accident_clone(struct world *world, const struct snapshot *snapshot);
/* Starts OUTSIDER with the settings of like, and a log of another group that it led in epoch. */
void accident_stranger(struct world *world, int like, struct epoch epoch);
void outsider_remove(struct world *world);

/* disk.c. Gives a node that is down a log that Apache wrote. Logs of one origin agree. */
void disk_seed(struct world *world, int node, uint64_t records, uint64_t origin);

/* operator.c. Each runs the clock until it is done, and may call meddle between its stages. */
bool operator_promote(struct world *world, int node, void (*meddle)(struct world *));
/* gantry promote --force */
bool operator_force(struct world *world, int node);
bool operator_hand_over(struct world *world, int successor);
bool operator_recover(struct world *world);

/* checks.c. A master takes sends, and every other node follows it, in sync. */
bool world_is_whole(const struct world *world);
/* Stops the producers, and checks that a send is confirmed and that all logs end up the same. */
void check_converges(struct world *world);
bool node_is_in_set(const struct world *world, int node);
void world_violate(struct world *world, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* trials.c. On a whole group in controller mode: one bad disk, or all, and who leads then. */
void check_fitness(struct world *world);

/* trials_fixed.c. On a whole group on fixed roles: one accident, step by step. */
void check_accident(struct world *world);

/* storm.c. A whole run, all drawn from the seed. The caller frees the world. */
struct world *storm_run(uint64_t seed, bool trace);
