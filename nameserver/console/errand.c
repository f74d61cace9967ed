#include "nameserver/console/errand.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"
#include "common/unicode.h"
#include "nameserver/console/directory.h"

#define THREADS 6
#define UNDER_WAY_MAX 64

struct errands {
    const struct routes *routes;
    struct workers *workers;
    size_t under_way;
    atomic_bool closing;
};

struct job {
    struct errand errand;
    struct errands *errands;
    struct http_request *request;
    bool ok;
    struct buffer out;
    struct error err;
};

const char *errand_text(const struct errand *errand, const char *name)
{
    for (size_t i = 0; i < ERRAND_MAX_PARAMETERS && errand->type->parameters[i]; i++)
        if (strcmp(errand->type->parameters[i], name) == 0)
            return errand->values[i];
    return NULL;
}

bool errand_need_text(struct errand *errand, const char *name, const char **text, struct error *err)
{
    *text = errand_text(errand, name);
    if (*text)
        return true;
    errand->failure = STATUS_BAD_REQUEST;
    error_set(err, "the %s is missing", name);
    return false;
}

bool errand_read_number(struct errand *errand, const char *name, int64_t min, int64_t max,
                        int64_t *value, struct error *err)
{
    const char *text = errand_text(errand, name);
    if (!text || (bytes_to_int(bytes_of(text), value) && *value >= min && *value <= max))
        return true;
    errand->failure = STATUS_BAD_REQUEST;
    return error_set(err, "%s must be a whole number from %" PRId64 " to %" PRId64, name, min, max);
}

bool errand_need_topic(struct errand *errand, const char **topic, struct error *err)
{
    if (!errand_need_text(errand, "topic", topic, err))
        return false;
    if (errand->route.count)
        return true;
    errand->failure = STATUS_NOT_FOUND;
    return error_set(err, "no registered node has the topic %s", *topic);
}

static bool is_change(const struct job *job)
{
    return http_route_of(job->request)->flags & ROUTE_POST;
}

static bool read_parameter(struct job *job, const struct json *body, size_t index)
{
    const char *name = job->errand.type->parameters[index];
    const struct json *field = json_field(body, name);
    if (field && (field->type == JSON_ARRAY || field->type == JSON_OBJECT))
        return error_set(&job->err, "the %s is not text", name);
    struct bytes value = NO_BYTES;
    if (!body)
        value = http_query(job->request, name);
    else if (field && field->type != JSON_NULL)
        value = field->text;
    if (value.size == 0)
        return true;
    job->errand.values[index] = bytes_duplicate(value);
    return (utf8_is_valid(value) && !memchr(value.data, 0, value.size)) ||
           error_set(&job->err, "the %s is not text", name);
}

static bool read_parameters(struct job *job)
{
    const struct json *body = NULL;
    if (is_change(job) && !(body = json_parse(http_body(job->request), &job->err)))
        return error_context(&job->err, "the body is not JSON");
    bool ok = true;
    for (size_t i = 0; ok && i < ERRAND_MAX_PARAMETERS && job->errand.type->parameters[i]; i++)
        ok = read_parameter(job, body, i);
    if (body)
        json_free(body);
    return ok;
}

static void work(void *arg)
{
    struct job *job = arg;
    if (atomic_load(&job->errands->closing)) {
        error_set(&job->err, "the nameserver is stopping");
        return;
    }
    job->errand.remote = remote_new(NULL);
    job->ok = job->errand.type->run(&job->errand, &job->out, &job->err);
    remote_free(job->errand.remote);
}

static void log_change(const struct job *job)
{
    char client[ADDRESS_MAX_BYTES];
    host_format(http_client(job->request), client);
    struct buffer values = {0};
    for (size_t i = 0; i < ERRAND_MAX_PARAMETERS; i++)
        if (job->errand.values[i])
            buffer_printf(&values, " %s=%s", job->errand.type->parameters[i],
                          job->errand.values[i]);
    log_info("console: %s%.*s from %s: %s", http_route_of(job->request)->path,
             BYTES_ARG(buffer_bytes(&values)), client, job->ok ? "done" : job->err.text);
    buffer_free(&values);
}

static void finish(void *arg)
{
    struct job *job = arg;
    if (is_change(job))
        log_change(job);
    if (job->ok)
        http_reply(job->request, STATUS_OK, "application/json", &job->out);
    else
        http_reply_text(job->request, job->errand.failure, "%s", job->err.text);
    for (size_t i = 0; i < ERRAND_MAX_PARAMETERS; i++)
        free(job->errand.values[i]);
    group_list_free(&job->errand.cluster);
    group_list_free(&job->errand.route);
    buffer_free(&job->out);
    job->errands->under_way--;
    free(job);
}

void errands_run(struct errands *errands, const struct errand_type *type,
                 struct http_request *request)
{
    if (errands->under_way == UNDER_WAY_MAX) {
        http_reply_text(request, STATUS_UNAVAILABLE, "%d console requests already wait for nodes",
                        UNDER_WAY_MAX);
        return;
    }
    struct job *job = NEW(struct job);
    struct errand *errand = &job->errand;
    errands->under_way++;
    job->errands = errands;
    job->request = request;
    errand->type = type;
    if (!read_parameters(job)) {
        errand->failure = STATUS_BAD_REQUEST;
        finish(job);
        return;
    }
    errand->failure = STATUS_BAD_GATEWAY;
    errand->cluster = directory_groups(errands->routes, NULL);
    if (errand_text(errand, "topic"))
        errand->route = directory_groups(errands->routes, errand_text(errand, "topic"));
    workers_run(errands->workers, work, finish, job);
}

struct errands *errands_new(struct loop *loop, const struct routes *routes)
{
    struct errands *errands = NEW(struct errands);
    errands->routes = routes;
    errands->workers = workers_new(loop, "console", THREADS);
    return errands;
}

void errands_free(struct errands *errands)
{
    atomic_store(&errands->closing, true);
    workers_free(errands->workers);
    free(errands);
}
