/* admin/client/listing.h: the replica groups of a cluster or of a topic's route, as a
 * nameserver lists them. */
#pragma once

#include "common/file.h"
#include "common/json.h"
#include "ha/decide/witness.h"

/* Brokers that create topics on the first send list this one. */
#define TEMPLATE_TOPIC "TBW102"
#define ROUTE_READABLE 4
#define ROUTE_WRITABLE 2

struct listed_node {
    int64_t broker_id;
    char *address;
};

/* A replica group, as a nameserver lists it. One without nodes is missing: it is known, and none of
 * its nodes is registered. */
struct listed_group {
    char *cluster_name;
    char *broker_name;
    struct listed_node *nodes; /* By id, so a master comes first. */
    size_t node_count;
    struct name_list missing;   /* The addresses of its nodes that are not registered. */
    struct witness witness;     /* The newest that any nameserver knows, or all zero. */
    struct name_list strangers; /* Nodes that are turned away for having another log. */
    /* From a route only. */
    int read_queues;
    int write_queues;
    bool readable;
    bool writable;
};

struct group_list {
    struct listed_group *groups; /* By name. */
    size_t count;
};

/* From the body of a cluster listing (106) or a route (105). For group_list_free. */
struct group_list group_list_of_cluster(const struct json *body);
struct group_list group_list_of_route(const struct json *body);
/* The forgotten groups that run, from a cluster listing. Their nodes are all in missing. */
struct group_list group_list_of_returned(const struct json *body);
const struct listed_group *group_list_find(const struct group_list *list, const char *broker_name);
/* Adds what another nameserver knows, and frees other. */
void group_list_merge(struct group_list *list, struct group_list *other);
/* Takes the missing groups out, and fails if there were any. */
bool group_list_drop_missing(struct group_list *list, struct error *why);
/* Says that the group is missing, and what to do. Returns false. */
bool error_missing_group(struct error *err, const char *broker_name);
/* Whether a forgotten group's name now stands for another log. */
bool is_name_taken(const struct listed_group *returned, const struct group_list *cluster);
/* Says what an operator can do with a forgotten group that runs. Returns false. */
bool error_returned_cure(struct error *err, const struct listed_group *returned,
                         const struct group_list *cluster);
void group_list_free(struct group_list *list);
/* The address with id 0, or NULL. */
const char *listed_master(const struct listed_group *group);
/* Fails, saying that nothing was changed, where the group has no master. */
bool need_listed_master(const struct listed_group *group, struct error *err);

/* Whether it is a retry topic, or one that brokers have without being asked. */
bool is_built_in_topic(struct bytes topic, const struct group_list *cluster);

/* Appends a copy. */
void name_list_add(struct name_list *list, struct bytes name);
/* Sorts, and drops repeats. */
void name_list_sort(struct name_list *list);
bool name_list_has(const struct name_list *list, const char *name);
