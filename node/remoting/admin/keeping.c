/* A topic's size and retention, what a purge or a shorter retention would delete, and the purge. */
#include "common/clock.h"
#include "common/memory.h"
#include "node/broker/keep/keeper.h"
#include "node/broker/modules.h"
#include "node/broker/state/attributes.h"
#include "node/remoting/admin/admin.h"

/* A measurement that fails leaves a size to be counted afresh, which the next one does. */
#define MEASURE_TRIES 3

struct size_question {
    struct request *request;
    int tries;
};

static struct keeper *keeper_of(const struct admin *admin)
{
    return admin->remoting->broker->keeper;
}

static void answer_size(struct request *request, const struct topic *topic, struct topic_size size)
{
    int64_t log_ms = keeper_log_ms(keeper_of(request->module));
    int64_t keep_ms = keep_rule_ms(&topic->keep, log_ms);
    struct buffer body = {0};
    json_open_object(&body);
    json_put_int_field(&body, "localBytes", (int64_t)size.local_bytes);
    json_put_int_field(&body, "archivedBytes", (int64_t)size.archived_bytes);
    json_put_int_field(&body, "oldestTimestamp", size.oldest_ms);
    json_put_int_field(&body, "keepMs", keep_ms ? keep_ms : log_ms);
    json_put_int_field(&body, "keepBytes", topic->keep.bytes);
    json_close_object(&body);
    reply_document(request, &body);
}

static void measured(void *arg, const struct error *err)
{
    struct size_question *question = arg;
    struct request *request = question->request;
    const struct admin *admin = request->module;
    const struct topic *topic = need_named_topic(admin, request);
    struct topic_size size = {0};
    if (topic)
        size = store_topic_size(admin->journal->store, topic->name);
    if (topic && !size.is_fresh && question->tries++ < MEASURE_TRIES) {
        store_measure_topic(admin->journal->store, topic->name, measured, question);
        return;
    }
    if (topic && size.is_known)
        answer_size(request, topic, size);
    else if (topic)
        reply_error(request, RES_SYSTEM_ERROR, "cannot measure the topic: %s",
                    err ? err->text : "its queues keep changing");
    free(question);
}

static void handle_size(void *module, struct request *request)
{
    (void)module;
    struct size_question *question = NEW(struct size_question);
    question->request = request_keep(request);
    measured(question, NULL);
}

static void answer_plan(void *arg, const struct trim_plan *plan, const struct refusal *refusal)
{
    struct request *request = arg;
    const struct admin *admin = request->module;
    if (refusal) {
        reply_refusal(request, refusal);
        return;
    }
    struct buffer body = {0};
    json_open_object(&body);
    json_put_int_field(&body, "asOf", (int64_t)plan->as_of);
    json_open_array_field(&body, "floors");
    for (size_t i = 0; i < plan->count; i++) {
        const struct queue_floor *floor = &plan->floors[i];
        struct queue *queue = store_find_queue(admin->journal->store, plan->topic, floor->queue_id);
        json_open_object(&body);
        json_put_int_field(&body, "queueId", floor->queue_id);
        json_put_int_field(&body, "minOffset", (int64_t)queue_min_offset(queue));
        json_put_int_field(&body, "floor", (int64_t)floor->offset);
        json_close_object(&body);
    }
    json_close_array(&body);
    json_close_object(&body);
    reply_document(request, &body);
}

static bool wish_of_changes(const struct admin *admin, const struct topic *topic,
                            struct bytes changes, struct trim_wish *wish, struct refusal *refusal)
{
    struct keep_rule rule;
    if (!attributes_preview_keep(topic, changes, &rule, refusal))
        return false;
    int64_t log_ms = keeper_log_ms(keeper_of(admin));
    struct keep_cut cut = keep_rule_cut(&topic->keep, &rule, log_ms);
    if (cut.is_shorter)
        wish->before_ms = wall_ms() - cut.ms;
    wish->max_bytes = cut.bytes;
    return true;
}

static void plan_offset(struct request *request, struct bytes topic, struct queue_floor floor)
{
    struct store *store = ((const struct admin *)request->module)->journal->store;
    const struct queue *queue = store_find_queue(store, topic, floor.queue_id);
    struct trim_plan plan = {topic, store_ends(store).applied, &floor,
                             floor.offset > queue_min_offset(queue)};
    if (floor.offset <= queue_max_offset(queue))
        answer_plan(request, &plan, NULL);
    else
        reply_error(request, RES_INVALID_PARAMETER, "queue %d ends at offset %llu", floor.queue_id,
                    (unsigned long long)queue_max_offset(queue));
}

static void handle_plan(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct field_reader reader = {&request->frame};
    struct trim_wish wish = {need_text(&reader, "topic")};
    wish.before_ms = optional_int(&reader, "beforeTimestamp", 0, INT64_MAX, 0);
    int64_t offset = optional_int(&reader, "beforeOffset", 0, INT64_MAX, -1);
    int64_t queue_id = offset < 0 ? 0 : need_int(&reader, "queueId", 0, TOPIC_MAX_QUEUES - 1);
    struct bytes changes = frame_field(&request->frame, "attributes");
    const struct topic *topic =
        reply_if_bad_fields(request, &reader) ? NULL : need_named_topic(admin, request);
    struct refusal refusal;
    if (!topic)
        return;
    if (changes.size && !wish_of_changes(admin, topic, changes, &wish, &refusal))
        reply_refusal(request, &refusal);
    else if (offset >= 0)
        plan_offset(request, wish.topic, (struct queue_floor){(int32_t)queue_id, (uint64_t)offset});
    else
        trim_make_plan(admin->journal->store, &wish, answer_plan, request_keep(request));
}

static bool read_floors(const struct json *list, struct queue_floor *floors)
{
    JSON_FOREACH (item, list) {
        int64_t id = json_int_field(item, "queueId", -1), floor = json_int_field(item, "floor", -1);
        if (id < 0 || id >= TOPIC_MAX_QUEUES || floor < 0)
            return false;
        *floors++ = (struct queue_floor){(int32_t)id, (uint64_t)floor};
    }
    return true;
}

static void handle_purge(void *module, struct request *request)
{
    const struct admin *admin = module;
    const struct json *body = need_json_body(request);
    if (!body)
        return;
    const struct json *list = json_field(body, "floors");
    request = request_keep(request);
    struct queue_floor *floors = allocate_zeroed(json_count(list) + 1, sizeof *floors);
    int64_t as_of = json_int_field(body, "asOf", 0);
    struct trim_plan plan = {frame_field(&request->frame, "topic"), (uint64_t)as_of, floors,
                             json_count(list)};
    struct caller caller = caller_of(admin->remoting, request);
    if (as_of > 0 && list && list->type == JSON_ARRAY && plan.count <= TOPIC_MAX_QUEUES &&
        read_floors(list, floors))
        broker_purge_topic(admin->remoting->broker, &caller, &plan, reply_once_deleted, request);
    else
        reply_error(request, RES_INVALID_PARAMETER,
                    "a purge needs asOf, and a queueId and a floor for each queue");
    free(floors);
    json_free(body);
}

const struct request_type keeping_requests[] = {
    {REQ_TOPIC_SIZE, "topic size", NEEDS_ACCOUNT, 0, handle_size},
    {REQ_PLAN_PURGE, "plan purge", NEEDS_ACCOUNT, 0, handle_plan},
    {REQ_PURGE_TOPIC, "purge topic", NEEDS_RIGHT, REQUEST_WRITES, handle_purge},
    {0},
};
