/* Showing connected clients, and passing tools' questions on to them. */
#include "common/clock.h"
#include "node/broker/consume/conflicts.h"
#include "node/broker/state/record_lookup.h"
#include "node/remoting/admin/admin.h"
#include "node/remoting/membership.h"

#define CLIENT_ANSWER_MS 10000

static void write_members(const struct table *members, const char *address_key, struct buffer *out)
{
    json_open_array(out);
    TABLE_FOREACH (at, members) {
        const struct group_member *member = at.value;
        char address[ADDRESS_MAX_BYTES];
        host_format(&member->session->host, address);
        json_open_object(out);
        json_put_text_field(out, address_key, bytes_of(address));
        json_put_text_field(out, "clientId", at.key);
        json_put_text_field(out, "language", bytes_of(member->language));
        json_put_int_field(out, "version", member->version);
        if (*member->sdk_version)
            json_put_text_field(out, "sdkVersion", bytes_of(member->sdk_version));
        json_put_int_field(out, "lastUpdateTimestamp",
                           wall_ms() - (steady_ms() - member->heard_ms));
        json_close_object(out);
    }
    json_close_array(out);
}

static void write_subscriptions(const struct subscriptions *subscriptions, struct buffer *out)
{
    json_put_text_field(out, "consumeFromWhere", bytes_of(subscriptions->style.starts_from));
    json_put_text_field(out, "consumeType", bytes_of(consume_type_name(subscriptions->style)));
    json_put_text_field(out, "messageModel", bytes_of(message_model_name(subscriptions->style)));
    json_open_object_field(out, "subscriptionTable");
    TABLE_FOREACH (at, &subscriptions->by_topic) {
        json_put_key(out, at.key);
        json_put_raw(out, buffer_bytes(&((struct subscription *)at.value)->document));
    }
    json_close_object(out);
}

/* Ours: for each topic on which members differ, the expression of each that subscribes to it. */
static void write_conflicts(const struct clients *clients, struct bytes group, struct buffer *out)
{
    struct table topics = {0};
    conflicts_find(clients, group, &topics);
    if (topics.count == 0)
        return;
    json_open_object_field(out, "conflicts");
    TABLE_FOREACH (topic, &topics) {
        json_put_key(out, topic.key);
        json_open_object(out);
        TABLE_FOREACH (at, client_registry_members(clients_consumers(clients), group)) {
            const struct own_subscription *own =
                table_get(&((const struct group_member *)at.value)->subscribed, topic.key);
            if (!own)
                continue;
            json_put_key(out, at.key);
            json_put_text(out, buffer_bytes(&own->shared->meaning));
        }
        json_close_object(out);
    }
    json_close_object(out);
    table_clear(&topics, NULL);
}

static void handle_list(void *module, struct request *request)
{
    const struct admin *admin = module;
    const struct clients *clients = admin->clients;
    bool consumers = request->type->code == REQ_GET_CONSUMER_CONNECTION_LIST;
    struct field_reader reader = {&request->frame};
    struct bytes group = need_text(&reader, consumers ? "consumerGroup" : "producerGroup");
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(admin->remoting, request);
    struct refusal refusal;
    if (consumers && !authorize_group_view(admin->access, &caller, group, &refusal)) {
        reply_refusal(request, &refusal);
        return;
    }
    const struct table *members = client_registry_members(
        consumers ? clients_consumers(clients) : clients_producers(clients), group);
    if (members->count == 0) {
        reply_error(request, consumers ? RES_CONSUMER_NOT_ONLINE : RES_SYSTEM_ERROR,
                    "no client of group %.*s is connected", BYTES_ARG(group));
        return;
    }
    struct buffer body = {0};
    json_open_object(&body);
    json_put_key(&body, BYTES("connectionSet"));
    write_members(members, "clientAddr", &body);
    if (consumers) {
        write_subscriptions(clients_subscriptions(clients, group), &body);
        write_conflicts(clients, group, &body);
    }
    json_close_object(&body);
    reply_document(request, &body);
}

static void handle_all_producers(void *module, struct request *request)
{
    const struct client_registry *producers =
        clients_producers(((const struct admin *)module)->clients);
    struct buffer body = {0};
    json_open_object(&body);
    json_open_object_field(&body, "data");
    TABLE_FOREACH (at, &producers->groups) {
        json_put_key(&body, at.key);
        write_members(client_registry_members(producers, at.key), "remoteIP", &body);
    }
    json_close_object(&body);
    json_close_object(&body);
    reply_document(request, &body);
}

static void pass_back(void *arg, const struct frame *response, const struct error *err)
{
    if (response)
        reply_frame(request_defer(arg), response, NULL, 0);
    else
        reply_error(arg, RES_SYSTEM_ERROR, "the consumer did not answer: %s", err->text);
}

static void ask_consumer(const struct admin *admin, struct request *request, struct bytes body)
{
    const struct frame *frame = &request->frame;
    struct field_reader reader = {frame};
    struct bytes group = need_text(&reader, "consumerGroup");
    struct bytes id = need_text(&reader, "clientId");
    if (reply_if_bad_fields(request, &reader))
        return;
    const struct group_member *member =
        table_get(client_registry_members(clients_consumers(admin->clients), group), id);
    if (!member) {
        reply_error(request, RES_SYSTEM_ERROR, "consumer %.*s of group %.*s is not connected",
                    BYTES_ARG(id), BYTES_ARG(group));
        return;
    }
    struct peer *peer = session_peer(member->session);
    if (!peer) {
        reply_error(request, RES_SYSTEM_ERROR, "consumer %.*s does not speak this protocol",
                    BYTES_ARG(id));
        return;
    }
    static const char *const passed[] = {"consumerGroup", "clientId", "jstackEnable", "msgId",
                                         "topic"};
    struct fields fields = {0};
    fields_add(&fields, "brokerName", bytes_of(admin->settings->broker_name));
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        if (frame_field(frame, passed[i]).size)
            fields_add(&fields, passed[i], frame_field(frame, passed[i]));
    peer_call(peer, request->type->code, &fields, body, CLIENT_ANSWER_MS, pass_back,
              request_keep(request));
}

static void handle_running_info(void *module, struct request *request)
{
    ask_consumer(module, request, NO_BYTES);
}

static void consume_found(void *arg, const struct record *record, struct slice *slice,
                          const struct refusal *refusal)
{
    (void)record;
    struct request *request = arg;
    if (refusal) {
        reply_refusal(request, refusal);
        return;
    }
    ask_consumer(request->module, request, slice->bytes);
    slice_release(slice);
}

static void handle_consume_directly(void *module, struct request *request)
{
    const struct admin *admin = module;
    uint64_t offset = 0;
    if (need_offset_of_id(request, &offset) && need_fresh_node(admin, request))
        message_look_up(admin->journal->store, admin->metadata, offset, consume_found,
                        request_keep(request));
}

const struct request_type connection_requests[] = {
    {REQ_GET_CONSUMER_CONNECTION_LIST, "consumer connections", NEEDS_SUB, 0, handle_list},
    {REQ_GET_PRODUCER_CONNECTION_LIST, "producer connections", NEEDS_ADMIN_READ, 0, handle_list},
    {REQ_GET_ALL_PRODUCER_INFO, "all producers", NEEDS_ADMIN_READ, 0, handle_all_producers},
    {REQ_GET_CONSUMER_RUNNING_INFO, "consumer running info", NEEDS_ADMIN_READ, 0,
     handle_running_info},
    {REQ_CONSUME_MESSAGE_DIRECTLY, "consume directly", NEEDS_ADMIN, 0, handle_consume_directly},
    {0},
};
