/* ha/replica.h: this node's place in its group. It leads or follows, copies the log, and decides
 * what is confirmed, which it tells the store. A node with no peers has one too.
 *
 * Threads: the loop's thread only. Watchers never run from inside a call made here. */
#pragma once

#include "common/auth/access.h"
#include "common/net/loop.h"
#include "ha/decide/witness.h"
#include "ha/settings.h"
#include "ha/stream/vitals.h"
#include "store/store.h"

struct replica;
struct server;

/* Who this node is. The texts outlive the replica. */
struct identity {
    const char *cluster_name;
    const char *broker_name;
    const char *address; /* host:port for requests, inside. The cluster knows the node by it. */
    const char *outside_address; /* What clients are told, which may be the same. */
    const char *ha_address;      /* host:port for slaves. */
    const char *bind_name;
    uint16_t ha_port;
    const char *nameservers; /* Separated by ";", and may be empty. */
    struct access *access;   /* Whom it replicates with. May be NULL. */
};

/* Between store_open and store_recover: adds its part to the store, and its requests (status,
 * promotion) to the server. */
struct replica *replica_new(struct loop *loop, struct store *store, struct server *server,
                            const struct identity *identity, const struct ha_settings *settings,
                            struct error *err);
/* What to pass to store_recover. */
bool replica_applies_tail(const struct replica *replica);
/* After store_recover: opens the HA port and looks for its role. */
bool replica_start(struct replica *replica, struct error *err);
/* Refuses appends, lets those under way confirm for a short while, closes its links, then calls
 * back. The store closes after that, and the replica is freed last. */
void replica_stop(struct replica *replica, callback stopped, void *arg);
void replica_free(struct replica *replica);

enum role {
    ROLE_UNDECIDED, /* Starting, electing, handing over, or failed. */
    ROLE_SLAVE,
    /* Its epoch record is applied, and so is everything before that. */
    ROLE_MASTER,
};
enum role replica_role(const struct replica *replica);
/* It refuses operators' commands until it has saved the state that it starts with. */
bool replica_has_started(const struct replica *replica);
/* 0 for a master only. Seven digits while neither the settings nor a master give it one. */
int64_t replica_broker_id(const struct replica *replica);
/* The master's address for clients, or NULL while unknown. */
const char *replica_master_address(const struct replica *replica);
/* After replica_start: the id in its store, which stays when its address changes. */
uint64_t replica_node_id(const struct replica *replica);
/* After replica_start: what registrations say of its log. */
void replica_testify(const struct replica *replica, struct witness *out);
/* Rises with each change of master. Registrations carry it. */
int64_t replica_term(const struct replica *replica);
/* Whether its group has, or may have, another replica. */
bool replica_has_others(const struct replica *replica);
/* Whether store_append may be called now. Says why not. */
bool replica_may_append(const struct replica *replica, struct error *why);
/* Whether this node, and as many slaves as a send needs, have room for sends. Says why not. */
bool replica_has_room(const struct replica *replica, struct error *why);
/* Why it has left its group until it is restarted, or NULL. */
const char *replica_failure(const struct replica *replica);
/* On a master in controller mode whose group can spare it: asks a member to take over. */
void replica_hand_over(struct replica *replica);
/* By steady_ms, when this node as master was last asked to make way. 0 for never. */
int64_t replica_handed_over_ms(const struct replica *replica);
/* How much longer the nameservers should not be told that it has made way. */
int64_t replica_route_grace_ms(const struct replica *replica);
/* Runs after the role, the master, replica_may_append or replica_is_cut_off changed, and when a
 * read lease begins. */
void replica_watch(struct replica *replica, callback changed, void *arg);
/* Whether the master that it follows, or last followed, is Apache RocketMQ's. */
bool replica_is_under_apache(const struct replica *replica);
/* Gets each answer to a request for what that master keeps outside its log. One watcher at most. */
typedef void (*apache_document_watcher)(void *arg, int request_code, struct bytes body);
void replica_watch_apache(struct replica *replica, apache_document_watcher polled, void *arg);

#define REPLICA_PEERS_MAX 32
/* A linked node that reports its vitals: each slave of a master, or a slave's master. Apache's
 * brokers and nodes of release 0.1 report none. */
struct replica_peer {
    const char *address; /* For clients. Valid until the next callback. */
    bool is_master;
    struct vitals vitals;
    int64_t age_ms;         /* Of the vitals. */
    int64_t clock_ahead_ms; /* Of this machine's. */
};
size_t replica_peers(const struct replica *replica, struct replica_peer out[REPLICA_PEERS_MAX]);

struct link_traffic {
    uint64_t bytes_per_second; /* Of the log. */
    uint64_t next_offset;
    int64_t read_ms; /* By the wall clock. */
    int64_t written_ms;
};
/* With the node at that client address. False without a link, as for Apache's brokers. */
bool replica_link_traffic(const struct replica *replica, const char *address,
                          struct link_traffic *out);

/* Whether anything may expire by this node's clock: it has no replicas, or has heard from one and
 * agrees with most. */
bool replica_trusts_clock(const struct replica *replica);
/* False for a moment after a start, while its replicas may yet correct this machine's clock. */
bool replica_knows_time(const struct replica *replica);
/* In controller mode, until it has caught up as a member: it cannot take over by itself. */
bool replica_doubts_log(const struct replica *replica);
/* The widest gap between this machine's clock and a linked node's. */
int64_t replica_clock_difference_ms(const struct replica *replica);

/* One sentence on what an acknowledgement guarantees, for the caller to free. */
char *replica_describe_guarantee(const struct replica *replica);
/* Lets the report tell of the node's own reasons to refuse every send, and of its archive. */
typedef bool (*node_check)(void *arg, struct error *why);
void replica_set_checks(struct replica *replica, node_check sends, node_check archive, void *arg);
/* After replica_start: the report of ha/control/report.h. It borrows from the replica until the
 * next callback, so it is for free, not for report_free. */
struct replica_report *replica_report_now(const struct replica *replica);
