/* The requests of ha/control/report.h. */
#include <inttypes.h>
#include <stdio.h>

#include "common/audit.h"
#include "common/clock.h"
#include "common/memory.h"
#include "ha/codec.h"
#include "ha/driver.h"
#include "store/archive/scrub.h"

static struct hello describe_node(const struct replica *replica)
{
    const struct decider_settings *settings = &replica->decider_settings;
    const struct decider_status *status = replica->status;
    struct log_view log = driver_log_view(replica);
    struct error no_room;
    struct hello hello = {
        .segment_bytes = settings->segment_bytes,
        .formats = {log.format, settings->newest_format},
        .controller_mode = settings->controller_mode,
        .sync_flush = settings->sync_flush,
        .copies = status->copies,
        .member = driver_member(replica),
        .group_id = status->saved.group_id,
        .promised = status->saved.promised,
        .history = history_of_log(&log),
        .confirmed = status->confirmed,
        .condition.full = !store_is_writable(replica->store, &no_room),
    };
    memcpy(hello.cluster_name, settings->cluster_name, HA_NAME_BYTES);
    memcpy(hello.broker_name, settings->broker_name, HA_NAME_BYTES);
    return hello;
}

static void describe_apache_group(const struct apache_group *group, struct replica_report *report)
{
    memcpy(report->apache_master, group->master, HA_ADDRESS_BYTES);
    report->apache_copies = group->copies;
    report->replica_list_count = group->others.count;
    for (size_t i = 0; i < group->others.count; i++) {
        report->replica_list[i] = (struct member){0};
        memcpy(report->replica_list[i].address, group->others.items[i], HA_ADDRESS_BYTES);
    }
}

uint64_t replica_node_id(const struct replica *replica)
{
    return replica->status->saved.node_id;
}

void replica_testify(const struct replica *replica, struct witness *out)
{
    struct log_view log = driver_log_view(replica);
    decider_testify(replica->decider, &log, out);
    out->fresh_end = replica_fresh_end(replica);
    out->deletion = replica_last_deletion(replica);
}

void replica_set_checks(struct replica *replica, node_check sends, node_check archive, void *arg)
{
    replica->check_sends = sends;
    replica->check_archive = archive;
    replica->check_arg = arg;
}

static void describe_refusal(const struct replica *replica, struct replica_report *report)
{
    struct error why;
    if (!replica_has_room(replica, &why) ||
        (replica->check_sends && !replica->check_sends(replica->check_arg, &why)))
        snprintf(report->refusal, sizeof report->refusal, "%.*s", (int)sizeof report->refusal - 1,
                 why.text);
}

struct replica_report *replica_report_now(const struct replica *replica)
{
    const struct decider_status *status = replica->status;
    struct replica_report *report = NEW(struct replica_report);
    report->hello = describe_node(replica);
    report->role = status->role;
    report->may_append = status->may_append;
    report->following = status->following;
    report->claims = status->claims;
    report->led = status->saved.led;
    report->configured_master = status->saved.configured_master;
    report->reaches_record = replica->reaches_record;
    report->broker_id = replica_broker_id(replica);
    report->applied = store_ends(replica->store).applied;
    report->confirm = status->confirm;
    report->objects_lacking = archive_objects_lacking(replica->store);
    report->record = status->record;
    snprintf(report->master_address, sizeof report->master_address, "%s", status->master_address);
    snprintf(report->why, sizeof report->why, "%s", status->why);
    describe_refusal(replica, report);
    struct error why;
    if (replica->check_archive && !replica->check_archive(replica->check_arg, &why))
        snprintf(report->archive_trouble, sizeof report->archive_trouble, "its archive: %s",
                 why.text);
    snprintf(report->read_trouble, sizeof report->read_trouble, "%s",
             read_lease_trouble(replica) ?: "");
    report->follower_count = decider_followers(replica->decider, report->followers);
    report->replica_list_count = replica->replica_list.count;
    memcpy(report->replica_list, replica->replica_list.members, sizeof report->replica_list);
    if (status->under_apache)
        describe_apache_group(&replica->apache.group, report);
    return report;
}

static void reply_with_report(const struct replica *replica, struct request *request)
{
    struct replica_report *report = replica_report_now(replica);
    struct buffer body = {0};
    report_encode(report, &body);
    reply(request, RES_SUCCESS, NULL, buffer_bytes(&body));
    buffer_free(&body);
    free(report);
}

static bool reply_if_not_running(const struct replica *replica, struct request *request)
{
    if (!replica->running)
        reply_error(request, RES_SERVICE_NOT_AVAILABLE, "the node is starting or stopping");
    return !replica->running;
}

static bool reply_if_too_new(struct request *request)
{
    int64_t oldest = frame_int(&request->frame, FIELD_OLDEST_VERSION, 1);
    if (oldest > HA_FORMAT_VERSION)
        reply_error(request, RES_VERSION_NOT_SUPPORTED,
                    "the request needs version %" PRId64 " of the control protocol, and this node "
                    "speaks up to version %d",
                    oldest, HA_FORMAT_VERSION);
    return oldest > HA_FORMAT_VERSION;
}

static void handle_report(void *module, struct request *request)
{
    if (!reply_if_too_new(request) && !reply_if_not_running(module, request))
        reply_with_report(module, request);
}

void requests_finish_command(struct replica *replica, bool ok, const char *text)
{
    struct request *request = replica->command;
    replica->command = NULL;
    /* The operator who promotes a node declares its log to be the group's. */
    if (ok && replica->status->role == HA_MASTER)
        read_lease_renew(replica, uptime_ms());
    if (request && ok)
        reply_with_report(replica, request);
    else if (request)
        reply_error(request, RES_SYSTEM_ERROR, "%s", text);
}

static bool reply_if_unfit(const struct replica *replica, struct request *request,
                           struct bytes broker_name)
{
    const char *own_name = replica->identity.broker_name;
    if (!bytes_equal(broker_name, bytes_of(own_name)))
        reply_error(request, RES_INVALID_PARAMETER, "this node belongs to %s, not to %.*s",
                    own_name, BYTES_ARG(broker_name));
    else if (replica->command)
        reply_error(request, RES_SYSTEM_BUSY, "another change of master is under way");
    else
        return reply_if_not_running(replica, request);
    return true;
}

static struct bytes present_master(const struct replica *replica)
{
    return bytes_of(replica_role(replica) == ROLE_MASTER ? replica->identity.address
                                                         : replica_master_address(replica));
}

static void run_command(struct replica *replica, struct request *request, enum ha_event_kind kind)
{
    struct field_reader reader = {.frame = &request->frame};
    struct bytes broker_name = need_text(&reader, "brokerName");
    struct bytes address = frame_field(&request->frame, "address");
    struct ha_event event = {.kind = kind,
                             .lossy = frame_bool(&request->frame, FIELD_LOSSY, false)};
    event.offset = (uint64_t)MAX_OF(frame_int(&request->frame, FIELD_SOURCE_END, 0), 0);
    if (kind == EV_HAND_OVER)
        address = need_text(&reader, "address");
    else
        event.term = need_int(&reader, "term", 1, INT64_MAX / 2);
    if (reply_if_too_new(request) || reply_if_bad_fields(request, &reader) ||
        reply_if_unfit(replica, request, broker_name))
        return;

    char address_text[HA_ADDRESS_BYTES];
    snprintf(address_text, sizeof address_text, "%.*s", BYTES_ARG(address));
    event.address = address.data ? address_text : NULL;
    if (kind != EV_FENCE)
        audit_change(request->to.audit, "master of", broker_name, present_master(replica),
                     kind == EV_HAND_OVER ? address : bytes_of(replica->identity.address));
    replica->command = request_keep(request);
    driver_feed(replica, event);
}

static void handle_fence(void *module, struct request *request)
{
    run_command(module, request, EV_FENCE);
}

static void handle_promote(void *module, struct request *request)
{
    run_command(module, request, EV_PROMOTE);
}

static void handle_hand_over(void *module, struct request *request)
{
    run_command(module, request, EV_HAND_OVER);
}

static void handle_recover(void *module, struct request *request)
{
    run_command(module, request, EV_RECOVER);
}

/* The new replica list is a record, so a slave that has it also has all that the retired node had.
 */
static void handle_retire(void *module, struct request *request)
{
    struct replica *replica = module;
    struct field_reader reader = {.frame = &request->frame};
    struct bytes broker_name = need_text(&reader, "brokerName");
    struct bytes address = need_text(&reader, "address");
    if (reply_if_too_new(request) || reply_if_bad_fields(request, &reader) ||
        reply_if_unfit(replica, request, broker_name))
        return;
    for (size_t i = 0; i < replica->replica_list.count; i++)
        if (bytes_equal(bytes_of(replica->replica_list.members[i].address), address)) {
            audit_change(request->to.audit, "replica", address, BYTES("listed"), NO_BYTES);
            replica_list_retire(&replica->replica_list, i);
        }
    reply_with_report(replica, request);
}

const struct request_type replica_requests[] = {
    {REQ_REPLICA_REPORT, "replica_report", NEEDS_ADMIN_READ, 0, handle_report},
    {REQ_REPLICA_FENCE, "replica_fence", NEEDS_ADMIN, REQUEST_MEMBERS_ONLY, handle_fence},
    {REQ_REPLICA_PROMOTE, "replica_promote", NEEDS_ADMIN, REQUEST_MEMBERS_ONLY, handle_promote},
    {REQ_REPLICA_HAND_OVER, "replica_hand_over", NEEDS_ADMIN, REQUEST_MEMBERS_ONLY,
     handle_hand_over},
    {REQ_REPLICA_RECOVER, "replica_recover", NEEDS_ADMIN, REQUEST_MEMBERS_ONLY, handle_recover},
    {REQ_REPLICA_RETIRE, "replica_retire", NEEDS_ADMIN, 0, handle_retire},
    {0},
};
