#include "nameserver/forget.h"

#include "common/audit.h"
#include "common/log.h"
#include "ha/nameserver_requests.h"

#define CANNOT_SAVE                                                                                \
    "it cannot save the cluster's definitions; the folder of kvConfigPath must be writable and "   \
    "have room"

static void reply_with_outcome(struct request *request, bool found)
{
    struct fields fields = {0};
    fields_add(&fields, FIELD_FOUND, bytes_of(found ? "true" : "false"));
    reply(request, RES_SUCCESS, &fields, NO_BYTES);
}

static void on_saved(void *request, const struct error *err)
{
    if (err)
        reply_error(request, RES_SYSTEM_ERROR, "it has forgotten, but a restart may undo that: %s",
                    err->text);
    else
        reply_with_outcome(request, true);
}

/* Answers, and returns true, if what is to be forgotten is registered. */
static bool refuse_if_registered(struct request *request, const struct registry *registry)
{
    struct bytes address = frame_field(&request->frame, "brokerAddr");
    const struct registered_group *group =
        registry_group(registry, frame_field(&request->frame, "brokerName"));
    const struct registered_broker *broker = group_broker(group, address);
    if (group && !address.size)
        broker = LIST_FIRST(&group->brokers);
    if (broker)
        reply_error(request, RES_ILLEGAL_OPERATION,
                    "%s is registered; stop it, or if its machine is gone, wait two minutes",
                    broker->address);
    return broker != NULL;
}

static struct routes *routes_of(const struct request *request)
{
    return ((const struct forgetting *)request->module)->routes;
}

static void forget_group(struct request *request, bool cannot_save)
{
    struct routes *routes = routes_of(request);
    struct known *known = &routes->registry.known;
    struct known_group *group = known_group(known, frame_field(&request->frame, "brokerName"));
    if (cannot_save) {
        reply_error(request, RES_SYSTEM_ERROR, CANNOT_SAVE);
        return;
    }
    /* A new group may have taken the name meanwhile. */
    if (refuse_if_registered(request, &routes->registry))
        return;
    if (group) {
        log_info("%s is forgotten", group->name);
        known_forget_group(known, group);
    }
    known_file_when_saved(routes->known_file, on_saved, request);
}

static void forget(struct request *request, bool had_record)
{
    struct routes *routes = routes_of(request);
    struct known *known = &routes->registry.known;
    struct bytes name = frame_field(&request->frame, "brokerName");
    struct bytes address = frame_field(&request->frame, "brokerAddr");
    struct known_group *group = known_group(known, name);
    const struct known_node *node = known_node(group, address);
    bool remembered = address.size ? node != NULL : group != NULL;
    bool is_dry_run = frame_bool(&request->frame, FIELD_DRY_RUN, false);
    if (is_dry_run)
        audit_cancel(request->to.audit);
    else if (remembered || had_record)
        audit_change(request->to.audit, address.size ? "node" : "replica group",
                     address.size ? address : name, BYTES("known"), NO_BYTES);
    if (!remembered || is_dry_run) {
        reply_with_outcome(request, remembered || had_record);
        return;
    }
    if (node) {
        log_info("%s: %s is forgotten", group->name, node->address);
        known_forget_node(known, group, node);
        known_file_when_saved(routes->known_file, on_saved, request);
        return;
    }
    /* The group counts as missing, which stops deletions, until it is kept out. */
    struct exchange *exchange = forgotten_add(&routes->forgotten, group);
    if (exchange)
        exchange_when_spread(exchange, request, forget_group);
    else
        forget_group(request, false);
}

static void on_record_erased(void *arg, bool found, const struct error *err)
{
    struct request *request = arg;
    const struct forgetting *forgetting = request->module;
    if (err)
        reply_error(request, RES_SYSTEM_ERROR, "cannot reach the group's record: %s", err->text);
    else if (!refuse_if_registered(request, &forgetting->routes->registry))
        forget(request, found);
}

static void handle_forget(void *module, struct request *request)
{
    const struct forgetting *forgetting = module;
    request = request_keep(request);
    const struct frame *frame = &request->frame;
    struct bytes name = frame_field(frame, "brokerName");
    const char *failure = known_file_failure(forgetting->routes->known_file);
    struct error err;
    if (!route_text_check("brokerName", name, &err))
        reply_error(request, RES_INVALID_PARAMETER, "%s", err.text);
    else if (failure)
        reply_error(request, RES_SYSTEM_ERROR, "%s", failure);
    else if (refuse_if_registered(request, &forgetting->routes->registry))
        return;
    else if (frame_field(frame, "brokerAddr").size)
        forget(request, false);
    else /* The record goes first, so that a failed run can be repeated. */
        records_erase(forgetting->records, name, frame_bool(frame, FIELD_DRY_RUN, false),
                      on_record_erased, request);
}

static void on_taken_back(struct request *request, bool cannot_save)
{
    if (cannot_save)
        reply_error(request, RES_SYSTEM_ERROR, CANNOT_SAVE);
    else
        reply_with_outcome(request, true);
}

static void handle_admit(void *module, struct request *request)
{
    const struct forgetting *forgetting = module;
    struct bytes name = frame_field(&request->frame, "brokerName");
    if (frame_bool(&request->frame, FIELD_DRY_RUN, false)) {
        struct buffer body = {0};
        audit_cancel(request->to.audit);
        forgotten_put_topics(&forgetting->routes->forgotten, name, &body);
        reply_with_body(request, NULL, &body);
        return;
    }
    struct exchange *exchange = forgotten_take_back(&forgetting->routes->forgotten, name);
    if (!exchange) {
        reply_with_outcome(request, false);
        return;
    }
    log_info("%.*s is taken back", BYTES_ARG(name));
    audit_change(request->to.audit, "replica group", name, BYTES("forgotten"), BYTES("known"));
    exchange_when_spread(exchange, request_keep(request), on_taken_back);
}

const struct request_type forget_requests[] = {
    {REQ_FORGET_BROKER, "forget_broker", NEEDS_ADMIN, 0, handle_forget},
    {REQ_ADMIT_BROKER, "admit_broker", NEEDS_ADMIN, 0, handle_admit},
    {0},
};
