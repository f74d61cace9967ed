/* Creating, showing and deleting consumer groups. */
#include "node/remoting/admin/admin.h"

static void handle_put(void *module, struct request *request)
{
    const struct admin *admin = module;
    const struct json *config = need_json_body(request);
    if (!config)
        return;
    request = request_keep(request);
    struct caller caller = caller_of(admin->remoting, request);
    broker_put_groups(admin->remoting->broker, &caller, config, reply_with_status, request);
    json_free(config);
}

static void handle_put_list(void *module, struct request *request)
{
    const struct admin *admin = module;
    const struct json *list = NULL;
    const struct json *body = need_json_list(request, "groupConfigList", &list);
    if (!body)
        return;
    request = request_keep(request);
    struct caller caller = caller_of(admin->remoting, request);
    broker_put_groups(admin->remoting->broker, &caller, list->first, reply_with_status, request);
    json_free(body);
}

/* Apache keeps the offsets unless cleanOffset is set, and a new group of that name inherits them.
 */
static void handle_delete(void *module, struct request *request)
{
    const struct admin *admin = module;
    request = request_keep(request);
    struct caller caller = caller_of(admin->remoting, request);
    broker_delete_group(admin->remoting->broker, &caller, frame_field(&request->frame, "groupName"),
                        reply_with_status, request);
}

static void handle_get(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct bytes name = frame_field(&request->frame, "group");
    struct caller caller = caller_of(admin->remoting, request);
    struct refusal refusal;
    const struct group *group =
        authorize_group_for(admin->access, &caller, name, RIGHT_SUB | RIGHT_GET, &refusal)
            ? groups_need(admin->metadata->groups, name, &refusal)
            : NULL;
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

bool sees_only_own_groups(const struct admin *admin, const struct request *request)
{
    struct caller caller = caller_of(admin->remoting, request);
    return frame_field(&request->frame, OWN_GROUPS_FIELD).data &&
           !caller_may_view_cluster(admin->access, &caller);
}

static void write_own_names(const struct admin *admin, const struct caller *caller,
                            struct buffer *out)
{
    SORTED_FOREACH (entry, replicated_map_view(groups_replicated_map(admin->metadata->groups))) {
        if (!caller_may_view_group(admin->access, caller, sorted_key(entry)))
            continue;
        json_put_key(out, sorted_key(entry));
        json_put_raw(out, BYTES("{}"));
    }
}

/* Unlike a request for the one group, this does not create it. */
void reply_with_own_groups(const struct admin *admin, struct request *request)
{
    struct caller caller = caller_of(admin->remoting, request);
    struct bytes name = frame_field(&request->frame, OWN_GROUPS_FIELD);
    bool wants_all = bytes_equal(name, BYTES("*"));
    struct refusal refusal;
    if (!wants_all && !(authorize_group_view(admin->access, &caller, name, &refusal) &&
                        check_group_name(name, &refusal))) {
        reply_refusal(request, &refusal);
        return;
    }
    const struct group *group = wants_all ? NULL : groups_find(admin->metadata->groups, name);
    struct buffer body = {0};
    json_open_object(&body);
    json_open_object_field(&body, "subscriptionGroupTable");
    if (wants_all)
        write_own_names(admin, &caller, &body);
    if (group) {
        json_put_key(&body, name);
        json_put_raw(&body, group->document.size ? group->document : BYTES("{}"));
    }
    json_close_object(&body);
    json_close_object(&body);
    reply_document(request, &body);
}

static void audit_mode(const struct admin *admin, struct audit_entry *entry,
                       struct position position, struct consume_mode before)
{
    struct consume_mode after = modes_find(admin->modes, position.topic, position.group);
    struct buffer name = {0}, was = {0}, now = {0};
    buffer_printf(&name, "%.*s on %.*s", BYTES_ARG(position.group), BYTES_ARG(position.topic));
    buffer_printf(&was, "%s, share %lld", request_mode_names[before.mode], (long long)before.share);
    buffer_printf(&now, "%s, share %lld", request_mode_names[after.mode], (long long)after.share);
    audit_change(entry, "mode of", buffer_bytes(&name), buffer_bytes(&was), buffer_bytes(&now));
    buffer_free(&name);
    buffer_free(&was);
    buffer_free(&now);
}

static void handle_set_mode(void *module, struct request *request)
{
    const struct admin *admin = module;
    const struct json *document = need_json_body(request);
    if (!document)
        return;
    struct refusal refusal;
    struct position position = {json_text_field(document, "topic"),
                                json_text_field(document, "consumerGroup")};
    struct consume_mode before = modes_find(admin->modes, position.topic, position.group);
    audit_announce(request->to.audit);
    bool ok = modes_put(admin->modes, document, &refusal);
    if (ok)
        audit_mode(admin, request->to.audit, position, before);
    journal_finish(admin->journal, ok, &refusal, reply_with_status, request_keep(request));
    json_free(document);
}

static void add_group_of(void *names, struct bytes key)
{
    table_put(names, position_of_key(key).group, names);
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
    struct position_walk walk = {.topic = topic};
    size_t budget = SIZE_MAX;
    position_walk_on(&walk, replicated_map_view(offsets_replicated_map(admin->metadata->offsets)),
                     true, &budget, add_group_of, &names);
    buffer_free(&walk.next);
    TABLE_FOREACH (at, &clients_consumers(admin->clients)->groups) {
        const struct subscriptions *subscriptions = clients_subscriptions(admin->clients, at.key);
        if (subscriptions && table_get(&subscriptions->by_topic, topic))
            table_put(&names, at.key, &names);
    }
    struct caller caller = caller_of(admin->remoting, request);
    if (sees_only_own_groups(admin, request))
        TABLE_FOREACH (at, &names)
            if (!caller_may_view_group(admin->access, &caller, at.key))
                table_remove(&names, at.key);
    reply_with_keys(request, "groupList", &names);
    table_clear(&names, NULL);
}

const struct request_type group_requests[] = {
    {REQ_UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, "put group", NEEDS_RIGHT, REQUEST_WRITES, handle_put},
    {REQ_UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST, "put groups", NEEDS_RIGHT, REQUEST_WRITES,
     handle_put_list},
    {REQ_DELETE_SUBSCRIPTIONGROUP, "delete group", NEEDS_RIGHT, REQUEST_WRITES, handle_delete},
    {REQ_GET_SUBSCRIPTIONGROUP_CONFIG, "get group", NEEDS_SUB, 0, handle_get},
    {REQ_SET_MESSAGE_REQUEST_MODE, "set request mode", NEEDS_ADMIN, REQUEST_WRITES,
     handle_set_mode},
    {REQ_QUERY_TOPIC_CONSUME_BY_WHO, "groups of topic", NEEDS_ADMIN_READ, REQUEST_LISTS_GROUPS,
     handle_groups_of_topic},
    {0},
};
