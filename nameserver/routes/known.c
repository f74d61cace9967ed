#include "nameserver/routes/known.h"

#include "common/log.h"
#include "common/memory.h"
#include "common/pack.h"

static void free_group(void *value)
{
    struct known_group *group = value;
    for (size_t i = 0; i < group->node_count; i++)
        free(group->nodes[i].address);
    table_clear(&group->topics, free);
    buffer_free(&group->witness);
    free(group->stranger);
    free(group->name);
    free(group->cluster);
    free(group);
}

void known_free(struct known *known)
{
    table_clear(&known->groups, free_group);
    table_clear(&known->changed, NULL);
    *known = (struct known){0};
}

struct known_group *known_group(const struct known *known, struct bytes name)
{
    return table_get(&known->groups, name);
}

void known_mark_changed(struct known *known, const struct known_group *group)
{
    if (!table_put(&known->changed, bytes_of(group->name), known) && known->on_change)
        known->on_change(known->arg);
}

static void overflow(struct known *known, struct bytes name)
{
    if (!known->overflowed)
        log_error("cannot remember %.*s: the limits are %d groups and %d topics", BYTES_ARG(name),
                  MAX_GROUPS, MAX_ROUTED_TOPICS);
    known->overflowed = true;
}

struct known_group *known_put_group(struct known *known, struct bytes name, struct bytes cluster)
{
    struct known_group *group = known_group(known, name);
    if (group && bytes_equal(bytes_of(group->cluster), cluster))
        return group;
    if (!group && known->groups.count == MAX_GROUPS) {
        overflow(known, name);
        return NULL;
    }
    if (!group) {
        group = NEW(struct known_group);
        group->name = bytes_duplicate(name);
        table_put(&known->groups, name, group);
    }
    free(group->cluster);
    group->cluster = bytes_duplicate(cluster);
    known_mark_changed(known, group);
    return group;
}

const struct known_node *known_node(const struct known_group *group, struct bytes address)
{
    for (size_t i = 0; group && i < group->node_count; i++)
        if (bytes_equal(bytes_of(group->nodes[i].address), address))
            return &group->nodes[i];
    return NULL;
}

static void remove_node(struct known_group *group, const struct known_node *node)
{
    size_t place = (size_t)(node - group->nodes);
    free(node->address);
    group->node_count--;
    memmove(&group->nodes[place], &group->nodes[place + 1],
            (group->node_count - place) * sizeof *node);
}

void known_put_node(struct known *known, struct known_group *group, struct bytes address,
                    uint64_t node_id)
{
    const struct known_node *old = known_node(group, address);
    if (!old || old->node_id != node_id)
        known_mark_changed(known, group);
    if (old)
        remove_node(group, old);
    INVARIANT(group->node_count < MAX_GROUP_BROKERS);
    group->nodes[group->node_count++] = (struct known_node){bytes_duplicate(address), node_id};
}

void known_pack_nodes(const struct known_group *group, struct buffer *out)
{
    pack_text(out, BYTES("nodes"));
    pack_array(out, group->node_count);
    for (size_t i = 0; i < group->node_count; i++) {
        pack_map(out, 2);
        pack_text_field(out, "address", bytes_of(group->nodes[i].address));
        pack_int_field(out, "nodeId", (int64_t)group->nodes[i].node_id);
    }
}

void known_put_topic(struct known *known, struct known_group *group, struct listed_topic topic)
{
    struct registered_queues *queues = table_get(&group->topics, topic.name);
    if (queues && memcmp(queues, &topic.queues, sizeof *queues) == 0)
        return;
    if (!queues && known->topic_count == MAX_ROUTED_TOPICS) {
        overflow(known, topic.name);
        return;
    }
    if (!queues) {
        queues = NEW(struct registered_queues);
        table_put(&group->topics, topic.name, queues);
        known->topic_count++;
    }
    *queues = topic.queues;
    known_mark_changed(known, group);
}

void known_forget_topic(struct known *known, struct known_group *group, struct bytes name)
{
    struct registered_queues *queues = table_remove(&group->topics, name);
    if (!queues)
        return;
    free(queues);
    known->topic_count--;
    known_mark_changed(known, group);
}

void known_forget_node(struct known *known, struct known_group *group,
                       const struct known_node *node)
{
    remove_node(group, node);
    known_mark_changed(known, group);
}

void known_forget_group(struct known *known, struct known_group *group)
{
    known_mark_changed(known, group);
    known->topic_count -= group->topics.count;
    /* The next registrations bring what was left out, or overflow again. */
    known->overflowed = false;
    free_group(table_remove(&known->groups, bytes_of(group->name)));
}
