/* Tells a consumer that leaves rebalancing to the broker which queues are its own, and whether to
 * pull or pop them. */
#include "common/memory.h"
#include "node/remoting/handlers.h"

#define ROUTE_TIMEOUT_MS 2000
#define ASSIGNED_QUEUES_MAX 262144

struct assignment_question {
    const struct remoting *remoting;
    struct request *request;
    const struct json *body;
    struct consume_mode mode;
};

/* How the topic's queues, sorted by group name and id, fall to the consumers, sorted by id. */
struct split {
    size_t queues;
    size_t consumers;
    size_t rank; /* The asker's place among the consumers. */
    size_t share;
    bool by_circle;
};

static size_t owner_of(const struct split *split, size_t queue)
{
    if (split->by_circle)
        return queue % split->consumers;
    size_t each = split->queues / split->consumers;
    size_t with_one_more = split->queues % split->consumers;
    size_t in_larger_runs = with_one_more * (each + 1);
    return queue < in_larger_runs ? queue / (each + 1)
                                  : with_one_more + (queue - in_larger_runs) / each;
}

static bool is_assigned(const struct split *split, size_t queue)
{
    if (split->share && split->consumers > split->queues)
        return queue == split->rank % split->queues;
    return (owner_of(split, queue) + split->consumers - split->rank) % split->consumers <=
           split->share;
}

static size_t readable_queues(const struct json *queue_data)
{
    int64_t count = json_int_field(queue_data, "readQueueNums", 0);
    bool readable = json_int_field(queue_data, "perm", 0) & PERM_READ;
    return readable ? (size_t)MAX_OF(0, MIN_OF(count, TOPIC_MAX_QUEUES)) : 0;
}

/* Counts the queues of the groups whose names sort before this one's, or of all. */
static size_t queues_before(const struct json *queue_datas, const struct json *own)
{
    size_t count = 0;
    JSON_FOREACH (other, queue_datas)
        if (!own || bytes_compare(json_text_field(other, "brokerName"),
                                  json_text_field(own, "brokerName")) < 0)
            count += readable_queues(other);
    return count;
}

static void write_assignment(struct buffer *out, const struct json *queue_data, struct bytes topic,
                             int32_t queue_id, enum request_mode mode)
{
    json_open_object(out);
    json_put_key(out, BYTES("messageQueue"));
    write_message_queue(out, json_text_field(queue_data, "brokerName"), topic, queue_id);
    json_put_text_field(out, "mode", bytes_of(request_mode_names[mode]));
    json_close_object(out);
}

/* False when there is no answer yet, which makes the consumer keep what it has. */
static bool plan(const struct assignment_question *question, const struct consume_mode *mode,
                 struct split *split)
{
    const struct json *body = question->body;
    struct bytes client = json_text_field(body, "clientId");
    struct caller caller = caller_of(question->remoting, question->request);
    struct refusal refusal;
    const struct table *members = broker_consumers(
        question->remoting->broker, &caller, json_text_field(body, "consumerGroup"), &refusal);
    if (!members)
        return false;
    if (bytes_equal(json_text_field(body, "messageModel"), BYTES("BROADCASTING"))) {
        split->consumers = 1;
        return true;
    }
    split->consumers = members->count;
    split->by_circle = bytes_equal(json_text_field(body, "strategyName"), BYTES("AVG_BY_CIRCLE"));
    if (mode->mode == MODE_POP)
        split->share = mode->share > 0 ? (size_t)mode->share : SIZE_MAX;
    TABLE_FOREACH (at, members)
        split->rank += bytes_compare(at.key, client) < 0;
    return table_get(members, client) != NULL;
}

static void write_assignments(const struct assignment_question *question,
                              const struct json *queue_datas, struct buffer *out)
{
    struct bytes topic = json_text_field(question->body, "topic");
    struct consume_mode mode = question->mode;
    struct split split = {.queues = queues_before(queue_datas, NULL)};
    if (split.queues == 0 || split.queues > ASSIGNED_QUEUES_MAX || !plan(question, &mode, &split))
        return;
    json_open_array_field(out, "messageQueueAssignments");
    JSON_FOREACH (queue_data, queue_datas) {
        size_t first = queues_before(queue_datas, queue_data);
        size_t count = readable_queues(queue_data);
        if (count && split.share && split.share >= split.consumers - 1) {
            write_assignment(out, queue_data, topic, -1, mode.mode);
            continue;
        }
        for (size_t i = 0; i < count; i++)
            if (is_assigned(&split, first + i))
                write_assignment(out, queue_data, topic, (int32_t)i, mode.mode);
    }
    json_close_array(out);
}

static void answer(void *arg, const struct frame *response, const struct error *err)
{
    (void)err;
    struct assignment_question *question = arg;
    struct error unread;
    const struct json *route =
        response && response->code == RES_SUCCESS ? json_parse(response->body, &unread) : NULL;
    struct buffer body = {0};
    json_open_object(&body);
    if (route) {
        write_assignments(question, json_field(route, "queueDatas"), &body);
        json_free(route);
    }
    json_close_object(&body);
    reply_document(question->request, &body);
    json_free(question->body);
    free(question);
}

static bool check_strategy(struct bytes strategy, struct refusal *refusal)
{
    return strategy.size == 0 || bytes_equal(strategy, BYTES("AVG")) ||
           bytes_equal(strategy, BYTES("AVG_BY_CIRCLE")) ||
           refuse(refusal, REASON_BAD_ARGUMENT,
                  "the broker assigns by AVG or AVG_BY_CIRCLE, not %.*s", BYTES_ARG(strategy));
}

/* The topic may span groups of nodes, so its queues come from a nameserver. */
void handle_query_assignment(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    const struct json *body = need_json_body(request);
    if (!body)
        return;
    struct client *nameserver = registration_nameserver(remoting->registration);
    struct caller caller = caller_of(remoting, request);
    struct consume_mode mode;
    struct refusal refusal;
    bool ok = broker_consume_mode(remoting->broker, &caller, json_text_field(body, "consumerGroup"),
                                  json_text_field(body, "topic"), &mode, &refusal) &&
              check_strategy(json_text_field(body, "strategyName"), &refusal);
    if (!ok || !nameserver) {
        if (ok)
            reply_error(request, RES_SERVICE_NOT_AVAILABLE, "this node reaches no nameserver");
        else
            reply_refusal(request, &refusal);
        json_free(body);
        return;
    }
    struct assignment_question *question = NEW(struct assignment_question);
    *question = (struct assignment_question){remoting, request_keep(request), body, mode};
    struct fields fields = {0};
    fields_add(&fields, "topic", json_text_field(body, "topic"));
    client_call(nameserver, REQ_GET_ROUTEINFO_BY_TOPIC, &fields, NO_BYTES, ROUTE_TIMEOUT_MS, answer,
                question);
}
