/* admin/client/inventory/inventory.h: the topics and consumer groups of each replica group, and
 * putting one there. Threads as in asker.h. An inventory does not follow the changes made through
 * it. */
#pragma once

#include "admin/client/asker.h"
#include "admin/client/inventory/traits.h"
#include "common/table.h"

/* What a replica group does with producers. */
enum openness {
    INTAKE_OPEN,
    INTAKE_READ_ONLY, /* By brokerPermission, which is all that Apache's broker has. */
    INTAKE_UNROUTED,
    INTAKE_CLOSED,
};

struct group_traits {
    enum openness intake;
    bool has_drain; /* It knows brokerDrain, and can move and take timers. */
    bool creates_consumer_groups;
    bool is_guarded; /* By account files or by managed accounts. */
    bool has_policies;
};

struct inventory {
    const struct listed_group *group;
    struct group_traits is;
    struct table topics;          /* From a name to its TopicConfig. */
    struct table consumer_groups; /* From a name to its SubscriptionGroupConfig. */
    struct sorted_map pops;       /* From "group@topic" to the share, where the group pops. */
    struct sorted_map offsets;    /* By "topic@group", and by queue. Empty until needed. */
    bool has_offsets;
    const struct json *topics_root;
    const struct json *groups_root;
};

struct inventories {
    const struct group_list *cluster;
    struct inventory *items; /* In the order of the cluster. */
    size_t count;
    /* The cluster that inquire_one_inventory makes up. */
    struct group_list lone_cluster;
    struct listed_group lone_group;
};

bool inquire_group_traits(struct asker asker, const struct listed_group *group,
                          struct group_traits *out, struct error *err);
/* Borrows the cluster. The caller frees out even after a failure. */
bool inquire_inventories(struct asker asker, const struct group_list *cluster,
                         struct inventories *out, struct error *err);
/* The same for a cluster of one group. out must then not be moved. */
bool inquire_one_inventory(struct asker asker, const struct listed_group *group,
                           struct inventories *out, struct error *err);
void inventories_free(struct inventories *all);
struct inventory *inventories_find(const struct inventories *all, const char *broker_name);
/* Sorted. Neither has what brokers create and define for themselves. */
void inventories_list_topics(const struct inventories *all, struct name_list *out);
void inventories_list_consumer_groups(const struct inventories *all, struct name_list *out);
bool is_own_topic(struct bytes topic, const struct group_list *cluster);
/* A consumer group's topic of retries or dead letters. */
bool is_failure_topic(struct bytes topic);
/* Whether an operator defines it. A failure topic counts once any group has attributes for it, as a
 * group that made it by itself would keep its messages for less. */
bool inventories_define(const struct inventories *all, struct bytes topic);
/* The group whose definition a topic takes along: an open one, with the most queues. Or NULL. */
struct inventory *inventories_model_of(const struct inventories *all, const char *topic);

/* Both add the traits, and say whether the group has it. */
bool inventory_topic(const struct inventory *inventory, const char *topic,
                     struct sorted_map *traits);
bool inventory_consumer_group(const struct inventory *inventory, const char *name,
                              struct sorted_map *traits);

/* Adds only the traits that say which topics the consumer group pops. */
void inventory_pops(const struct inventory *inventory, const char *name, struct sorted_map *traits);

/* Gives the topic these traits there. Where it is new there, the consumer groups that read it
 * elsewhere start at the beginning of its queues, and pop it if they do elsewhere. */
bool inventory_put_topic(struct asker asker, const struct inventories *all,
                         struct inventory *target, const char *topic,
                         const struct sorted_map *traits, struct error *err);
/* If the target has the topic, gives it the POP modes and the offsets that it still lacks, as after
 * an interrupted inventory_put_topic. */
bool inventory_finish_topic(struct asker asker, const struct inventories *all,
                            struct inventory *target, const char *topic, struct error *err);
/* Leaves out how it reads the topics that the target lacks. */
bool inventory_put_consumer_group(struct asker asker, const struct inventory *target,
                                  const char *name, const struct sorted_map *traits,
                                  struct error *err);
/* Gives the target the settings of consumer groups that only others have, as Apache's brokers and
 * nameservers spread none. Counts them. */
bool inventory_fill_consumer_groups(struct asker asker, const struct inventories *all,
                                    const struct inventory *target, int64_t *count,
                                    struct error *err);
