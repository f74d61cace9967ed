/* The console's questions. */
#include "admin/client/consumers.h"
#include "admin/client/keeping.h"
#include "admin/client/overview.h"
#include "admin/client/queues.h"
#include "admin/console/api.h"
#include "common/memory.h"

/* The live views go on without a node that is slower than this. */
#define LIVE_PATIENCE_MS 1000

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

/* Leaves out the groups that cannot tell, as Apache's brokers cannot. */
static bool list_storage(struct console_job *job, struct buffer *out, struct error *err)
{
    const char *topic;
    if (!console_job_need_topic(job, &topic, err))
        return false;
    group_list_drop_missing(&job->route, &job->gap);
    json_open_array(out);
    for (size_t i = 0; i < job->route.count; i++) {
        const struct listed_group *group = &job->route.groups[i];
        struct topic_usage usage;
        struct error left_out;
        if (!inquire_topic_usage(remote_asker(job->remote), group, topic, &usage, &left_out))
            continue;
        json_open_object(out);
        json_put_text_field(out, "broker", bytes_of(group->broker_name));
        topic_usage_put(&usage, out);
        json_close_object(out);
    }
    json_close_array(out);
    return true;
}

const struct console_job_type storage_console_job = {{"topic"}, list_storage};

static bool check_known(struct console_job *job, const char *group, struct error *err)
{
    struct name_list names = {0};
    bool ok = inquire_consumer_groups(remote_asker(job->remote), &job->cluster, NULL, &names, err);
    if (ok && !name_list_has(&names, group)) {
        job->failure = STATUS_NOT_FOUND;
        ok = error_set(err, "there is no consumer group %s", group);
    }
    name_list_free(&names);
    return ok;
}

static bool list_progress(struct console_job *job, struct buffer *out, struct error *err)
{
    const char *group;
    struct queue_list queues = {0};
    group_list_drop_missing(&job->cluster, &job->gap);
    const char *topic = console_job_text(job, "topic"), *broker = console_job_text(job, "broker");
    struct group_list asked = job->cluster;
    if (broker) {
        asked.groups = (struct listed_group *)group_list_find(&job->cluster, broker);
        asked.count = asked.groups != NULL;
    }
    bool ok = console_job_need_text(job, "group", &group, err) &&
              inquire_lag(remote_asker(job->remote), &asked, group, topic, &queues, err);
    if (ok && queues.count == 0 && !topic && !*job->gap.text)
        ok = check_known(job, group, err);
    queue_list_put_lag(&queues, out);
    queue_list_free(&queues);
    return ok;
}

const struct console_job_type progress_console_job = {{"group", "topic", "broker"}, list_progress};

static bool list_clients(struct console_job *job, struct buffer *out, struct error *err)
{
    const char *group;
    const struct json *connections;
    group_list_drop_missing(&job->cluster, &job->gap);
    if (!console_job_need_text(job, "group", &group, err) ||
        !inquire_consumers(remote_asker(job->remote), &job->cluster, group, &connections, err))
        return false;
    if (connections) {
        json_put_value(out, connections);
        json_free(connections);
    } else {
        json_put_raw(out, BYTES("{}"));
    }
    return true;
}

const struct console_job_type clients_console_job = {{"group"}, list_clients};

static void put_groups_of(const struct json *body, struct buffer *out)
{
    JSON_FOREACH (config, json_field(body, "subscriptionGroupTable")) {
        char *name = bytes_duplicate(json_text(config->key));
        json_open_object(out);
        json_put_text_field(out, "name", bytes_of(name));
        json_put_bool_field(out, "paused", !json_bool_field(config, "consumeEnable", true));
        json_put_bool_field(out, "builtIn", is_built_in_group(name));
        json_close_object(out);
        free(name);
    }
}

/* A consumer group is listed once for each replica group that has it. */
static bool list_consumer_groups(struct console_job *job, struct buffer *out, struct error *err)
{
    (void)err;
    group_list_drop_missing(&job->cluster, &job->gap);
    remote_set_patience(job->remote, 2 * LIVE_PATIENCE_MS);
    json_open_array(out);
    for (size_t i = 0; i < job->cluster.count; i++) {
        struct error why;
        const struct json *body = ask_group_json(remote_asker(job->remote), &job->cluster.groups[i],
                                                 REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG, NULL, &why);
        if (body) {
            put_groups_of(body, out);
            json_free(body);
        } else {
            job->gap = why;
        }
    }
    json_close_array(out);
    return true;
}

const struct console_job_type consumer_groups_console_job = {.run = list_consumer_groups};
