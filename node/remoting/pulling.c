/* The requests of consumers that keep their own place: pulls, offsets, send-backs and locks. */
#include "common/memory.h"
#include "common/remoting/auditor.h"
#include "common/remoting/misread.h"
#include "node/broker/state/offsets.h"
#include "node/remoting/handlers.h"

enum pull_flag {
    PULL_COMMITS = 1,
    PULL_MAY_WAIT = 2,
    PULL_HAS_SUBSCRIPTION = 4,
    PULL_IS_LITE = 16,
};

/* The remarks are the names of Apache's GetMessageStatus, where it has one. */
static const struct {
    int code;
    const char *remark;
} pull_answers[] = {
    [PULL_FOUND] = {RES_SUCCESS, "FOUND"},
    [PULL_NOTHING_NEW] = {RES_PULL_NOT_FOUND, "OFFSET_OVERFLOW_ONE"},
    [PULL_NOTHING_MATCHED] = {RES_PULL_RETRY_IMMEDIATELY, "NO_MATCHED_MESSAGE"},
    [PULL_BEING_REMOVED] = {RES_PULL_RETRY_IMMEDIATELY, "MESSAGE_WAS_REMOVING"},
    [PULL_REWOUND] = {RES_PULL_RETRY_IMMEDIATELY, "OFFSET_REUSED"},
    [PULL_MOVED_BY_RESET] = {RES_PULL_OFFSET_MOVED, "OFFSET_RESET"},
    [PULL_MOVED_TO_START] = {RES_PULL_OFFSET_MOVED, "OFFSET_TOO_SMALL"},
    [PULL_MOVED_TO_END] = {RES_PULL_OFFSET_MOVED, "OFFSET_OVERFLOW_BADLY"},
    [PULL_MOVED_BY_REWIND] = {RES_PULL_OFFSET_MOVED, "OFFSET_REUSED"},
};

static void answer_pull(void *arg, const struct pull_result *result, const struct refusal *refusal)
{
    struct request *request = arg;
    const struct remoting *remoting = request->module;
    int code = refusal ? (int)code_of_reason(refusal->reason) : pull_answers[result->outcome].code;
    latencies_pull_ends(remoting->latencies,
                        latency_labels_of(request->frame.code, code, result->has_waited),
                        result->began_ns);
    if (refusal) {
        reply_refusal(request, refusal);
        return;
    }
    struct fields fields;
    fields.count = 0;
    fields_add_int(&fields, "suggestWhichBrokerId", result->suggested_node);
    fields_add_int(&fields, "nextBeginOffset", (int64_t)result->next_offset);
    fields_add_int(&fields, "minOffset", (int64_t)result->min_offset);
    fields_add_int(&fields, "maxOffset", (int64_t)result->max_offset);
    struct frame response = {.code = code,
                             .remark = bytes_of(pull_answers[result->outcome].remark),
                             .fields = fields.items,
                             .field_count = fields.count};
    reply_frame(request_defer(request), &response, result->records, result->count);
}

static void *keep_pull(void *arg, size_t bytes)
{
    struct request *request = request_keep(arg);
    request_charge(request, bytes);
    return request;
}

void handle_pull(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    const struct frame *frame = &request->frame;
    struct field_reader reader = {frame};
    struct pull_request pull = {.position = need_position(&reader)};
    int64_t offset = need_int(&reader, "queueOffset", INT64_MIN, INT64_MAX);
    pull.max_messages = need_int(&reader, "maxMsgNums", INT32_MIN, INT32_MAX);
    int64_t flags = optional_int(&reader, "sysFlag", INT32_MIN, INT32_MAX, 0);
    pull.wait_ms = optional_int(&reader, "suspendTimeoutMillis", INT64_MIN, INT64_MAX, 0);
    if (reply_if_bad_fields(request, &reader))
        return;

    pull.offset = (uint64_t)MAX_OF(offset, 0);
    pull.is_before_start = offset < 0;
    pull.max_bytes = frame_int(frame, "maxMsgBytes", 0);
    pull.may_wait = flags & PULL_MAY_WAIT;
    pull.has_filter = flags & PULL_HAS_SUBSCRIPTION;
    pull.is_managed = flags & PULL_IS_LITE;
    pull.hides_maker = pull_hides_its_maker(frame);
    pull.filter.type = frame_field(frame, "expressionType");
    if (pull.has_filter)
        pull.filter.expression = frame_field(frame, "subscription");
    else
        pull.subscription_version = frame_int(frame, "subVersion", 0);
    pull.consumed = frame_int(frame, "commitOffset", NO_OFFSET);
    pull.commits = flags & PULL_COMMITS && pull.consumed >= 0;
    /* Stock consumers name a time to wait even for a pull that may not. */
    pull.is_look_up = (flags == PULL_HAS_SUBSCRIPTION && pull.wait_ms == 0) ||
                      bytes_equal(pull.position.group, BYTES("TOOLS_CONSUMER"));
    struct caller caller = caller_of(remoting, request);
    broker_pull(remoting->broker, &caller, &pull,
                (struct pull_listener){answer_pull, keep_pull, request});
}

void handle_commit_offset(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    request = request_keep(request);
    request_audit_if_marked(request);
    struct field_reader reader = {&request->frame};
    struct offset_commit commit = {.position = need_position(&reader),
                                   .is_one_way = request->to.oneway,
                                   .is_deliberate = !request_may_be_one_way(&request->frame)};
    commit.offset = need_int(&reader, "commitOffset", 0, INT64_MAX);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(remoting, request);
    broker_commit_offset(remoting->broker, &caller, &commit, reply_with_status, request);
}

static void answer_offset(void *request, int64_t offset, const struct refusal *refusal)
{
    if (refusal)
        reply_refusal(request, refusal);
    else
        reply_number(request, "offset", offset);
}

void handle_query_offset(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    request = request_keep(request);
    struct field_reader reader = {&request->frame};
    struct position position = need_position(&reader);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(remoting, request);
    broker_query_offset(remoting->broker, &caller, position,
                        frame_bool(&request->frame, "setZeroIfNotFound", true), answer_offset,
                        request);
}

void handle_send_back(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    request = request_keep(request);
    const struct frame *frame = &request->frame;
    struct field_reader reader = {frame};
    struct failed_message failed = {.group = frame_field(frame, "group"),
                                    .offset = (uint64_t)need_int(&reader, "offset", 0, INT64_MAX),
                                    .delay_level = frame_int(frame, "delayLevel", 0),
                                    .max_retries = frame_int(frame, "maxReconsumeTimes", -1)};
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(remoting, request);
    broker_send_back(remoting->broker, &caller, &failed, reply_with_status, request);
}

/* The queues go back as they came. Their parsed form is many times the size of the request, so it
 * is not kept meanwhile. */
static void answer_lock(void *arg, const bool *granted, const struct refusal *refusal)
{
    struct request *request = arg;
    if (refusal) {
        reply_refusal(request, refusal);
        return;
    }
    const struct json *asked = need_json_body(request);
    if (!asked)
        return;
    struct buffer body = {0};
    json_open_object(&body);
    json_open_array_field(&body, "lockOKMQSet");
    JSON_FOREACH (queue, json_field(asked, "mqSet"))
        if (*granted++)
            json_put_value(&body, queue);
    json_close_array(&body);
    json_close_object(&body);
    json_free(asked);
    reply_document(request, &body);
}

void handle_locks(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    const struct json *body = need_json_body(request);
    if (!body)
        return;
    const struct json *set = json_field(body, "mqSet");
    struct topic_queue *queues = allocate_zeroed(json_count(set) + 1, sizeof *queues);
    struct lock_request locks = {json_text_field(body, "consumerGroup"),
                                 json_text_field(body, "clientId"), queues};
    JSON_FOREACH (queue, set)
        queues[locks.count++] = (struct topic_queue){json_text_field(queue, "topic"),
                                                     (int32_t)json_int_field(queue, "queueId", 0)};
    request = request_keep(request);
    struct caller caller = caller_of(remoting, request);
    if (request->type->code == REQ_LOCK_BATCH_MQ)
        broker_lock(remoting->broker, &caller, &locks, answer_lock, request);
    else
        broker_unlock(remoting->broker, &caller, &locks, reply_with_status, request);
    free(queues);
    json_free(body);
}
