/* Clients' heartbeats and farewells, and their questions about their group. */
#include "node/remoting/membership.h"

#include "common/memory.h"
#include "node/remoting/handlers.h"

static const char *const consume_types[] = {[CONSUMER_PULLS] = "CONSUME_ACTIVELY",
                                            [CONSUMER_PUSHED] = "CONSUME_PASSIVELY",
                                            [CONSUMER_POPS] = "CONSUME_POP"};
static const char *const message_models[] = {"BROADCASTING", "CLUSTERING"};
static const char *const starting_points[] = {
    "CONSUME_FROM_LAST_OFFSET",  "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST",
    "CONSUME_FROM_MIN_OFFSET",   "CONSUME_FROM_MAX_OFFSET",
    "CONSUME_FROM_FIRST_OFFSET", "CONSUME_FROM_TIMESTAMP"};

const char *consume_type_name(struct consumer_style style)
{
    return consume_types[style.kind];
}

const char *message_model_name(struct consumer_style style)
{
    return message_models[!style.broadcast];
}

/* Java and Go send an enum's name, C++ its ordinal. */
static size_t read_enum(const struct json *value, const char *const *names, size_t count,
                        size_t fallback)
{
    for (size_t i = 0; i < count; i++)
        if (bytes_equal(json_text(value), bytes_of(names[i])) || json_int(value, -1) == (int64_t)i)
            return i;
    return fallback;
}

static struct consumer_style read_style(const struct json *consumer)
{
    size_t kind = read_enum(json_field(consumer, "consumeType"), consume_types,
                            COUNT_OF(consume_types), CONSUMER_PUSHED);
    size_t model = read_enum(json_field(consumer, "messageModel"), message_models,
                             COUNT_OF(message_models), 1);
    size_t start = read_enum(json_field(consumer, "consumeFromWhere"), starting_points,
                             COUNT_OF(starting_points), 0);
    return (struct consumer_style){(enum consumer_kind)kind, model == 0, starting_points[start]};
}

static struct filter_text read_filter(const struct json *subscription)
{
    return (struct filter_text){json_text_field(subscription, "expressionType"),
                                json_text_field(subscription, "subString")};
}

/* Fills room for the subscriptions of every consumer, which the results borrow. */
static void read_consumers(const struct json *given, struct consumer_heartbeat *consumers,
                           struct subscribed_topic *room)
{
    JSON_FOREACH (item, given) {
        struct consumer_heartbeat *consumer = consumers++;
        *consumer =
            (struct consumer_heartbeat){json_text_field(item, "groupName"), read_style(item), room};
        JSON_FOREACH (data, json_field(item, "subscriptionDataSet")) {
            *room++ = (struct subscribed_topic){json_text_field(data, "topic"), read_filter(data),
                                                json_int_field(data, "subVersion", 0), data};
            consumer->topic_count++;
        }
    }
}

void handle_heartbeat(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    const struct json *body = need_json_body(request);
    if (!body)
        return;
    const struct json *consumer_set = json_field(body, "consumerDataSet");
    const struct json *producer_set = json_field(body, "producerDataSet");
    size_t topic_count = 0;
    JSON_FOREACH (item, consumer_set)
        topic_count += json_count(json_field(item, "subscriptionDataSet"));
    size_t consumer_count = json_count(consumer_set);
    struct consumer_heartbeat *consumers = allocate_zeroed(consumer_count + 1, sizeof *consumers);
    struct subscribed_topic *topics = allocate_zeroed(topic_count + 1, sizeof *topics);
    struct bytes *producer_groups =
        allocate_zeroed(json_count(producer_set) + 1, sizeof *producer_groups);
    read_consumers(consumer_set, consumers, topics);
    struct heartbeat heartbeat = {.client_id = json_text_field(body, "clientID"),
                                  .language = language_name(request->frame.language),
                                  .version = request->frame.version,
                                  .consumers = consumers,
                                  .consumer_count = consumer_count,
                                  .producer_groups = producer_groups};
    /* With useHeartbeatV2, a client leaves out the subscriptions that it gave to an Apache broker.
     */
    heartbeat.lacks_subscriptions = json_bool_field(body, "withoutSub", false);
    JSON_FOREACH (item, producer_set)
        producer_groups[heartbeat.producer_group_count++] = json_text_field(item, "groupName");

    struct caller caller = caller_of(remoting, request);
    struct refusal refusal;
    struct fields fields = {0};
    /* This makes the client send whole heartbeats from now on. */
    if (heartbeat.lacks_subscriptions)
        fields_add(&fields, "IS_SUB_CHANGE", BYTES("true"));
    if (broker_heartbeat(remoting->broker, &caller, &heartbeat, &refusal))
        reply(request, RES_SUCCESS, &fields, NO_BYTES);
    else
        reply_refusal(request, &refusal);
    free(producer_groups);
    free(topics);
    free(consumers);
    json_free(body);
}

void handle_unregister(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    struct field_reader reader = {&request->frame};
    struct farewell farewell = {need_text(&reader, "clientID"),
                                frame_field(&request->frame, "producerGroup"),
                                frame_field(&request->frame, "consumerGroup")};
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(remoting, request);
    struct refusal refusal;
    bool ok = broker_leave(remoting->broker, &caller, &farewell, &refusal);
    reply_with_status(request, ok ? NULL : &refusal);
}

void handle_consumer_list(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    struct field_reader reader = {&request->frame};
    struct bytes group = need_text(&reader, "consumerGroup");
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(remoting, request);
    struct refusal refusal;
    const struct table *members = broker_consumers(remoting->broker, &caller, group, &refusal);
    if (!members)
        reply_refusal(request, &refusal);
    else if (members->count)
        reply_with_keys(request, "consumerIdList", members);
    else
        reply_error(request, RES_SYSTEM_ERROR, "no consumer of group %.*s is connected",
                    BYTES_ARG(group));
}

void handle_check_subscription(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    const struct json *body = need_json_body(request);
    if (!body)
        return;
    struct refusal refusal;
    bool ok = broker_check_filter(remoting->broker,
                                  read_filter(json_field(body, "subscriptionData")), &refusal);
    reply_with_status(request, ok ? NULL : &refusal);
    json_free(body);
}
