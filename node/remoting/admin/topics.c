/* Creating, showing and deleting topics. */
#include "common/memory.h"
#include "node/remoting/admin/admin.h"

static void answer_told(void *arg, bool heard)
{
    if (heard)
        reply_ok(arg);
    else
        reply_error(
            arg, RES_SYSTEM_ERROR,
            "the change is stored, but no nameserver has answered this node, so clients and "
            "absent slaves may not hear of it yet; check its namesrvAddr");
}

static void answer_deleted(void *arg, bool heard)
{
    struct request *request = arg;
    const struct admin *admin = request->module;
    const char *missing = registration_missing_witness(admin->registration);
    if (!heard || !missing || !replica_has_others(admin->journal->replica))
        answer_told(request, heard);
    else
        reply_error(request, RES_SYSTEM_ERROR,
                    "the change is stored, but half of the nameservers or more have missed it, so "
                    "a slave that is cut off may still serve the messages; start %s",
                    missing);
}

static void reply_when_told(struct request *request, const struct refusal *refusal,
                            void (*answer)(void *request, bool heard))
{
    const struct admin *admin = request->module;
    if (refusal)
        reply_refusal(request, refusal);
    else
        registration_when_told(admin->registration, answer, request);
}

static void reply_once_registered(void *arg, const struct refusal *refusal)
{
    reply_when_told(arg, refusal, answer_told);
}

void reply_once_deleted(void *arg, const struct refusal *refusal)
{
    reply_when_told(arg, refusal, answer_deleted);
}

/* Another retention for a topic that exists may delete messages. */
static void put_topics(const struct admin *admin, struct request *request,
                       const struct topic *topics, size_t count)
{
    bool may_delete = false;
    for (size_t i = 0; i < count; i++)
        may_delete |= keep_rule_is_named(topics[i].attributes) &&
                      topics_find(admin->metadata->topics, topics[i].name);
    struct caller caller = caller_of(admin->remoting, request);
    broker_put_topics(admin->remoting->broker, &caller, topics, count,
                      may_delete ? reply_once_deleted : reply_once_registered, request);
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

    topic.attributes = frame_field(frame, "attributes");
    put_topics(admin, request, &topic, 1);
}

/* A key has its sign, as in a single change, or none, as in an exported topic. */
static bool read_changes(const struct json *attributes, struct buffer *changes)
{
    JSON_FOREACH (member, attributes) {
        struct bytes key = json_text(member->key);
        struct bytes value = json_text(member);
        if (key.size == 0 || memchr(key.data, ',', key.size) ||
            (value.size && memchr(value.data, ',', value.size)))
            return false;
        if (key.data[0] != '+' && key.data[0] != '-')
            buffer_add(changes, BYTES("+"));
        buffer_add(changes, key);
        if (value.size)
            buffer_add(changes, BYTES("="));
        buffer_add(changes, value);
        buffer_add(changes, BYTES(","));
    }
    return true;
}

/* -1 if it is there and is no number from 0 to max. */
static int32_t read_number(const struct json *config, const char *key, int64_t max, int64_t usual)
{
    const struct json *given = json_field(config, key);
    int64_t number = given ? json_int(given, -1) : usual;
    return number >= 0 && number <= max ? (int32_t)number : -1;
}

static bool read_listed(const struct json *config, struct topic *topic, struct buffer *changes)
{
    bool ok = read_changes(json_field(config, "attributes"), changes);
    *topic = (struct topic){
        .name = json_text_field(config, "topicName"),
        .read_queues = read_number(config, "readQueueNums", TOPIC_MAX_QUEUES, 16),
        .write_queues = read_number(config, "writeQueueNums", TOPIC_MAX_QUEUES, 16),
        .permission = read_number(config, "perm", PERM_ALL, PERM_READ | PERM_WRITE),
        .sys_flag = (int32_t)json_int_field(config, "topicSysFlag", 0),
        .ordered = json_bool_field(config, "order", false),
        .multi_tag = bytes_equal(json_text_field(config, "topicFilterType"), BYTES("MULTI_TAG")),
        .attributes = buffer_bytes(changes)};
    return ok && topic->read_queues >= 0 && topic->write_queues >= 0 && topic->permission >= 0;
}

static void handle_put_list(void *module, struct request *request)
{
    const struct admin *admin = module;
    const struct json *list = NULL;
    const struct json *body = need_json_list(request, "topicConfigList", &list);
    if (!body)
        return;
    size_t count = json_count(list);
    struct topic *topics = allocate_zeroed(count, sizeof *topics);
    struct buffer *changes = allocate_zeroed(count, sizeof *changes);
    const struct json *config = list->first;
    size_t good = 0;
    for (; config && read_listed(config, &topics[good], &changes[good]); config = config->next)
        good++;
    if (config) {
        reply_error(request, RES_INVALID_PARAMETER,
                    "topic %.*s needs 0 to %d queues, a perm of 0 to %d, and attributes without "
                    "commas",
                    BYTES_ARG(topics[good].name), TOPIC_MAX_QUEUES, PERM_ALL);
    } else {
        put_topics(admin, request_keep(request), topics, count);
    }
    for (size_t i = 0; i < count; i++)
        buffer_free(&changes[i]);
    free(changes);
    free(topics);
    json_free(body);
}

/* Tools hide these. Apache's own are among them, as a store that it wrote has them. */
static void handle_system_topics(void *module, struct request *request)
{
    static const char *const of_apache[] = {"TBW102",
                                            "SCHEDULE_TOPIC_XXXX",
                                            HALF_TOPIC,
                                            "RMQ_SYS_TRANS_OP_HALF_TOPIC",
                                            "RMQ_SYS_TRACE_TOPIC",
                                            "TRANS_CHECK_MAX_TIME_TOPIC",
                                            "SELF_TEST_TOPIC",
                                            "OFFSET_MOVED_EVENT",
                                            "CHECKPOINT_TOPIC"};
    const struct topics *topics = ((const struct admin *)module)->metadata->topics;
    struct table names = {0};
    for (size_t i = 0; i < COUNT_OF(of_apache); i++)
        table_put(&names, bytes_of(of_apache[i]), &names);
    topics_list_built_in(topics, &names);
    SORTED_FOREACH (entry, replicated_map_view(topics_replicated_map(topics)))
        if (topic_is_closed(sorted_key(entry)))
            table_put(&names, sorted_key(entry), &names);
    reply_with_keys(request, "topicList", &names);
    table_clear(&names, NULL);
}

static void handle_delete(void *module, struct request *request)
{
    const struct admin *admin = module;
    request = request_keep(request);
    struct caller caller = caller_of(admin->remoting, request);
    broker_delete_topic(admin->remoting->broker, &caller, frame_field(&request->frame, "topic"),
                        reply_once_deleted, request);
}

const struct topic *need_named_topic(const struct admin *admin, struct request *request)
{
    struct refusal refusal;
    const struct topic *topic =
        topics_need(admin->metadata->topics, frame_field(&request->frame, "topic"), &refusal);
    if (!topic)
        reply_refusal(request, &refusal);
    return topic;
}

static void handle_get(void *module, struct request *request)
{
    const struct admin *admin = module;
    const struct topic *topic = need_named_topic(admin, request);
    if (!topic)
        return;
    struct buffer body = {0};
    topic_write(topic, PERM_ALL, &body);
    reply_document(request, &body);
}

const struct request_type topic_requests[] = {
    {REQ_UPDATE_AND_CREATE_TOPIC, "put topic", NEEDS_RIGHT, REQUEST_WRITES, handle_put},
    {REQ_UPDATE_AND_CREATE_TOPIC_LIST, "put topics", NEEDS_RIGHT, REQUEST_WRITES, handle_put_list},
    {REQ_GET_SYSTEM_TOPIC_LIST_FROM_BROKER, "system topics", NEEDS_ADMIN_READ, 0,
     handle_system_topics},
    /* mqadmin 5.x sends this to slaves too, and gives up at the first refusal. */
    {REQ_DELETE_TOPIC_IN_BROKER, "delete topic", NEEDS_RIGHT,
     REQUEST_WRITES | REQUEST_ALWAYS_FORWARDED, handle_delete},
    {REQ_GET_TOPIC_CONFIG, "get topic", NEEDS_ACCOUNT, 0, handle_get},
    {0},
};
