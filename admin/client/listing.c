#include "admin/client/listing.h"

#include "common/memory.h"
#include "ha/nameserver_requests.h"
#include "store/record.h"

#define ROUTE_MAX_QUEUES 65536

void name_list_add(struct name_list *list, struct bytes name)
{
    list->names = reallocate(list->names, list->count + 1, sizeof(char *));
    list->names[list->count++] = bytes_duplicate(name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void name_list_sort(struct name_list *list)
{
    if (list->count == 0)
        return;
    qsort(list->names, list->count, sizeof(char *), compare_names);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++) {
        if (strcmp(list->names[i], list->names[kept - 1]) == 0)
            free(list->names[i]);
        else
            list->names[kept++] = list->names[i];
    }
    list->count = kept;
}

bool name_list_has(const struct name_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->names[i], name) == 0)
            return true;
    return false;
}

static int compare_nodes(const void *left, const void *right)
{
    const struct listed_node *a = left, *b = right;
    return (a->broker_id > b->broker_id) - (a->broker_id < b->broker_id);
}

static int compare_groups(const void *left, const void *right)
{
    const struct listed_group *a = left, *b = right;
    return strcmp(a->broker_name, b->broker_name);
}

static struct listed_group read_group(const struct json *data)
{
    struct listed_group group = {
        .cluster_name = bytes_duplicate(json_text_field(data, "cluster")),
        .broker_name = bytes_duplicate(json_text_field(data, "brokerName")),
    };
    JSON_FOREACH (member, json_field(data, "brokerAddrs")) {
        group.nodes = reallocate(group.nodes, group.node_count + 1, sizeof *group.nodes);
        group.nodes[group.node_count++] =
            (struct listed_node){json_int(member->key, -1), bytes_duplicate(json_text(member))};
    }
    JSON_FOREACH (address, json_field(data, KEY_MISSING))
        name_list_add(&group.missing, json_text(address));
    struct bytes stranger = json_text_field(data, KEY_STRANGER);
    if (stranger.size)
        name_list_add(&group.strangers, stranger);
    witness_decode(json_text_field(data, FIELD_WITNESS), &group.witness);
    if (group.nodes)
        qsort(group.nodes, group.node_count, sizeof *group.nodes, compare_nodes);
    return group;
}

static struct group_list read_groups(const struct json *parent)
{
    struct group_list list = {0};
    JSON_FOREACH (data, parent) {
        list.groups = reallocate(list.groups, list.count + 1, sizeof *list.groups);
        list.groups[list.count++] = read_group(data);
    }
    if (list.groups)
        qsort(list.groups, list.count, sizeof *list.groups, compare_groups);
    return list;
}

static int queue_count(const struct json *data, const char *key)
{
    return (int)MIN_OF(MAX_OF(json_int_field(data, key, 0), 0), ROUTE_MAX_QUEUES);
}

static void read_queues(const struct json *queue_datas, struct listed_group *group)
{
    JSON_FOREACH (data, queue_datas) {
        if (!bytes_equal(json_text_field(data, "brokerName"), bytes_of(group->broker_name)))
            continue;
        int64_t permissions = json_int_field(data, "perm", 0);
        group->read_queues = queue_count(data, "readQueueNums");
        group->write_queues = queue_count(data, "writeQueueNums");
        group->readable = permissions & ROUTE_READABLE;
        group->writable = permissions & ROUTE_WRITABLE;
    }
}

struct group_list group_list_of_cluster(const struct json *body)
{
    return read_groups(json_field(body, "brokerAddrTable"));
}

struct group_list group_list_of_route(const struct json *body)
{
    struct group_list route = read_groups(json_field(body, "brokerDatas"));
    for (size_t i = 0; i < route.count; i++)
        read_queues(json_field(body, "queueDatas"), &route.groups[i]);
    return route;
}

struct group_list group_list_of_returned(const struct json *body)
{
    struct group_list list = {0};
    JSON_FOREACH (data, json_field(body, KEY_RETURNED)) {
        struct group_list one = {NEW(struct listed_group), 1};
        one.groups[0] = read_group(data);
        group_list_merge(&list, &one);
    }
    return list;
}

const struct listed_group *group_list_find(const struct group_list *list, const char *broker_name)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->groups[i].broker_name, broker_name) == 0)
            return &list->groups[i];
    return NULL;
}

static void free_group(struct listed_group *group)
{
    for (size_t n = 0; n < group->node_count; n++)
        free(group->nodes[n].address);
    free(group->nodes);
    name_list_free(&group->missing);
    name_list_free(&group->strangers);
    free(group->cluster_name);
    free(group->broker_name);
}

static bool has_node(const struct listed_group *group, const char *address)
{
    for (size_t i = 0; i < group->node_count; i++)
        if (strcmp(group->nodes[i].address, address) == 0)
            return true;
    return name_list_has(&group->missing, address);
}

/* Keeps one view of who is registered, since two may name different masters. */
static void merge_group(struct listed_group *group, struct listed_group other)
{
    if (group->node_count == 0 && other.node_count > 0) {
        struct listed_group emptier = *group;
        *group = other;
        other = emptier;
    }
    if (witness_is_newer(&other.witness, &group->witness))
        group->witness = other.witness;
    for (size_t i = 0; i < other.missing.count; i++)
        if (!has_node(group, other.missing.names[i]))
            name_list_add(&group->missing, bytes_of(other.missing.names[i]));
    for (size_t i = 0; i < other.strangers.count; i++)
        if (!name_list_has(&group->strangers, other.strangers.names[i]))
            name_list_add(&group->strangers, bytes_of(other.strangers.names[i]));
    free_group(&other);
}

void group_list_merge(struct group_list *list, struct group_list *other)
{
    for (size_t i = 0; i < other->count; i++) {
        const struct listed_group *same = group_list_find(list, other->groups[i].broker_name);
        if (same) {
            merge_group(&list->groups[same - list->groups], other->groups[i]);
            continue;
        }
        list->groups = reallocate(list->groups, list->count + 1, sizeof *list->groups);
        list->groups[list->count++] = other->groups[i];
    }
    if (list->groups)
        qsort(list->groups, list->count, sizeof *list->groups, compare_groups);
    free(other->groups);
    *other = (struct group_list){0};
}

/* In a topic's route, a group is missing too if only nodes that lack the topic are up. */
bool error_missing_group(struct error *err, const char *broker_name)
{
    error_set(err,
              "no node of %s is up that can answer; start its missing nodes, or if the group is "
              "gone for good, run 'gantry broker forget %s'",
              broker_name, broker_name);
    err->system_code = CAUSE_GROUP_MISSING;
    return false;
}

bool is_name_taken(const struct listed_group *returned, const struct group_list *cluster)
{
    const struct listed_group *holder = group_list_find(cluster, returned->broker_name);
    return holder && holder->witness.log_id && returned->witness.log_id &&
           holder->witness.log_id != returned->witness.log_id;
}

bool error_returned_cure(struct error *err, const struct listed_group *returned,
                         const struct group_list *cluster)
{
    if (is_name_taken(returned, cluster))
        return error_set(err,
                         "a new group has its name, so stop its nodes; to bring a topic back from "
                         "one, run 'gantry restore STORE --topic TOPIC --as NAME --broker %s'",
                         returned->broker_name);
    return error_set(err, "stop its nodes, or take it back with 'gantry broker admit %s'",
                     returned->broker_name);
}

bool group_list_drop_missing(struct group_list *list, struct error *why)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct listed_group *group = &list->groups[i];
        if (group->node_count) {
            list->groups[kept++] = *group;
            continue;
        }
        if (kept == i)
            error_missing_group(why, group->broker_name);
        else
            error_hint(why, "%s is missing too", group->broker_name);
        free_group(group);
    }
    bool whole = kept == list->count;
    list->count = kept;
    return whole;
}

void group_list_free(struct group_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free_group(&list->groups[i]);
    free(list->groups);
    *list = (struct group_list){0};
}

const char *listed_master(const struct listed_group *group)
{
    return group->node_count && group->nodes[0].broker_id == 0 ? group->nodes[0].address : NULL;
}

bool need_listed_master(const struct listed_group *group, struct error *err)
{
    if (group->node_count == 0) {
        error_missing_group(err, group->broker_name);
        return error_context(err, "nothing was changed");
    }
    return listed_master(group) ||
           error_set(err, "%s has no master, so nothing was changed; see 'gantry status'",
                     group->broker_name);
}

bool is_built_in_topic(struct bytes topic, const struct group_list *cluster)
{
    static const char *const names[] = {TEMPLATE_TOPIC, "BenchmarkTest", "SELF_TEST_TOPIC",
                                        "OFFSET_MOVED_EVENT", "TRANS_CHECK_MAX_TIME_TOPIC"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (bytes_equal(topic, bytes_of(names[i])))
            return true;
    for (size_t i = 0; i < cluster->count; i++) {
        struct bytes name = bytes_of(cluster->groups[i].cluster_name);
        if (bytes_equal(topic, name) ||
            bytes_equal(topic, bytes_of(cluster->groups[i].broker_name)))
            return true;
        if (bytes_start_with(topic, name) &&
            bytes_equal(bytes_after(topic, name.size), BYTES("_REPLY_TOPIC")))
            return true;
    }
    return topic_is_system(topic) || bytes_start_with(topic, BYTES("%RETRY%"));
}
