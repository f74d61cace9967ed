/* Creating, showing and deleting consumer groups. */
#include "node/admin/admin.h"
#include "node/requests.h"

static void handle_put(void *module, struct request *request)
{
    struct groups *groups = ((const struct admin *)module)->metadata->groups;
    const struct json *config = need_json_body(request);
    if (!config)
        return;
    struct refusal refusal;
    if (groups_stage(groups, config, &refusal))
        replicated_map_commit(groups_replicated_map(groups), request);
    else
        reply_refusal(request, &refusal);
    json_free(config);
}

/* Apache keeps the offsets unless cleanOffset is set, and a new group of that name inherits them.
 */
static void handle_delete(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct bytes name = frame_field(&request->frame, "groupName");
    struct refusal refusal;
    if (check_group_name(name, &refusal) &&
        deleter_delete(admin->deleter, DELETED_GROUP, name, &refusal))
        journal_reply_when_applied(admin->metadata->journal, request);
    else
        reply_refusal(request, &refusal);
}

static void handle_get(void *module, struct request *request)
{
    const struct metadata *metadata = ((const struct admin *)module)->metadata;
    struct bytes name = frame_field(&request->frame, "group");
    struct refusal refusal;
    const struct group *group = groups_need(metadata->groups, name, &refusal);
    struct buffer body = {0};
    if (!group) {
        reply_refusal(request, &refusal);
        return;
    }
    if (group->document.size)
        buffer_add(&body, group->document);
    else
        group_write_default(name, &body);
    reply_document(request, &body);
}

static void handle_get_all(void *module, struct request *request)
{
    const struct admin *admin = module;
    replicated_map_reply_with_document(groups_replicated_map(admin->metadata->groups), request);
}

static void handle_get_offsets(void *module, struct request *request)
{
    const struct admin *admin = module;
    replicated_map_reply_with_document(offsets_replicated_map(admin->metadata->offsets), request);
}

/* Lists the groups with offsets or a subscription for a topic. */
static void handle_groups_of_topic(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct field_reader reader = {&request->frame};
    struct bytes topic = need_text(&reader, "topic");
    if (reply_if_bad_fields(request, &reader))
        return;
    struct table names = {0};
    for (struct table_cursor at = {0};
         replicated_map_next(offsets_replicated_map(admin->metadata->offsets), &at);) {
        const struct committed *committed = at.value;
        if (bytes_equal(committed->position.topic, topic))
            table_put(&names, committed->position.group, &names);
    }
    TABLE_FOREACH (at, &clients_consumers(admin->clients)->groups) {
        const struct subscriptions *subscriptions = clients_subscriptions(admin->clients, at.key);
        if (subscriptions && table_get(&subscriptions->by_topic, topic))
            table_put(&names, at.key, &names);
    }
    reply_with_keys(request, "groupList", &names);
    table_clear(&names, NULL);
}

const struct request_type group_requests[] = {
    {REQ_UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, "put group", NEEDS_ADMIN, REQUEST_WRITES, handle_put},
    {REQ_DELETE_SUBSCRIPTIONGROUP, "delete group", NEEDS_ADMIN, REQUEST_WRITES, handle_delete},
    {REQ_GET_SUBSCRIPTIONGROUP_CONFIG, "get group", NEEDS_ACCOUNT, 0, handle_get},
    {REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG, "get all groups", NEEDS_ADMIN, 0, handle_get_all},
    {REQ_GET_ALL_CONSUMER_OFFSET, "get all offsets", NEEDS_ADMIN, 0, handle_get_offsets},
    {REQ_QUERY_TOPIC_CONSUME_BY_WHO, "groups of topic", NEEDS_ADMIN, 0, handle_groups_of_topic},
    {0},
};
