#include "node/remoting/admin/survey.h"

#include "common/memory.h"

#define QUEUES_A_STEP 2048

struct offset_survey *survey_new(const struct admin *admin, struct request *request,
                                 void (*visit)(struct offset_survey *survey))
{
    struct offset_survey *survey = NEW(struct offset_survey);
    survey->admin = admin;
    survey->request = request_keep(request);
    survey->visit = visit;
    survey->only_queue = -1;
    json_open_object(&survey->body);
    return survey;
}

void survey_free(struct offset_survey *survey)
{
    buffer_free(&survey->body);
    buffer_free(&survey->walk.next);
    table_clear(&survey->topics, NULL);
    free(survey);
}

static bool move_on(struct offset_survey *survey)
{
    survey->position.queue_id++;
    while (survey->position.queue_id >= survey->queue_count) {
        if (!table_next(&survey->topics, &survey->cursor))
            return false;
        const struct topic *topic =
            topics_find(survey->admin->metadata->topics, survey->cursor.key);
        survey->position.topic = survey->cursor.key;
        survey->position.queue_id = MAX_OF(survey->only_queue, 0);
        survey->queue_count = topic ? MAX_OF(topic->read_queues, topic->write_queues) : 0;
        if (survey->only_queue >= 0 && survey->only_queue < survey->queue_count)
            survey->queue_count = survey->only_queue + 1;
    }
    return true;
}

static void go_on(void *survey)
{
    survey_next(survey);
}

/* A loop rather than recursion, as a topic may have thousands of queues. */
void survey_next(struct offset_survey *survey)
{
    const struct admin *admin = survey->admin;
    survey->visited = true;
    if (survey->running)
        return;
    survey->running = true;
    bool may_pause = !listings_have_stopped(admin->listings);
    for (size_t count = 0; survey->visited; count++) {
        if (count == QUEUES_A_STEP && may_pause) {
            survey->running = false;
            listings_run(admin->listings, NULL, go_on, survey);
            return;
        }
        if (!move_on(survey))
            break;
        struct position at = survey->position;
        write_message_queue(&survey->body, bytes_of(admin->settings->broker_name), at.topic,
                            at.queue_id);
        json_end_key(&survey->body);
        survey->queue = store_find_queue(admin->journal->store, at.topic, at.queue_id);
        survey->visited = false;
        survey->visit(survey);
    }
    survey->running = false;
    if (!survey->visited)
        return;

    json_close_object(&survey->body);
    json_close_object(&survey->body);
    if (survey->finish) {
        survey->finish(survey);
        return;
    }
    reply(survey->request, RES_SUCCESS, NULL, buffer_bytes(&survey->body));
    survey_free(survey);
}

void survey_start(struct offset_survey *survey)
{
    if (survey->begin)
        survey->begin(survey);
    json_open_object_field(&survey->body, "offsetTable");
    survey_next(survey);
}

static void add_topic_of(void *survey, struct bytes key)
{
    table_put(&((struct offset_survey *)survey)->topics, position_of_key(key).topic, survey);
}

static void find_topics(void *arg)
{
    struct offset_survey *survey = arg;
    const struct admin *admin = survey->admin;
    size_t budget = listings_have_stopped(admin->listings) ? SIZE_MAX : QUEUES_A_STEP;
    if (position_walk_on(&survey->walk,
                         replicated_map_view(offsets_replicated_map(admin->metadata->offsets)),
                         true, &budget, add_topic_of, survey))
        survey_start(survey);
    else
        listings_run(admin->listings, NULL, find_topics, survey);
}

void survey_start_on_offsets(struct offset_survey *survey)
{
    survey->walk.group = survey->position.group;
    find_topics(survey);
}

static void visit_again(void *arg)
{
    struct offset_survey *survey = arg;
    survey->visit(survey);
}

void survey_visit_when_loaded(struct offset_survey *survey, const struct read_miss *miss)
{
    store_load(survey->admin->journal->store, miss, visit_again, survey);
}

void survey_fail(struct offset_survey *survey, const struct refusal *refusal)
{
    reply_refusal(survey->request, refusal);
    survey_free(survey);
}
