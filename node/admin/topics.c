/* Creating, showing and deleting topics. */
#include "common/random.h"
#include "node/admin/admin.h"
#include "node/admin/attributes.h"
#include "node/requests.h"

static void answer_routed(void *arg, bool heard)
{
    if (heard)
        reply_ok(arg);
    else
        reply_error(arg, RES_SYSTEM_ERROR,
                    "the change is stored, but no nameserver has answered this node, so routes do "
                    "not show it yet; check its namesrvAddr");
}

static void await_routes(void *arg, const struct refusal *refusal)
{
    struct request *request = arg;
    const struct admin *admin = request->module;
    if (refusal)
        reply_refusal(request, refusal);
    else
        registration_when_told(admin->registration, answer_routed, request);
}

static void finish_change(const struct admin *admin, struct request *request, bool appended,
                          const struct refusal *refusal)
{
    if (appended)
        journal_when_applied(admin->metadata->journal, await_routes, request_keep(request));
    else
        reply_refusal(request, refusal);
}

static bool check_open_name(struct bytes name, struct refusal *refusal)
{
    return check_topic_name(name, refusal) &&
           (!topic_is_closed(name) || refuse(refusal, RES_INVALID_PARAMETER,
                                             "topic %.*s is the broker's own", BYTES_ARG(name)));
}

static void handle_put(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct topics *topics = admin->metadata->topics;
    const struct frame *frame = &request->frame;
    struct field_reader reader = {frame};
    struct topic topic = {.name = need_text(&reader, "topic")};
    topic.read_queues = (int32_t)need_int(&reader, "readQueueNums", 0, TOPIC_MAX_QUEUES);
    topic.write_queues = (int32_t)need_int(&reader, "writeQueueNums", 0, TOPIC_MAX_QUEUES);
    topic.permission = (int)optional_int(&reader, "perm", 0, PERM_ALL, PERM_READ | PERM_WRITE);
    topic.sys_flag = (int32_t)optional_int(&reader, "topicSysFlag", INT32_MIN, INT32_MAX, 0);
    topic.ordered = frame_bool(frame, "order", false);
    topic.multi_tag = bytes_equal(frame_field(frame, "topicFilterType"), BYTES("MULTI_TAG"));
    if (reply_if_bad_fields(request, &reader))
        return;

    const struct topic *old = topics_find(topics, topic.name);
    struct buffer attributes = {0};
    struct refusal refusal;
    bool ok = check_open_name(topic.name, &refusal) &&
              attributes_change(old ? old->attributes : NO_BYTES, frame_field(frame, "attributes"),
                                &attributes, &refusal);
    topic.attributes = buffer_bytes(&attributes);
    if (ok && memmem(attributes.data, attributes.size, DUPLICATE_WINDOW_ATTRIBUTE,
                     sizeof DUPLICATE_WINDOW_ATTRIBUTE - 1))
        topic.duplicate_window_id =
            old && old->duplicate_window_id ? old->duplicate_window_id : (int64_t)random_id();
    finish_change(admin, request, ok && topics_put(topics, &topic, &refusal), &refusal);
    buffer_free(&attributes);
}

static bool delete_topic(const struct admin *admin, struct bytes name, struct refusal *refusal)
{
    const struct metadata *metadata = admin->metadata;
    if (!check_open_name(name, refusal))
        return false;
    if (topics_is_built_in(metadata->topics, name))
        return refuse(refusal, RES_INVALID_PARAMETER,
                      "topic %.*s is built in, and follows from the node's settings",
                      BYTES_ARG(name));
    return deleter_delete(admin->deleter, DELETED_TOPIC, name, refusal);
}

static void handle_delete(void *module, struct request *request)
{
    struct refusal refusal;
    bool ok = delete_topic(module, frame_field(&request->frame, "topic"), &refusal);
    finish_change(module, request, ok, &refusal);
}

static void handle_get(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct refusal refusal;
    const struct topic *topic =
        topics_need(admin->metadata->topics, frame_field(&request->frame, "topic"), &refusal);
    if (!topic) {
        reply_refusal(request, &refusal);
        return;
    }
    struct buffer body = {0};
    topic_write(topic, PERM_ALL, &body);
    reply_document(request, &body);
}

static void handle_get_all(void *module, struct request *request)
{
    const struct admin *admin = module;
    replicated_map_reply_with_document(topics_replicated_map(admin->metadata->topics), request);
}

const struct request_type topic_requests[] = {
    {REQ_UPDATE_AND_CREATE_TOPIC, "put topic", NEEDS_ADMIN, REQUEST_WRITES, handle_put},
    /* mqadmin 5.x sends this to slaves too, and gives up at the first refusal. */
    {REQ_DELETE_TOPIC_IN_BROKER, "delete topic", NEEDS_ADMIN,
     REQUEST_WRITES | REQUEST_ALWAYS_FORWARDED, handle_delete},
    {REQ_GET_TOPIC_CONFIG, "get topic", NEEDS_ACCOUNT, 0, handle_get},
    {REQ_GET_ALL_TOPIC_CONFIG, "get all topics", NEEDS_ADMIN, 0, handle_get_all},
    {0},
};
