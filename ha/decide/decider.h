/* ha/decide/decider.h: every replication decision of one node, on fixed roles and in controller
 * mode. It sees no socket, file or clock. docs/internals/failover.md has the rules.
 *
 * Use: call decider_step, then carry out all its effects in order before the next step. Never step
 * from inside an effect: queue the event. */
#pragma once

#include "ha/decide/step.h"

#define HA_TICK_MS 25
#define HA_MAX_FOLLOWERS 32

struct decider_settings {
    char cluster_name[HA_NAME_BYTES];
    char broker_name[HA_NAME_BYTES];
    char address[HA_ADDRESS_BYTES];
    char ha_address[HA_ADDRESS_BYTES];
    uint64_t segment_bytes;
    bool sync_flush;
    bool controller_mode;
    uint32_t min_in_sync;   /* Controller mode. */
    uint64_t newest_format; /* Of our own records, that this release reads. */

    /* Fixed roles. */
    int64_t broker_id;      /* 0 for the configured master. */
    uint32_t copies;        /* That SEND_OK needs. A promoted slave prefers saved.copies. */
    bool alone_until_slave; /* One copy will do until a first slave has caught up. */
    bool has_nameservers;
    char master_ha_address[HA_ADDRESS_BYTES]; /* A slave's haMasterAddress, or empty. */
    int64_t slave_timeout_ms;                 /* Then code 12. */
    uint64_t max_gap_bytes; /* A slave further behind counts as absent: code 11. */
    int64_t drain_ms;       /* How long a node that stops may go on serving. */

    /* 0 takes the default. */
    int64_t ping_ms;       /* 100 */
    int64_t silence_ms;    /* A master this quiet is lost: 1,000, and 10,000 on fixed roles. */
    int64_t lag_ms;        /* A member this late leaves the set: 1,000. */
    int64_t disk_stall_ms; /* A master whose disk is this late resigns: 5,000. */
};

/* What DO_SAVE keeps in the data directory. All zero if there is no such file. */
struct saved_state {
    uint64_t node_id;
    uint64_t incarnation;
    uint64_t group_id;
    struct epoch promised;
    uint32_t copies;           /* Fixed roles: what the last master it knew needed, or 0. */
    struct log_mark confirmed; /* Fixed roles: at least this much was acknowledged. */
    uint64_t replaces;         /* See struct witness. */
    bool led;                  /* This node is the master of the promised epoch. */
    bool configured_master;    /* What the settings said at the last start. */
    bool acked_unsynced;       /* It has run with ASYNC_FLUSH since its last start. */
    bool has_log;              /* An empty log now means that someone deleted it. */
    bool suspect;              /* It may have lost the end of what it acknowledged. */
    /* Apache's broker may have changed the log since it last matched a master's. */
    bool apache_ran;
};

/* What start-up found. The evidence must survive a crash until the first DO_SAVE is done. */
struct boot_facts {
    uint64_t seed;    /* Random. */
    bool clean_stop;  /* No abort marker. */
    bool rebooted;    /* The kernel's boot id is not that of the last DO_SAVE. */
    bool lost_bytes;  /* Damage below the synced marker, a missing log, or a fault last run. */
    bool torn_tail;   /* Recovery dropped damaged bytes above the synced marker. */
    bool doubts_tail; /* It did in this run or an earlier one, and no replica has been met since. */
};

enum ha_role {
    HA_STARTING,
    HA_FOLLOWER, /* With or without a master. */
    HA_CANDIDATE,
    HA_ESTABLISHING,
    HA_MASTER,
    HA_FAILED, /* Until it is restarted. */
    HA_STOPPED,
};

struct follower_status {
    struct member member;
    int64_t broker_id;
    uint64_t acked;
    bool streaming;
    bool in_sync;
};

/* How status.why begins on fixed roles while no nameserver answers. */
#define NO_NAMESERVER "cannot ask a nameserver who is master"

/* Kept current by every step. */
struct decider_status {
    enum ha_role role;
    bool may_append;
    bool is_slave;             /* It has a master, or is not about to lead. */
    bool owns_broker_id;       /* No other node of the group has it. */
    bool claims;               /* Fixed roles: it means to lead, once it is sure of its log. */
    bool doubts_log;           /* Controller mode: it could not lead without a member's word. */
    bool is_apart;             /* It is a copy that runs as a group by itself. */
    struct log_mark confirmed; /* saved.confirmed, as it will next be saved. */
    bool following;            /* A master has accepted this node, and streams to it. */
    bool has_caught_up;        /* It has applied all that this master had when they met. */
    bool under_apache;         /* The last master that it accepted is Apache RocketMQ's. */
    bool lost_tail; /* Its start showed that a fault, such as a power cut, may have cost bytes. */
    /* While it leads: it took over from a running group, with every record that consumers saw. */
    bool has_whole_log;
    uint64_t epoch_end;          /* While it leads: where its epoch record ends. */
    int64_t broker_id;           /* 0 for HA_MASTER only. */
    int64_t handed_over_ms;      /* When, as master, it was last asked to make way. 0 for never. */
    int64_t route_kept_until_ms; /* Till then the nameservers are not told of that. 0 for none. */
    bool asks_replicas;          /* DO_LOOKUP also asks the replicas that the log lists. */
    uint32_t copies;             /* That SEND_OK needs at least, while this node leads. */
    uint64_t confirm; /* Enough copies hold the log up to here, as far as this node knows. */
    char master_address[HA_ADDRESS_BYTES]; /* For clients. Empty while unknown. */
    char why[320];                         /* Why may_append is false. */
    struct saved_state saved;              /* saved.promised.term is the term to register with. */
    struct group_record record;            /* The newest seen. version is 0 if none was. */
};

struct decider;

/* The confirm offset to tell slaves. A winner's own figure may come from a run apart from the
 * group, so nobody may apply by it. Its epoch record, once confirmed, covers all before it. */
static inline uint64_t confirm_to_announce(const struct decider_status *status)
{
    return status->role == HA_ESTABLISHING && status->record.version ? 0 : status->confirm;
}

struct decider *decider_new(const struct decider_settings *settings,
                            const struct saved_state *saved, const struct boot_facts *facts);
void decider_free(struct decider *decider);
/* now_ms is monotonic. Returns how many effects *effects points to. */
size_t decider_step(struct decider *decider, int64_t now_ms, const struct log_view *log,
                    const struct ha_event *event, const struct ha_effect **effects);
/* The pointer lasts as long as the decider. */
const struct decider_status *decider_status(const struct decider *decider);
size_t decider_followers(const struct decider *decider,
                         struct follower_status out[HA_MAX_FOLLOWERS]);
/* What to tell the nameservers of this log. */
void decider_testify(const struct decider *decider, const struct log_view *log,
                     struct witness *out);
