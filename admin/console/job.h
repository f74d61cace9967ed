/* admin/console/job.h: a console request that needs answers from nodes. Inquiries
 * wait, so each job runs on a worker with connections of its own.
 *
 * Threads: a job's run is on a worker, and sees only its struct console_job. The rest is the
 * loop's.
 */
#pragma once

#include "admin/client/remote.h"
#include "common/net/http.h"
#include "ha/nameserver_view.h"

#define CONSOLE_JOB_MAX_PARAMETERS 7

struct console_job;
struct console_jobs;

struct console_job_type {
    /* From the query, or from the JSON object of texts that is a change's body. The route of the
     * one called "topic" is looked up. */
    const char *parameters[CONSOLE_JOB_MAX_PARAMETERS];
    /* Writes the answer's JSON, or says why not. */
    bool (*run)(struct console_job *job, struct buffer *out, struct error *err);
    bool is_download; /* What run writes is a file to save, and no JSON. */
};

struct console_job {
    struct remote *remote;
    struct group_list cluster;
    struct group_list route;  /* Empty without a topic, or for an unknown one. */
    enum http_status failure; /* For when run fails. STATUS_BAD_GATEWAY unless it sets another. */
    /* If it has a text, the page gets {"incomplete": that, "answer": what run wrote}. */
    struct error gap;

    const struct console_job_type *type;
    char *values[CONSOLE_JOB_MAX_PARAMETERS];
};

/* NULL if absent or empty. */
const char *console_job_text(const struct console_job *job, const char *name);
bool console_job_need_text(struct console_job *job, const char *name, const char **text,
                           struct error *err);
/* Leaves *value as it is if absent. */
bool console_job_read_number(struct console_job *job, const char *name, int64_t min, int64_t max,
                             int64_t *value, struct error *err);
/* The parameter "topic", which must have a route. */
bool console_job_need_topic(struct console_job *job, const char **topic, struct error *err);
/* A change calls this after its checks and before its first effect. It fails if the page has
 * cancelled, and after it the page cannot. */
bool console_job_commit(struct console_job *job, struct error *err);

struct console_jobs *console_jobs_new(struct loop *loop, const struct nameserver_view *view);
/* Waits for those that have begun, and refuses the others. */
void console_jobs_free(struct console_jobs *jobs);
/* Takes the request. A change is logged with its outcome. */
void console_jobs_run(struct console_jobs *jobs, const struct console_job_type *type,
                      struct http_request *request);
/* Cancels the change whose query has this "ticket". False if it is too late for that. */
bool console_jobs_cancel(struct console_jobs *jobs, struct bytes ticket);
