/* How far a topic's queues reach, and how far a group has read them. */
#include "node/remoting/admin/statistics.h"
#include "node/broker/consume/fetch.h"
#include "node/broker/lag.h"
#include "node/broker/pop/pop.h"

/* The store time of the message before end, or 0. False when the visit must be made again. */
static bool time_before(struct offset_survey *survey, uint64_t end, int64_t *store_ms)
{
    *store_ms = 0;
    struct store *store = survey->admin->journal->store;
    struct read_miss miss;
    if (end == 0 || store_time_at(store, survey->queue, end - 1, store_ms, &miss) != READ_COLD)
        return true;
    survey_visit_when_loaded(survey, &miss);
    return false;
}

static void visit_for_topic(struct offset_survey *survey)
{
    struct buffer *out = &survey->body;
    int64_t last_ms = 0;
    if (!time_before(survey, queue_max_offset(survey->queue), &last_ms))
        return;
    json_open_object(out);
    json_put_int_field(out, "lastUpdateTimestamp", last_ms);
    json_put_int_field(out, "maxOffset", (int64_t)queue_max_offset(survey->queue));
    json_put_int_field(out, "minOffset", (int64_t)queue_min_offset(survey->queue));
    json_close_object(out);
    survey_next(survey);
}

static void handle_topic(void *module, struct request *request)
{
    const struct admin *admin = module;
    const struct topic *topic = need_named_topic(admin, request);
    if (!topic)
        return;
    struct offset_survey *survey = survey_new(admin, request, visit_for_topic);
    table_put(&survey->topics, topic->name, survey);
    survey_start(survey);
}

/* Where the group stands with the message at this offset, for its trace. */
static const char *state_at(const struct broker *broker, struct position position,
                            struct queue_lag lag, uint64_t offset)
{
    if (offset >= lag.next)
        return "waiting";
    if (offset < lag.oldest)
        return "passed";
    bool is_done = lag.is_popped && !inflight_find(pops_inflight(broker->pops), position, offset);
    return is_done ? "passed" : "in flight";
}

static void visit_for_group(struct offset_survey *survey)
{
    struct buffer *out = &survey->body;
    int64_t offset = MAX_OF(0, offsets_get(survey->admin->metadata->offsets, survey->position));
    int64_t last_ms = 0;
    int64_t waiting_since_ms = 0;
    const struct broker *broker = survey->admin->remoting->broker;
    struct queue_lag lag = lag_of(broker, survey->position);
    const struct subscriptions *online =
        clients_subscriptions(broker->clients, survey->position.group);
    bool is_broadcast = online && online->style.broadcast;
    if (!time_before(survey, (uint64_t)offset, &last_ms) ||
        !time_before(survey, lag.oldest + 1, &waiting_since_ms))
        return;
    json_open_object(out);
    json_put_int_field(out, "brokerOffset", (int64_t)queue_max_offset(survey->queue));
    json_put_int_field(out, "consumerOffset", offset);
    json_put_int_field(out, "lastTimestamp", last_ms);
    json_put_int_field(out, "pullOffset", MAX_OF(offset, (int64_t)lag.next));
    /* The rest are ours, and Apache's tools pass over them. */
    json_put_int_field(out, "minOffset", (int64_t)queue_min_offset(survey->queue));
    json_put_int_field(out, "lag", (int64_t)lag.messages);
    json_put_int_field(out, "inFlight", (int64_t)lag.in_flight);
    int64_t asked = frame_int(&survey->request->frame, "askedOffset", -1);
    if (is_broadcast)
        json_put_bool_field(out, "broadcast", true);
    else if (asked >= 0)
        json_put_text_field(out, "askedState",
                            bytes_of(state_at(broker, survey->position, lag, (uint64_t)asked)));
    json_put_int_field(out, "waitingSinceTimestamp", waiting_since_ms);
    json_close_object(out);
    survey_next(survey);
}

static struct bytes named_topics(const struct frame *frame)
{
    return frame_field(frame, frame_field(frame, "topicList").size ? "topicList" : "topic");
}

static void choose_topics(struct offset_survey *survey)
{
    const struct admin *admin = survey->admin;
    struct bytes rest = named_topics(&survey->request->frame);
    for (struct bytes name; bytes_split(&rest, ';', &name);)
        table_put(&survey->topics, name, survey);
    if (survey->topics.count) {
        survey_start(survey);
        return;
    }
    const struct subscriptions *online =
        clients_subscriptions(admin->clients, survey->position.group);
    if (online &&
        client_registry_members(clients_consumers(admin->clients), survey->position.group)->count) {
        TABLE_FOREACH (at, &online->by_topic)
            table_put(&survey->topics, at.key, survey);
        survey_start(survey);
        return;
    }
    survey_start_on_offsets(survey);
}

static void put_rate(struct offset_survey *survey)
{
    double rate = 0;
    TABLE_FOREACH (at, &survey->topics) {
        struct position names = {at.key, survey->position.group};
        struct recent_flow recent =
            traffic_recent(survey->admin->traffic, TRAFFIC_OUT, names, LAST_MINUTE);
        rate += (double)recent.flow.messages * 1000 / (double)recent.over_ms;
    }
    json_put_key(&survey->body, BYTES("consumeTps"));
    json_put_double(&survey->body, rate);
}

struct offset_survey *group_survey_new(const struct admin *admin, struct request *request)
{
    struct offset_survey *survey = survey_new(admin, request, visit_for_group);
    survey->begin = put_rate;
    return survey;
}

/* The mark in a group's dead letters is that group's business. */
static struct bytes group_concerned(struct bytes group, struct bytes topics)
{
    bool is_mark = bytes_equal(group, BYTES(DEAD_LETTER_MARK_GROUP)) &&
                   bytes_start_with(topics, BYTES(DEAD_LETTER_PREFIX)) &&
                   !memchr(topics.data, ';', topics.size);
    return is_mark ? bytes_after(topics, strlen(DEAD_LETTER_PREFIX)) : group;
}

static void handle_group(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct caller caller = caller_of(admin->remoting, request);
    struct bytes group = frame_field(&request->frame, "consumerGroup");
    struct refusal refusal;
    struct bytes concerned = group_concerned(group, named_topics(&request->frame));
    if (!authorize_group_view(admin->access, &caller, concerned, &refusal) ||
        !check_group_name(group, &refusal)) {
        reply_refusal(request, &refusal);
        return;
    }
    struct offset_survey *survey = group_survey_new(admin, request);
    survey->position.group = frame_field(&survey->request->frame, "consumerGroup");
    choose_topics(survey);
}

const struct request_type statistics_requests[] = {
    {REQ_GET_TOPIC_STATS_INFO, "topic statistics", NEEDS_ACCOUNT, 0, handle_topic},
    {REQ_GET_CONSUME_STATS, "group statistics", NEEDS_SUB, 0, handle_group},
    {0},
};
