/* nameserver/routes/known.h: the replica groups that should exist, with their nodes and topics.
 * What has once registered stays here until an operator has it forgotten, so that its absence can
 * be noticed. It does no I/O but logging: known_file.h saves it. A zeroed one is ready. */
#pragma once

#include "common/table.h"
#include "nameserver/routes/register_request.h"

#define MAX_GROUPS 4096
#define MAX_GROUP_BROKERS 64
/* A topic counts once for each group that has it. */
#define MAX_ROUTED_TOPICS 2000000

struct known_node {
    char *address;
    uint64_t node_id; /* 0 for a broker that tells none. */
};

struct known_group {
    char *name;
    char *cluster;
    struct known_node nodes[MAX_GROUP_BROKERS]; /* The one that registered last is last. */
    size_t node_count;
    struct table topics; /* Name to struct registered_queues. */
    /* What the nameserver has witnessed of the group's epochs. It is saved and forgotten with the
     * group. Call known_mark_changed after a change. */
    struct buffer witness;
    bool is_verified; /* See FIELD_UNVERIFIED. It is not saved. */
    /* The last node that was turned away for having another log, or NULL. It is not saved. */
    char *stranger;
    int64_t stranger_ms;
};

struct known {
    struct table groups;
    size_t topic_count;
    bool overflowed;      /* Something is left out, because of a limit. */
    struct table changed; /* The names of the groups that are not saved as they are. */
    void (*on_change)(void *arg);
    void *arg;
};

void known_free(struct known *known);
struct known_group *known_group(const struct known *known, struct bytes name);
/* Adds or updates. NULL past the limit. */
struct known_group *known_put_group(struct known *known, struct bytes name, struct bytes cluster);
void known_mark_changed(struct known *known, const struct known_group *group);
/* NULL unless the group, which may be NULL, has a node at that address. */
const struct known_node *known_node(const struct known_group *group, struct bytes address);
/* The group must have that address, or room for it. */
void known_put_node(struct known *known, struct known_group *group, struct bytes address,
                    uint64_t node_id);
/* Adds the member "nodes" to a msgpack map. */
void known_pack_nodes(const struct known_group *group, struct buffer *out);
void known_put_topic(struct known *known, struct known_group *group, struct listed_topic topic);

void known_forget_topic(struct known *known, struct known_group *group, struct bytes name);
/* The later nodes move up. */
void known_forget_node(struct known *known, struct known_group *group,
                       const struct known_node *node);
void known_forget_group(struct known *known, struct known_group *group);
