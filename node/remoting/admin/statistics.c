/* How far a topic's queues reach, and how far a group has read them. */
#include "node/broker/consume/fetch.h"
#include "node/remoting/admin/survey.h"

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
    struct refusal refusal;
    const struct topic *topic =
        topics_need(admin->metadata->topics, frame_field(&request->frame, "topic"), &refusal);
    if (!topic) {
        reply_refusal(request, &refusal);
        return;
    }
    struct offset_survey *survey = survey_new(admin, request, visit_for_topic);
    table_put(&survey->topics, topic->name, survey);
    survey_start(survey);
}

static void visit_for_group(struct offset_survey *survey)
{
    struct buffer *out = &survey->body;
    int64_t offset = MAX_OF(0, offsets_get(survey->admin->metadata->offsets, survey->position));
    int64_t last_ms = 0;
    int64_t waiting_since_ms = 0;
    uint64_t first = queue_min_offset(survey->queue);
    if (!time_before(survey, (uint64_t)offset, &last_ms) ||
        !time_before(survey, MAX_OF((uint64_t)offset, first) + 1, &waiting_since_ms))
        return;
    json_open_object(out);
    json_put_int_field(out, "brokerOffset", (int64_t)queue_max_offset(survey->queue));
    json_put_int_field(out, "consumerOffset", offset);
    json_put_int_field(out, "lastTimestamp", last_ms);
    /* We keep no note of pulls, so all that is not committed counts as lag, none as in flight. */
    json_put_int_field(out, "pullOffset", offset);
    /* These two are ours, and Apache's tools pass over them. */
    json_put_int_field(out, "minOffset", (int64_t)first);
    json_put_int_field(out, "waitingSinceTimestamp", waiting_since_ms);
    json_close_object(out);
    survey_next(survey);
}

static void choose_topics(struct offset_survey *survey)
{
    const struct admin *admin = survey->admin;
    const struct frame *frame = &survey->request->frame;
    struct bytes rest =
        frame_field(frame, frame_field(frame, "topicList").size ? "topicList" : "topic");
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

static void handle_group(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct caller caller = caller_of(admin->remoting, request);
    struct bytes group = frame_field(&request->frame, "consumerGroup");
    struct refusal refusal;
    if (!authorize_group(admin->access, &caller, group, &refusal) ||
        !check_group_name(group, &refusal)) {
        reply_refusal(request, &refusal);
        return;
    }
    struct offset_survey *survey = survey_new(module, request, visit_for_group);
    survey->position.group = frame_field(&survey->request->frame, "consumerGroup");
    choose_topics(survey);
}

const struct request_type statistics_requests[] = {
    {REQ_GET_TOPIC_STATS_INFO, "topic statistics", NEEDS_ACCOUNT, 0, handle_topic},
    {REQ_GET_CONSUME_STATS, "group statistics", NEEDS_SUB, 0, handle_group},
    {0},
};
