/* Resetting a group's offsets, whether or not its consumers are running. */
#include "node/remoting/admin/survey.h"

#define TO_THE_END (-1)
#define QUEUES_A_FLUSH 2048

static void audit_reset(const struct offset_survey *survey, int64_t offset)
{
    struct position at = survey->position;
    int64_t old = offsets_get(survey->admin->metadata->offsets, at);
    struct buffer name = {0}, before = {0}, after = {0};
    buffer_printf(&name, "%.*s in %.*s queue %d", BYTES_ARG(at.group), BYTES_ARG(at.topic),
                  at.queue_id);
    if (old != NO_OFFSET)
        buffer_add_decimal(&before, old);
    buffer_add_decimal(&after, offset);
    audit_change(survey->request->to.audit, "offset of", buffer_bytes(&name), buffer_bytes(&before),
                 buffer_bytes(&after));
    buffer_free(&name);
    buffer_free(&before);
    buffer_free(&after);
}

static void reset_to(struct offset_survey *survey, int64_t offset)
{
    audit_reset(survey, offset);
    /* The role may have gone while a search ran; finish then refuses. */
    if (journal_is_master(survey->admin->journal))
        progress_reset(survey->admin->progress, survey->position, offset);
    json_put_int(&survey->body, offset);
    struct refusal refusal;
    if ((survey->position.queue_id + 1) % QUEUES_A_FLUSH == 0 &&
        !progress_flush(survey->admin->progress, &refusal))
        survey->is_refused = true;
    survey_next(survey);
}

static void found(void *arg, uint64_t queue_offset, const struct error *err)
{
    struct offset_survey *survey = arg;
    if (!err) {
        reset_to(survey, (int64_t)queue_offset);
        return;
    }
    struct refusal refusal;
    (void)progress_flush(survey->admin->progress, &refusal);
    refuse(&refusal, REASON_DAMAGED, "the reset stopped at queue %d: %s", survey->position.queue_id,
           err->text);
    survey_fail(survey, &refusal);
}

static void visit(struct offset_survey *survey)
{
    const struct frame *frame = &survey->request->frame;
    int64_t offset = survey->only_queue >= 0 ? frame_int(frame, "offset", -1) : -1;
    int64_t time_ms = frame_int(frame, "timestamp", TO_THE_END);
    if (offset >= 0)
        reset_to(survey, offset);
    else if (time_ms < 0 || !survey->queue)
        reset_to(survey, (int64_t)queue_max_offset(survey->queue));
    else
        store_find_time(survey->admin->journal->store, survey->queue, time_ms, false, found,
                        survey);
}

static void answer(void *arg, const struct refusal *refusal)
{
    struct offset_survey *survey = arg;
    if (refusal) {
        survey_fail(survey, refusal);
        return;
    }
    reply(survey->request, RES_SUCCESS, NULL, buffer_bytes(&survey->body));
    survey_free(survey);
}

static void finish(struct offset_survey *survey)
{
    const struct journal *journal = survey->admin->journal;
    struct refusal refusal;
    if (survey->is_refused)
        refuse(&refusal, REASON_IN_DOUBT, "only some of the queues were reset; try again");
    if (!survey->is_refused && journal_admits(journal, &refusal) &&
        progress_flush(survey->admin->progress, &refusal))
        journal_when_applied(journal, answer, survey);
    else
        survey_fail(survey, &refusal);
}

static bool check_target(const struct admin *admin, struct position position, int64_t offset,
                         struct refusal *refusal)
{
    const struct metadata *metadata = admin->metadata;
    if (!journal_admits(admin->journal, refusal) || !check_group_name(position.group, refusal))
        return false;
    if (!groups_find(metadata->groups, position.group))
        return refuse(refusal, REASON_NO_SUCH_GROUP, "group %.*s does not exist",
                      BYTES_ARG(position.group));
    const struct topic *topic = topics_need(metadata->topics, position.topic, refusal);
    if (!topic)
        return false;
    if (position.queue_id >= MAX_OF(topic->read_queues, topic->write_queues))
        return refuse(refusal, REASON_BAD_ARGUMENT, "topic %.*s has no queue %d",
                      BYTES_ARG(position.topic), position.queue_id);
    struct queue *queue =
        store_find_queue(admin->journal->store, position.topic, position.queue_id);
    int64_t min = (int64_t)queue_min_offset(queue);
    int64_t max = (int64_t)queue_max_offset(queue);
    if (position.queue_id >= 0 && offset >= 0 && (offset < min || offset > max))
        return refuse(refusal, REASON_NO_SUCH_RECORD,
                      "offset %lld is outside the queue's %lld to %lld", (long long)offset,
                      (long long)min, (long long)max);
    return true;
}

static void handle_reset(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct field_reader reader = {&request->frame};
    struct position position;
    position.group = need_text(&reader, "group");
    position.topic = need_text(&reader, "topic");
    position.queue_id = (int32_t)optional_int(&reader, "queueId", -1, INT32_MAX, -1);
    int64_t offset = optional_int(&reader, "offset", -1, INT64_MAX, -1);
    need_int(&reader, "timestamp", INT64_MIN, INT64_MAX);
    struct refusal refusal;
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(admin->remoting, request);
    if (!authorize_group_for(admin->access, &caller, position.group, RIGHT_UPDATE, &refusal) ||
        !authorize_topic(admin->access, &caller, position.topic, RIGHT_UPDATE, &refusal) ||
        !check_target(admin, position, offset, &refusal)) {
        reply_refusal(request, &refusal);
        return;
    }
    struct offset_survey *survey = survey_new(admin, request, visit);
    survey->finish = finish;
    survey->only_queue = position.queue_id;
    survey->position.group = frame_field(&survey->request->frame, "group");
    table_put(&survey->topics, frame_field(&survey->request->frame, "topic"), survey);
    survey_start(survey);
}

const struct request_type reset_requests[] = {
    {REQ_INVOKE_BROKER_TO_RESET_OFFSET, "reset offsets", NEEDS_RIGHT, REQUEST_WRITES, handle_reset},
    {0},
};
