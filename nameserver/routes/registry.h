/* nameserver/routes/registry.h: which brokers are alive, which leads each group, and what topics
 * each group has. Only `known` outlasts a restart. It does no I/O but logging. A zeroed one is
 * ready. */
#pragma once

#include <sys/queue.h>

#include "common/net/address_list.h"
#include "common/table.h"
#include "ha/decide/group_record.h"
#include "nameserver/routes/known.h"

#define MASTER_ID 0
/* How long routes name a record's master that has no registration. Go producers that fetch a route
 * without a master cannot send until their next poll, so it outlasts an election. */
#define ABSENT_MASTER_MS 10000

struct registered_broker {
    int64_t id;
    int64_t term;
    char *address;
    char *outside_address; /* The same text, unless it has one of its own. */
    char *ha_address;
    uint16_t grpc_port;         /* 0 if it has none. */
    uint16_t outside_grpc_port; /* 0 if it names none. */
    bool takes_spread_polls;
    struct host machine;
    const void *connection; /* Only ever compared. */
    int64_t heard_ms;
    int64_t timeout_ms;
    bool is_stale;
    bool has_version;
    struct data_version version;
    struct table early_topics; /* Of registered_queues: what a slave told before its master. */
    LIST_ENTRY(registered_broker) link;
};

struct registered_topic {
    struct registered_queues registered;
    int64_t perm; /* As routed, which an operator can change. */
    uint64_t listed_in;
};

/* It exists while it has a broker. Ids and addresses are unique among those. */
struct registered_group {
    char *name;
    char *cluster;
    char *group_address; /* Empty without a balancer. */
    LIST_HEAD(, registered_broker) brokers;
    struct table topics;
};

struct registry {
    struct table groups;
    struct known known;
    struct table elections; /* By group name: what its record says. */
    uint64_t registration_count;
    int64_t patient_until_ms; /* See registry_is_filling. */
    bool records_loaded;
    struct address_list inside_networks;
};

void registry_free(struct registry *registry);
struct registered_group *registry_group(const struct registry *registry, struct bytes name);
/* These give NULL unless such a broker is registered in that group, which may be NULL. */
struct registered_broker *group_broker(const struct registered_group *group, struct bytes address);
struct registered_broker *broker_with_id(const struct registered_group *group, int64_t id);
/* Whether a node of that group is not registered. */
bool registry_misses(const struct registry *registry, const struct known_group *group,
                     const struct known_node *node);
/* Adds or updates. With reset, an unchanged topic loses an operator's change of permission too. */
struct registered_topic *group_put_topic(struct registered_group *group, struct listed_topic listed,
                                         bool reset);

enum register_outcome {
    ADMITTED,
    REFUSED_OLD_TERM,
    REFUSED_TOO_MANY,
};
enum register_outcome registry_register(struct registry *registry,
                                        const struct register_request *registration,
                                        const void *connection, int64_t now_ms, struct error *why);
void registry_unregister(struct registry *registry, struct bytes group_name, struct bytes address,
                         int64_t now_ms);
void registry_drop_connection(struct registry *registry, const void *connection, int64_t now_ms);
void registry_drop_silent(struct registry *registry, int64_t now_ms);

/* Takes note of a group's record unless it knows a later one. NULL says that there is none. */
void registry_note_record(struct registry *registry, struct bytes group_name,
                          const struct group_record *record, int64_t now_ms);
/* The name whose record has that group id, unless it is this name. Otherwise NO_BYTES. */
struct bytes registry_other_name(const struct registry *registry, struct bytes group_name,
                                 uint64_t group_id);
/* Whether, soon after start-up, a group that has a record may be yet to register its topics. */
bool registry_is_filling(const struct registry *registry, int64_t now_ms);

struct registered_leadership {
    const char *address; /* NULL while there is no master to route to. */
    const char *ha_address;
    int64_t term; /* The highest known in the group, or NO_TERM. */
};
/* Valid until the registry next changes. */
struct registered_leadership registry_leadership(const struct registry *registry,
                                                 struct bytes group_name, int64_t now_ms);
/* Whether so many more topics fit. */
bool registry_has_room_for(const struct registry *registry, size_t topics, struct error *why);
