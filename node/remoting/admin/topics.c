/* Creating, showing and deleting topics. */
#include "node/remoting/admin/admin.h"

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

static void handle_put(void *module, struct request *request)
{
    const struct admin *admin = module;
    request = request_keep(request);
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

    struct caller caller = caller_of(admin->remoting, request);
    broker_put_topic(admin->remoting->broker, &caller, &topic, frame_field(frame, "attributes"),
                     await_routes, request);
}

static void handle_delete(void *module, struct request *request)
{
    const struct admin *admin = module;
    request = request_keep(request);
    struct caller caller = caller_of(admin->remoting, request);
    broker_delete_topic(admin->remoting->broker, &caller, frame_field(&request->frame, "topic"),
                        await_routes, request);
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

const struct request_type topic_requests[] = {
    {REQ_UPDATE_AND_CREATE_TOPIC, "put topic", NEEDS_ADMIN, REQUEST_WRITES, handle_put},
    /* mqadmin 5.x sends this to slaves too, and gives up at the first refusal. */
    {REQ_DELETE_TOPIC_IN_BROKER, "delete topic", NEEDS_ADMIN,
     REQUEST_WRITES | REQUEST_ALWAYS_FORWARDED, handle_delete},
    {REQ_GET_TOPIC_CONFIG, "get topic", NEEDS_ACCOUNT, 0, handle_get},
    {0},
};
