/* The console's questions. */
#include "admin/client/overview.h"
#include "admin/client/queues.h"
#include "admin/client/search.h"
#include "admin/console/api.h"
#include "common/memory.h"

/* The live views go on without a node that is slower than this. */
#define LIVE_PATIENCE_MS 1000
#define MESSAGES_SHOWN 50
#define BODY_SHOWN_BYTES 65536

static bool describe_groups(struct console_job *job, struct buffer *out, struct error *err)
{
    (void)err;
    remote_set_patience(job->remote, LIVE_PATIENCE_MS);
    json_open_array(out);
    for (size_t i = 0; i < job->cluster.count; i++) {
        struct survey *survey = survey_listed_group(job->remote, &job->cluster.groups[i]);
        struct overview overview = overview_of(survey);
        overview_put_json(&overview, out);
        survey_release(survey);
    }
    json_close_array(out);
    return true;
}

const struct console_job_type groups_console_job = {.run = describe_groups};

struct summary_call {
    const char *address;
    struct buffer *out;
    size_t *open;
};

/* Apache's brokers have no summary, and the page already shows which nodes are down. */
static void add_summary(void *arg, const struct frame *response, const struct error *err)
{
    struct summary_call *call = arg;
    if (!err && response->code == RES_SUCCESS && response->body.size) {
        json_put_key(call->out, bytes_of(call->address));
        json_put_raw(call->out, response->body);
    }
    --*call->open;
    free(call);
}

static bool gather_traffic(struct console_job *job, struct buffer *out, struct error *err)
{
    (void)err;
    size_t open = 0;
    json_open_object(out);
    for (size_t i = 0; i < job->cluster.count; i++) {
        const struct listed_group *group = &job->cluster.groups[i];
        for (size_t n = 0; n < group->node_count; n++, open++) {
            struct summary_call *call = NEW(struct summary_call);
            *call = (struct summary_call){group->nodes[n].address, out, &open};
            client_call(remote_client(job->remote, call->address), REQ_TRAFFIC_SUMMARY, NULL,
                        NO_BYTES, 2 * LIVE_PATIENCE_MS, add_summary, call);
        }
    }
    while (open > 0)
        loop_wait(remote_loop(job->remote));
    json_close_object(out);
    return true;
}

const struct console_job_type traffic_console_job = {.run = gather_traffic};

static bool list_queues(struct console_job *job, struct buffer *out, struct error *err)
{
    const char *topic;
    struct queue_list queues = {0};
    bool ok = console_job_need_topic(job, &topic, err);
    group_list_drop_missing(&job->route, &job->gap);
    ok = ok && inquire_topic(remote_asker(job->remote), &job->route, topic, &queues, err);
    queue_list_put_bounds(&queues, out);
    queue_list_free(&queues);
    return ok;
}

const struct console_job_type queues_console_job = {{"topic"}, list_queues};

static bool list_progress(struct console_job *job, struct buffer *out, struct error *err)
{
    const char *group;
    struct queue_list queues = {0};
    group_list_drop_missing(&job->cluster, &job->gap);
    bool ok = console_job_need_text(job, "group", &group, err) &&
              inquire_lag(remote_asker(job->remote), &job->cluster, group, NULL, &queues, err);
    queue_list_put_lag(&queues, out);
    queue_list_free(&queues);
    return ok;
}

const struct console_job_type progress_console_job = {{"group"}, list_progress};

static bool read_newest(struct console_job *job, const char *topic, struct message_list *found,
                        struct error *err)
{
    struct asker asker = remote_asker(job->remote);
    struct queue_list queues = {0};
    bool ok = inquire_topic(asker, &job->route, topic, &queues, err);
    for (size_t i = 0; ok && i < queues.count; i++) {
        const struct queue_state *queue = &queues.queues[i];
        bool all_older = found->count == MESSAGES_SHOWN && queue->last_stored_ms > 0 &&
                         queue->last_stored_ms < found->messages[0].record.store_ms;
        struct queue_cursor cursor = {group_list_find(&job->route, queue->broker_name), topic,
                                      queue->id, MAX_OF(queue->first, queue->end - MESSAGES_SHOWN)};
        while (ok && !all_older && cursor.group && !cursor.at_end && cursor.next < queue->end) {
            ok = read_from_queue(asker, &cursor, (size_t)(queue->end - cursor.next), found, err);
            message_list_keep(found, MESSAGES_SHOWN, true);
        }
    }
    queue_list_free(&queues);
    return ok;
}

static bool find_messages(struct console_job *job, struct buffer *out, struct error *err)
{
    struct search search = {.id = console_job_text(job, "id"),
                            .key = console_job_text(job, "key"),
                            .until_ms = INT64_MAX,
                            .limit = MESSAGES_SHOWN};
    bool needs_topic = !search.id || console_job_text(job, "topic");
    if (!console_job_read_number(job, "since", 0, INT64_MAX, &search.since_ms, err) ||
        (needs_topic && !console_job_need_topic(job, &search.topic, err)))
        return false;
    group_list_drop_missing(search.topic ? &job->route : &job->cluster, &job->gap);
    struct message_list found = {0};
    bool ok =
        search.id || search.key || console_job_text(job, "since")
            ? search_messages(remote_asker(job->remote), search.topic ? &job->route : &job->cluster,
                              &search, &found, err)
            : read_newest(job, search.topic, &found, err);
    message_list_put_json(&found, BODY_SHOWN_BYTES, out);
    message_list_free(&found);
    return ok;
}

const struct console_job_type messages_console_job = {{"topic", "id", "key", "since"},
                                                      find_messages};
