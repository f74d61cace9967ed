/* The requests that brokers make. */
#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "ha/nameserver_requests.h"
#include "nameserver/routes/routes.h"

#define DECODED_ON_LOOP_BYTES (64u << 10)

/* A registration, or the end of one, that takes its turn on the decoder. */
struct broker_job {
    struct routes *routes;
    struct request *request;
    struct register_request registration;
    bool is_decoded;
    struct error err;
};

static void refuse(struct request *request, int code, struct fields *fields,
                   const struct error *why)
{
    struct frame refusal = {
        .code = code,
        .remark = bytes_of(why->text),
        .field_count = fields->count,
        .fields = fields->items,
    };
    reply_frame(request_defer(request), &refusal, NULL, 0);
}

static void admit(struct routes *routes, struct request *request,
                  struct register_request *registration)
{
    int64_t now_ms = steady_ms();
    struct error why;
    struct bytes testimony = frame_field(&request->frame, FIELD_WITNESS);
    registration->machine = *peer_host(request->to.peer);
    struct fields fields = {0};
    if (!forgotten_admits(&routes->forgotten, registration, testimony, request->to.peer, &why)) {
        fields_add(&fields, FIELD_FORGOTTEN, BYTES("true"));
        refuse(request, RES_ILLEGAL_OPERATION, &fields, &why);
        return;
    }
    enum register_outcome admission =
        witnesses_admit(&routes->witnesses, registration, testimony, &why)
            ? registry_register(&routes->registry, registration, request->to.peer, now_ms, &why)
            : REFUSED_OLD_TERM;
    add_leadership_fields(&fields,
                          registry_leadership(&routes->registry, registration->group, now_ms),
                          registration->address);
    if (admission == ADMITTED)
        witnesses_note(&routes->witnesses, registration, testimony);
    if (testimony.size)
        witnesses_add_fields(&routes->registry, registration->group, &fields);
    if (admission == ADMITTED) {
        struct buffer body = {0};
        if (routes->settings->order_to_brokers)
            kv_put_namespace(routes->kv, ORDER_TOPICS, &body);
        reply_with_body(request, &fields, &body);
        return;
    }
    log_warn("%s", why.text);
    refuse(request, admission == REFUSED_OLD_TERM ? RES_ILLEGAL_OPERATION : RES_SYSTEM_ERROR,
           &fields, &why);
}

static void decode(void *arg)
{
    struct broker_job *job = arg;
    job->is_decoded = register_request_decode(&job->request->frame, &job->registration, &job->err);
}

static void answer_registration(struct broker_job *job)
{
    if (!job->is_decoded)
        reply_error(job->request, RES_SYSTEM_ERROR, "bad registration: %s", job->err.text);
    else if (!peer_is_open(job->request->to.peer)) /* No close would come to drop its route. */
        reply_error(job->request, RES_SYSTEM_ERROR, "the connection has closed");
    else
        admit(job->routes, job->request, &job->registration);
}

static void free_job(void *arg)
{
    struct broker_job *job = arg;
    register_request_free(&job->registration);
    free(job);
}

static void finish_registration(void *arg)
{
    struct broker_job *job = arg;
    answer_registration(job);
    workers_run(job->routes->decoder, free_job, NULL, job);
}

static void take_turn(struct routes *routes, struct request *request, callback work, callback done)
{
    struct broker_job *job = NEW(struct broker_job);
    *job = (struct broker_job){routes, request_keep(request)};
    workers_run(routes->decoder, work, done, job);
}

/* A small one must not overtake a large one that its broker sent before it. */
static void handle_register(void *module, struct request *request)
{
    struct routes *routes = module;
    if (request->frame.body.size > DECODED_ON_LOOP_BYTES || !workers_are_idle(routes->decoder)) {
        take_turn(routes, request, decode, finish_registration);
        return;
    }
    struct broker_job job = {routes, request};
    decode(&job);
    answer_registration(&job);
    register_request_free(&job.registration);
}

static void unregister(struct routes *routes, struct request *request)
{
    struct field_reader reader = {&request->frame};
    struct bytes group = need_text(&reader, "brokerName");
    struct bytes address = need_text(&reader, "brokerAddr");
    if (reply_if_bad_fields(request, &reader))
        return;
    registry_unregister(&routes->registry, group, address, steady_ms());
    reply_ok(request);
}

static void finish_unregistration(void *arg)
{
    struct broker_job *job = arg;
    unregister(job->routes, job->request);
    free(job);
}

static void handle_unregister(void *module, struct request *request)
{
    struct routes *routes = module;
    if (workers_are_idle(routes->decoder))
        unregister(routes, request);
    else
        take_turn(routes, request, do_nothing, finish_unregistration);
}

/* Counts as a sign of life from the broker that the request names. NULL if it is not registered. */
static const struct registered_broker *hear(struct routes *routes, struct field_reader *reader)
{
    struct registered_group *group =
        registry_group(&routes->registry, need_text(reader, "brokerName"));
    struct registered_broker *broker = group_broker(group, need_text(reader, "brokerAddr"));
    if (broker)
        broker->heard_ms = steady_ms();
    return broker;
}

static void handle_heartbeat(void *routes, struct request *request)
{
    struct field_reader reader = {&request->frame};
    const struct registered_broker *broker = hear(routes, &reader);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct fields fields = {0};
    fields_add(&fields, FIELD_REGISTERED, bytes_of(broker ? "true" : "false"));
    reply(request, RES_SUCCESS, &fields, NO_BYTES);
}

static void handle_query_version(void *routes, struct request *request)
{
    struct field_reader reader = {&request->frame};
    const struct registered_broker *broker = hear(routes, &reader);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct error err;
    const struct json *theirs = json_parse(request->frame.body, &err);
    if (!theirs) {
        reply_error(request, RES_SYSTEM_ERROR, "bad data version: %s", err.text);
        return;
    }
    bool known = broker && broker->has_version;
    bool same = known && data_version_equal(broker->version, data_version_from_json(theirs));
    json_free(theirs);

    struct fields fields = {0};
    fields_add(&fields, "changed", bytes_of(same ? "false" : "true"));
    struct buffer body = {0};
    if (known) {
        json_open_object(&body);
        json_put_int_field(&body, "counter", broker->version.counter);
        json_put_int_field(&body, "stateVersion", broker->version.state);
        json_put_int_field(&body, "timestamp", broker->version.timestamp);
        json_close_object(&body);
    }
    reply_with_body(request, &fields, &body);
}

const struct request_type registration_requests[] = {
    {REQ_REGISTER_BROKER, "register", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY, handle_register},
    {REQ_UNREGISTER_BROKER, "unregister", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY, handle_unregister},
    {REQ_BROKER_HEARTBEAT, "broker_heartbeat", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY,
     handle_heartbeat},
    {REQ_QUERY_DATA_VERSION, "query_data_version", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY,
     handle_query_version},
    {0},
};
