/* The console's changes to a cluster. */
#include "admin/client/promotion.h"
#include "admin/client/queues.h"
#include "admin/client/topics.h"
#include "admin/console/api.h"

#define QUEUES_MAX 1024

static bool create_topic(struct console_job *job, struct buffer *out, struct error *err)
{
    const struct group_list *cluster = &job->cluster;
    struct topic_wish wish = {0};
    int64_t queues = DEFAULT_QUEUES;
    job->failure = STATUS_BAD_REQUEST;
    if (!console_job_need_text(job, "topic", &wish.topic, err) ||
        !check_topic_argument(wish.topic, err) ||
        !console_job_read_number(job, "queues", 1, QUEUES_MAX, &queues, err))
        return false;
    wish.queues = (int)queues;
    job->failure = STATUS_CONFLICT;
    if (job->route.count)
        return error_set(err, "there already is a topic %s", wish.topic);
    if (cluster->count == 0)
        return error_set(err, "no node has registered that could hold the topic");
    if (!check_topic_wish(remote_asker(job->remote), &wish, cluster, &job->route, err) ||
        !console_job_commit(job, err))
        return false;
    job->failure = STATUS_BAD_GATEWAY;
    for (size_t i = 0; i < cluster->count; i++)
        if (!put_topic(remote_asker(job->remote), &wish, &cluster->groups[i], &job->route, err))
            return i > 0 &&
                   error_hint(
                       err, "the groups before %s have it, and 'gantry topic create' adds the rest",
                       cluster->groups[i].broker_name);
    json_open_object(out);
    json_put_int_field(out, "groups", (int64_t)cluster->count);
    json_close_object(out);
    return true;
}

const struct console_job_type create_topic_console_job = {{"topic", "queues"}, create_topic};

static bool read_reset(struct console_job *job, struct reset *reset, struct error *err)
{
    const char *to, *dry_run = console_job_text(job, "dryRun");
    *reset = (struct reset){.queue_id = -1, .offset = -1};
    reset->dry_run = dry_run && strcmp(dry_run, "false") != 0;
    if (!console_job_need_text(job, "group", &reset->group, err) ||
        !console_job_need_topic(job, &reset->topic, err) ||
        !console_job_need_text(job, "to", &to, err))
        return false;
    reset->time_ms = strcmp(to, "end") == 0 ? RESET_TO_END : 0;
    return strcmp(to, "end") == 0 || strcmp(to, "start") == 0 ||
           console_job_read_number(job, "to", 0, INT64_MAX, &reset->time_ms, err);
}

/* A rehearsal meets the nodes that are slow or down while the page can still cancel. */
static bool rehearse(struct console_job *job, struct reset reset, struct error *err)
{
    struct queue_list plan = {0};
    reset.dry_run = true;
    bool ok = reset_offsets(remote_asker(job->remote), &job->route, &reset, &plan, err);
    queue_list_free(&plan);
    return ok && console_job_commit(job, err);
}

static bool reset_group(struct console_job *job, struct buffer *out, struct error *err)
{
    struct reset reset;
    struct queue_list moved = {0};
    bool ok = read_reset(job, &reset, err) && (reset.dry_run || rehearse(job, reset, err)) &&
              reset_offsets(remote_asker(job->remote), &job->route, &reset, &moved, err);
    queue_list_put_reset(&moved, out);
    queue_list_free(&moved);
    return ok;
}

const struct console_job_type reset_console_job = {{"group", "topic", "to", "dryRun"}, reset_group};

static bool is_registered(const struct group_list *cluster, const char *address)
{
    for (size_t i = 0; i < cluster->count; i++)
        for (size_t n = 0; n < cluster->groups[i].node_count; n++)
            if (strcmp(cluster->groups[i].nodes[n].address, address) == 0)
                return true;
    return false;
}

static void add_warning(void *out, enum notice_kind kind, const char *text)
{
    if (kind == NOTICE_WARNING)
        json_put_text(out, bytes_of(text));
}

static bool hand_over(struct console_job *job, struct buffer *out, struct error *err)
{
    const char *address;
    if (!console_job_need_text(job, "address", &address, err))
        return false;
    /* The nameserver signs its calls, so it dials no address merely because it is asked to. */
    if (!is_registered(&job->cluster, address)) {
        job->failure = STATUS_NOT_FOUND;
        return error_set(err, "no node has registered as %s", address);
    }
    struct survey *survey = survey_around_listed(job->remote, &job->cluster, address, err);
    if (!survey)
        return false;
    survey->tell = add_warning;
    survey->tell_arg = out;
    json_open_object(out);
    json_open_array_field(out, "warnings");
    bool ok = console_job_commit(job, err) &&
              (is_promoted(survey) || promote_first_node(survey, false, err));
    json_close_array(out);
    json_close_object(out);
    survey_release(survey);
    return ok;
}

const struct console_job_type hand_over_console_job = {{"address"}, hand_over};
