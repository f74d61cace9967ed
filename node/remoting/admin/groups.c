/* Creating, showing and deleting consumer groups. */
#include "common/memory.h"
#include "node/remoting/admin/admin.h"

#define NAMES_A_STEP 512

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
                        reply_once_deleted, request);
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

/* Rights can be read only on the loop, so the names are found and checked a few in each step. */
struct name_listing {
    const struct admin *admin;
    struct request *request;
    struct buffer next;
    struct buffer body;

    struct position_walk walk; /* Its topic is NO_BYTES for a list of all groups. */
    bool has_walked;
    struct buffer connected; /* The groups with members, each ended by a NUL. */
    struct bytes unseen;     /* The rest of those. */
    struct sorted_map readers;
};

static void add_reader(struct name_listing *listing, struct bytes group)
{
    sorted_put(&listing->readers, sorted_entry_new(group, BYTES(""), 0));
}

static void add_reader_of_key(void *listing, struct bytes key)
{
    add_reader(listing, position_of_key(key).group);
}

/* True once all groups with offsets or a subscription for the topic are found. */
static bool find_readers(struct name_listing *listing)
{
    const struct admin *admin = listing->admin;
    const struct sorted_view *offsets =
        replicated_map_view(offsets_replicated_map(admin->metadata->offsets));
    size_t budget = NAMES_A_STEP;
    if (!listing->has_walked)
        listing->has_walked =
            position_walk_on(&listing->walk, offsets, true, &budget, add_reader_of_key, listing);
    for (struct bytes group;
         budget && listing->unseen.size && bytes_split(&listing->unseen, 0, &group); budget--) {
        const struct subscriptions *subscriptions = clients_subscriptions(admin->clients, group);
        if (subscriptions && table_get(&subscriptions->by_topic, listing->walk.topic))
            add_reader(listing, group);
    }
    return listing->has_walked && listing->unseen.size == 0;
}

/* True at the end. */
static bool write_names(struct name_listing *listing)
{
    const struct admin *admin = listing->admin;
    struct caller caller = caller_of(admin->remoting, listing->request);
    bool is_of_topic = listing->walk.topic.data != NULL;
    bool only_own = !is_of_topic || sees_only_own_groups(admin, listing->request);
    const struct sorted_view *names =
        is_of_topic ? &listing->readers.view
                    : replicated_map_view(groups_replicated_map(admin->metadata->groups));
    struct sorted_cursor at = sorted_seek(names, buffer_bytes(&listing->next));
    const struct sorted_entry *entry;
    for (size_t count = 0; (entry = sorted_next(names, &at)); count++) {
        if (count == NAMES_A_STEP) {
            listing->next.size = 0;
            buffer_add(&listing->next, sorted_key(entry));
            return false;
        }
        if (only_own && !caller_may_view_group(admin->access, &caller, sorted_key(entry)))
            continue;
        if (is_of_topic) {
            json_put_text(&listing->body, sorted_key(entry));
        } else {
            json_put_key(&listing->body, sorted_key(entry));
            json_put_raw(&listing->body, BYTES("{}"));
        }
    }
    return true;
}

static void list_names(void *arg)
{
    struct name_listing *listing = arg;
    bool is_of_topic = listing->walk.topic.data != NULL;
    if ((is_of_topic && !find_readers(listing)) || !write_names(listing)) {
        listings_run(listing->admin->listings, NULL, list_names, listing);
        return;
    }
    (is_of_topic ? json_close_array : json_close_object)(&listing->body);
    json_close_object(&listing->body);
    reply_document(listing->request, &listing->body);
    sorted_clear(&listing->readers);
    buffer_free(&listing->connected);
    buffer_free(&listing->walk.next);
    buffer_free(&listing->next);
    free(listing);
}

/* Of the groups that read the request's topic, or else of all groups. */
static void start_name_listing(const struct admin *admin, struct request *request, bool is_of_topic)
{
    if (reply_if_listings_wait(admin->listings, request))
        return;
    struct name_listing *listing = NEW(struct name_listing);
    *listing = (struct name_listing){admin, request_keep(request)};
    json_open_object(&listing->body);
    if (is_of_topic) {
        listing->walk.topic = frame_field(&listing->request->frame, "topic");
        TABLE_FOREACH (at, &clients_consumers(admin->clients)->groups)
            buffer_add(&listing->connected, (struct bytes){at.key.data, at.key.size + 1});
        listing->unseen = buffer_bytes(&listing->connected);
        json_open_array_field(&listing->body, "groupList");
    } else {
        json_open_object_field(&listing->body, "subscriptionGroupTable");
    }
    list_names(listing);
}

/* Unlike a request for the one group, this does not create it. */
void reply_with_own_groups(const struct admin *admin, struct request *request)
{
    struct caller caller = caller_of(admin->remoting, request);
    struct bytes name = frame_field(&request->frame, OWN_GROUPS_FIELD);
    if (bytes_equal(name, BYTES("*"))) {
        start_name_listing(admin, request, false);
        return;
    }
    struct refusal refusal;
    if (!authorize_group_view(admin->access, &caller, name, &refusal) ||
        !check_group_name(name, &refusal)) {
        reply_refusal(request, &refusal);
        return;
    }
    const struct group *group = groups_find(admin->metadata->groups, name);
    struct buffer body = {0};
    json_open_object(&body);
    json_open_object_field(&body, "subscriptionGroupTable");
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

static void handle_groups_of_topic(void *module, struct request *request)
{
    struct field_reader reader = {&request->frame};
    (void)need_text(&reader, "topic");
    if (!reply_if_bad_fields(request, &reader))
        start_name_listing(module, request, true);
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
