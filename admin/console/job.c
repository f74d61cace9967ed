#include "admin/console/job.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "admin/console/directory.h"
#include "common/audit.h"
#include "common/auth/http_guard.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"
#include "common/unicode.h"

#define THREADS 6
#define UNDER_WAY_MAX 64

struct console_jobs {
    const struct nameserver_view *view;
    struct workers *workers;
    LIST_HEAD(, queued_job) queued;
    size_t under_way;
    atomic_bool closing;
};

enum job_stage {
    JOB_CHECKING,
    JOB_COMMITTED,
    JOB_CANCELLED,
};

struct queued_job {
    struct console_job job; /* First, so that a job's address is this one's. */
    LIST_ENTRY(queued_job) link;
    atomic_int stage;
    char *ticket;
    struct audit_entry *audit; /* These two are a change's. */
    char *user;
    struct console_jobs *jobs;
    struct http_request *request;
    bool ok;
    struct buffer out;
    struct error err;
};

const char *console_job_text(const struct console_job *job, const char *name)
{
    for (size_t i = 0; i < CONSOLE_JOB_MAX_PARAMETERS && job->type->parameters[i]; i++)
        if (strcmp(job->type->parameters[i], name) == 0)
            return job->values[i];
    return NULL;
}

bool console_job_need_text(struct console_job *job, const char *name, const char **text,
                           struct error *err)
{
    *text = console_job_text(job, name);
    if (*text)
        return true;
    job->failure = STATUS_BAD_REQUEST;
    error_set(err, "the %s is missing", name);
    return false;
}

bool console_job_read_number(struct console_job *job, const char *name, int64_t min, int64_t max,
                             int64_t *value, struct error *err)
{
    const char *text = console_job_text(job, name);
    if (!text || (bytes_to_int(bytes_of(text), value) && *value >= min && *value <= max))
        return true;
    job->failure = STATUS_BAD_REQUEST;
    return error_set(err, "%s must be a whole number from %" PRId64 " to %" PRId64, name, min, max);
}

bool console_job_need_topic(struct console_job *job, const char **topic, struct error *err)
{
    if (!console_job_need_text(job, "topic", topic, err))
        return false;
    if (job->route.count)
        return true;
    job->failure = STATUS_NOT_FOUND;
    return error_set(err, "there is no topic %s", *topic);
}

static bool leave_checking(struct queued_job *queued, enum job_stage next)
{
    int stage = JOB_CHECKING;
    return atomic_compare_exchange_strong(&queued->stage, &stage, (int)next);
}

bool console_job_commit(struct console_job *job, struct error *err)
{
    if (leave_checking((struct queued_job *)job, JOB_COMMITTED))
        return true;
    job->failure = STATUS_CONFLICT;
    return error_set(err, "cancelled, so nothing was changed");
}

static bool is_change(const struct queued_job *queued)
{
    return http_route_of(queued->request)->flags & ROUTE_POST;
}

static bool read_parameter(struct queued_job *queued, const struct json *body, size_t index)
{
    const char *name = queued->job.type->parameters[index];
    const struct json *field = json_field(body, name);
    if (field && (field->type == JSON_ARRAY || field->type == JSON_OBJECT))
        return error_set(&queued->err, "the %s is not text", name);
    struct bytes value = NO_BYTES;
    if (!body)
        value = http_query(queued->request, name);
    else if (field && field->type != JSON_NULL)
        value = field->text;
    if (value.size == 0)
        return true;
    queued->job.values[index] = bytes_duplicate(value);
    return (utf8_is_valid(value) && !memchr(value.data, 0, value.size)) ||
           error_set(&queued->err, "the %s is not text", name);
}

static bool read_parameters(struct queued_job *queued)
{
    const struct json *body = NULL;
    if (is_change(queued) && !(body = json_parse(http_body(queued->request), &queued->err)))
        return error_context(&queued->err, "the body is not JSON");
    bool ok = true;
    for (size_t i = 0; ok && i < CONSOLE_JOB_MAX_PARAMETERS && queued->job.type->parameters[i]; i++)
        ok = read_parameter(queued, body, i);
    if (body)
        json_free(body);
    return ok;
}

static void work(void *arg)
{
    struct queued_job *queued = arg;
    if (atomic_load(&queued->jobs->closing)) {
        error_set(&queued->err, "the nameserver is stopping");
        return;
    }
    queued->job.remote = remote_new(NULL);
    remote_act_for(queued->job.remote, queued->user);
    queued->ok = queued->job.type->run(&queued->job, &queued->out, &queued->err);
    remote_free(queued->job.remote);
}

static void begin_audit(struct queued_job *queued)
{
    struct access *access = queued->jobs->view->access;
    struct http_user user = http_user_of(access, queued->request);
    char client[ADDRESS_MAX_BYTES];
    host_format(http_client(queued->request), client);
    queued->user = text_format("%s from %s", user.name ? user.name : "the console", client);
    queued->audit = http_begin_audit(access, queued->request, user);
}

static void end_audit(const struct queued_job *queued)
{
    for (size_t i = 0; i < CONSOLE_JOB_MAX_PARAMETERS; i++)
        if (queued->job.values[i])
            audit_add_argument(queued->audit, bytes_of(queued->job.type->parameters[i]),
                               bytes_of(queued->job.values[i]));
    if (queued->stage == JOB_COMMITTED)
        audit_announce(queued->audit);
    else if (queued->ok) /* It was a preview. */
        audit_cancel(queued->audit);
    audit_end(queued->audit, queued->ok ? NO_BYTES : bytes_of(queued->err.text));
}

static void log_change(const struct queued_job *queued)
{
    char client[ADDRESS_MAX_BYTES];
    host_format(http_client(queued->request), client);
    struct buffer values = {0};
    for (size_t i = 0; i < CONSOLE_JOB_MAX_PARAMETERS; i++)
        if (queued->job.values[i])
            buffer_printf(&values, " %s=%s", queued->job.type->parameters[i],
                          queued->job.values[i]);
    log_info("console: %s%.*s from %s: %s", http_route_of(queued->request)->path,
             BYTES_ARG(buffer_bytes(&values)), client, queued->ok ? "done" : queued->err.text);
    buffer_free(&values);
}

static void mark_incomplete(struct queued_job *queued)
{
    struct buffer whole = {0};
    json_open_object(&whole);
    json_put_text_field(&whole, "incomplete", bytes_of(queued->job.gap.text));
    json_put_key(&whole, BYTES("answer"));
    json_put_raw(&whole, buffer_bytes(&queued->out));
    json_close_object(&whole);
    buffer_free(&queued->out);
    queued->out = whole;
}

static void finish(void *arg)
{
    struct queued_job *queued = arg;
    if (is_change(queued)) {
        log_change(queued);
        end_audit(queued);
    }
    if (queued->ok && *queued->job.gap.text)
        mark_incomplete(queued);
    bool is_download = queued->ok && queued->job.type->is_download;
    if (is_download)
        http_add_header(queued->request, "Content-Disposition", "attachment");
    if (queued->ok)
        http_reply(queued->request, STATUS_OK,
                   is_download ? "application/octet-stream" : "application/json", &queued->out);
    else
        http_reply_text(queued->request, queued->job.failure, "%s", queued->err.text);
    for (size_t i = 0; i < CONSOLE_JOB_MAX_PARAMETERS; i++)
        free(queued->job.values[i]);
    group_list_free(&queued->job.cluster);
    group_list_free(&queued->job.route);
    buffer_free(&queued->out);
    LIST_REMOVE(queued, link);
    queued->jobs->under_way--;
    free(queued->ticket);
    free(queued->user);
    free(queued);
}

void console_jobs_run(struct console_jobs *jobs, const struct console_job_type *type,
                      struct http_request *request)
{
    if (jobs->under_way == UNDER_WAY_MAX) {
        http_reply_text(request, STATUS_UNAVAILABLE, "%d console requests already wait for nodes",
                        UNDER_WAY_MAX);
        return;
    }
    struct queued_job *queued = NEW(struct queued_job);
    struct console_job *job = &queued->job;
    LIST_INSERT_HEAD(&jobs->queued, queued, link);
    jobs->under_way++;
    queued->jobs = jobs;
    queued->request = request;
    queued->ticket = bytes_duplicate(http_query(request, "ticket"));
    job->type = type;
    if (is_change(queued))
        begin_audit(queued);
    if (!read_parameters(queued)) {
        job->failure = STATUS_BAD_REQUEST;
        finish(queued);
        return;
    }
    job->failure = STATUS_BAD_GATEWAY;
    job->cluster = directory_groups(jobs->view, NULL);
    if (console_job_text(job, "topic"))
        job->route = directory_groups(jobs->view, console_job_text(job, "topic"));
    workers_run(jobs->workers, work, finish, queued);
}

bool console_jobs_cancel(struct console_jobs *jobs, struct bytes ticket)
{
    struct queued_job *queued;
    LIST_FOREACH (queued, &jobs->queued, link)
        if (ticket.size && bytes_equal(bytes_of(queued->ticket), ticket))
            return leave_checking(queued, JOB_CANCELLED);
    return false;
}

struct console_jobs *console_jobs_new(struct loop *loop, const struct nameserver_view *view)
{
    struct console_jobs *jobs = NEW(struct console_jobs);
    jobs->view = view;
    jobs->workers = workers_new(loop, "console", THREADS);
    return jobs;
}

void console_jobs_free(struct console_jobs *jobs)
{
    atomic_store(&jobs->closing, true);
    workers_free(jobs->workers);
    free(jobs);
}
