/* The statistics of every consumer group in one answer, a survey of each after the other. */
#include "common/memory.h"
#include "node/broker/lag.h"
#include "node/remoting/admin/statistics.h"

/* Their rows still fit in a frame. */
#define MAX_QUEUES 32768

struct tour {
    const struct admin *admin;
    struct request *request;
    struct table groups; /* From a name to a table of its topics. */
    struct table_cursor at;
    struct buffer body;
    bool is_running;
    bool is_waiting;
};

static void free_topics(void *topics)
{
    table_clear(topics, NULL);
    free(topics);
}

static void tour_free(struct tour *tour)
{
    table_clear(&tour->groups, free_topics);
    buffer_free(&tour->body);
    free(tour);
}

static void go_on(struct tour *tour);

static void take_survey(struct offset_survey *survey)
{
    struct tour *tour = survey->arg;
    json_open_object(&tour->body);
    json_put_key(&tour->body, tour->at.key);
    json_open_array(&tour->body);
    json_put_raw(&tour->body, buffer_bytes(&survey->body));
    json_close_array(&tour->body);
    json_close_object(&tour->body);
    survey_free(survey);
    tour->is_waiting = false;
    if (!tour->is_running)
        go_on(tour);
}

/* A loop rather than recursion, as most surveys finish at once. */
static void go_on(struct tour *tour)
{
    tour->is_running = true;
    while (!tour->is_waiting && table_next(&tour->groups, &tour->at)) {
        struct offset_survey *survey = group_survey_new(tour->admin, tour->request);
        survey->position.group = tour->at.key;
        struct table *topics = tour->at.value;
        survey->topics = *topics;
        *topics = (struct table){0};
        survey->finish = take_survey;
        survey->arg = tour;
        tour->is_waiting = true;
        survey_start(survey);
    }
    tour->is_running = false;
    if (tour->is_waiting)
        return;
    json_close_array(&tour->body);
    json_close_object(&tour->body);
    reply(tour->request, RES_SUCCESS, NULL, buffer_bytes(&tour->body));
    tour_free(tour);
}

/* False if it was there already. */
static bool add_topic(struct tour *tour, struct position position)
{
    struct table *topics = table_get(&tour->groups, position.group);
    if (!topics) {
        topics = NEW(struct table);
        table_put(&tour->groups, position.group, topics);
    }
    return !table_put(topics, position.topic, tour);
}

static int64_t count_lag(const struct admin *admin, struct position at, int32_t queues)
{
    int64_t lag = 0;
    for (at.queue_id = 0; at.queue_id < queues; at.queue_id++)
        lag += (int64_t)lag_of(admin->remoting->broker, at).messages;
    return lag;
}

/* Chooses the topics of each group, and adds up their lag. False past the limit. */
static bool plan(struct tour *tour, bool only_ordered, int64_t *lag)
{
    const struct metadata *metadata = tour->admin->metadata;
    int64_t all_queues = 0;
    SORTED_FOREACH (entry, replicated_map_view(offsets_replicated_map(metadata->offsets))) {
        struct position position = position_of_key(sorted_key(entry));
        const struct topic *topic = topics_find(metadata->topics, position.topic);
        if (!topic || (only_ordered && !topic->ordered) || !add_topic(tour, position))
            continue;
        int32_t queues = MAX_OF(topic->read_queues, topic->write_queues);
        all_queues += queues;
        if (all_queues > MAX_QUEUES)
            return false;
        *lag += count_lag(tour->admin, position, queues);
    }
    return true;
}

static void handle_all_groups(void *module, struct request *request)
{
    struct tour *tour = NEW(struct tour);
    tour->admin = module;
    int64_t lag = 0;
    if (!plan(tour, frame_bool(&request->frame, "isOrder", false), &lag)) {
        reply_error(request, RES_SYSTEM_ERROR,
                    "the groups read over %d queues, too many for one answer; ask for each group",
                    MAX_QUEUES);
        tour_free(tour);
        return;
    }
    tour->request = request_keep(request);
    json_open_object(&tour->body);
    json_put_text_field(&tour->body, "brokerAddr", bytes_of(tour->admin->address));
    json_put_int_field(&tour->body, "totalDiff", lag);
    json_open_array_field(&tour->body, "consumeStatsList");
    go_on(tour);
}

const struct request_type all_groups_requests[] = {
    {REQ_GET_BROKER_CONSUME_STATS, "all groups' statistics", NEEDS_ADMIN_READ, 0,
     handle_all_groups},
    {0},
};
