#include "nameserver/forget.h"

#include "common/audit.h"
#include "common/log.h"
#include "ha/nameserver_requests.h"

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

static void forget(struct request *request, bool had_record)
{
    struct routes *routes = ((const struct forgetting *)request->module)->routes;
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
    } else {
        log_info("%s is forgotten", group->name);
        known_forget_group(known, group);
    }
    known_file_when_saved(routes->known_file, on_saved, request);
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

const struct request_type forget_requests[] = {
    {REQ_FORGET_BROKER, "forget_broker", NEEDS_ADMIN, 0, handle_forget},
    {0},
};
