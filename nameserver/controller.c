#include "nameserver/controller.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/json.h"
#include "common/memory.h"
#include "ha/control/report.h"

#define HAND_OVER_TIMEOUT_MS 30000

/* Every nameserver with a record store answers for it, so each names itself as the leader. */
static void handle_metadata(void *module, struct request *request)
{
    const struct controller *controller = module;
    if (!records_have_store(controller->records)) {
        reply_error(request, RES_NO_PERMISSION, RECORDS_NOT_KEPT);
        return;
    }
    char address[ADDRESS_MAX_BYTES];
    host_format(peer_local_host(request->to.peer), address);
    struct fields fields = {0};
    fields_add(&fields, "controllerLeaderAddress", bytes_of(address));
    fields_add(&fields, "isLeader", BYTES("true"));
    reply(request, RES_SUCCESS, &fields, NO_BYTES);
}

/* The records of the groups that a request names, read one after the other. */
struct sets {
    const struct controller *controller;
    struct request *request;
    const struct json *names;
    const struct json *name;
    struct buffer body;
};

/* A node that is not registered has no broker id. */
static void put_replica(struct sets *sets, const char *address)
{
    struct bytes name = json_text(sets->name);
    const struct registered_broker *broker =
        group_broker(registry_group(sets->controller->registry, name), bytes_of(address));
    json_open_object(&sets->body);
    json_put_text_field(&sets->body, "brokerName", name);
    json_put_text_field(&sets->body, "brokerAddress", bytes_of(address));
    json_put_bool_field(&sets->body, "alive", broker != NULL);
    if (broker)
        json_put_int_field(&sets->body, "brokerId", broker->id);
    json_close_object(&sets->body);
}

static bool is_in_set(const struct group_record *record, const char *address)
{
    for (size_t i = 0; i < record->member_count; i++)
        if (strcmp(record->members[i].address, address) == 0)
            return true;
    return false;
}

static void put_set(struct sets *sets, const struct group_record *record)
{
    struct buffer *out = &sets->body;
    const struct member *master = group_record_member(record, record->master_id);
    json_put_key(out, json_text(sets->name));
    json_open_object(out);
    if (master) {
        json_put_int_field(out, "masterBrokerId", MASTER_ID);
        json_put_text_field(out, "masterAddress", bytes_of(master->address));
    }
    json_put_int_field(out, "masterEpoch", (int64_t)record->epoch);
    json_put_int_field(out, "syncStateSetEpoch", (int64_t)record->version);
    json_open_array_field(out, "inSyncReplicas");
    for (size_t i = 0; i < record->member_count; i++)
        put_replica(sets, record->members[i].address);
    json_close_array(out);
    json_open_array_field(out, "notInSyncReplicas");
    const struct known_group *known =
        known_group(&sets->controller->registry->known, json_text(sets->name));
    for (size_t i = 0; known && i < known->node_count; i++)
        if (!is_in_set(record, known->nodes[i].address))
            put_replica(sets, known->nodes[i].address);
    json_close_array(out);
    json_close_object(out);
}

static void take_set(void *arg, const struct group_record *record, const struct error *err)
{
    struct sets *sets = arg;
    if (record)
        put_set(sets, record);
    sets->name = sets->name->next;
    if (!err && sets->name) {
        records_read(sets->controller->records, json_text(sets->name), take_set, sets);
        return;
    }
    json_close_object(&sets->body);
    json_close_object(&sets->body);
    if (err)
        reply_error(sets->request, RES_SYSTEM_ERROR, "%s", err->text);
    else
        reply(sets->request, RES_SUCCESS, NULL, buffer_bytes(&sets->body));
    buffer_free(&sets->body);
    json_free(sets->names);
    free(sets);
}

static bool check_names(const struct json *names, struct error *err)
{
    size_t count = 0;
    JSON_FOREACH (name, names) {
        if (!route_text_check("brokerName", json_text(name), err))
            return false;
        count++;
    }
    return (names->type == JSON_ARRAY && count > 0 && count <= MAX_GROUPS) ||
           error_set(err, "the body must be an array of 1 to %d broker names", MAX_GROUPS);
}

static void handle_sets(void *module, struct request *request)
{
    const struct controller *controller = module;
    struct error err;
    const struct json *names = json_parse(request->frame.body, &err);
    if (!names || !check_names(names, &err)) {
        reply_error(request, RES_INVALID_PARAMETER, "%s", err.text);
        if (names)
            json_free(names);
        return;
    }
    struct sets *sets = NEW(struct sets);
    *sets = (struct sets){controller, request_keep(request), names, names->first};
    json_open_object(&sets->body);
    json_open_object_field(&sets->body, "replicasInfoTable");
    records_read(controller->records, json_text(sets->name), take_set, sets);
}

struct handover {
    struct controller *controller;
    struct request *request;
    struct bytes group;
    char successor[ADDRESS_MAX_BYTES];
    struct client *master; /* While it is being asked. */
    bool is_stopped;
};

static void end_handover(struct handover *handover)
{
    handover->controller->handover = NULL;
    free(handover);
}

/* The body lists no members: their broker ids are changing at this moment. */
static void reply_elected(struct handover *handover, const struct group_record *record)
{
    struct fields fields = {0};
    fields_add_int(&fields, "masterBrokerId", MASTER_ID);
    fields_add(&fields, "masterAddress", bytes_of(handover->successor));
    fields_add_int(&fields, "masterEpoch", (int64_t)record->epoch);
    fields_add_int(&fields, "syncStateSetEpoch", (int64_t)record->version);
    reply(handover->request, RES_SUCCESS, &fields, BYTES("{\"brokerAddrs\":{}}"));
}

static void take_report(void *arg, const struct frame *response, const struct error *failure)
{
    struct handover *handover = arg;
    struct client *master = handover->master;
    struct error err = failure ? *failure : (struct error){0};
    struct replica_report *report =
        response ? report_of_response(client_address(master), response, &err) : NULL;
    if (report) {
        reply_elected(handover, &report->record);
        report_free(report);
    } else {
        reply_error(handover->request, RES_SYSTEM_ERROR, "%s", err.text);
    }
    if (!handover->is_stopped)
        client_free(master);
    end_handover(handover);
}

static void ask_master(void *arg, const struct group_record *record, const struct error *err)
{
    struct handover *handover = arg;
    const struct member *master = record ? group_record_member(record, record->master_id) : NULL;
    if (err || handover->is_stopped) {
        reply_error(handover->request, RES_SYSTEM_ERROR, "%s",
                    err ? err->text : "the nameserver is stopping");
    } else if (!master) {
        reply_error(handover->request, RES_SYSTEM_ERROR,
                    "%.*s has no group record here; on fixed roles, use gantry promote",
                    BYTES_ARG(handover->group));
    } else if (strcmp(master->address, handover->successor) == 0) {
        reply_elected(handover, record);
    } else {
        struct fields fields = {0};
        fields_add(&fields, "brokerName", handover->group);
        fields_add(&fields, "address", bytes_of(handover->successor));
        handover->master = client_new(handover->controller->loop, master->address);
        client_call(handover->master, REQ_REPLICA_HAND_OVER, &fields, NO_BYTES,
                    HAND_OVER_TIMEOUT_MS, take_report, handover);
        return;
    }
    end_handover(handover);
}

static const struct registered_broker *find_broker(const struct registered_group *group,
                                                   struct bytes cluster, int64_t id)
{
    if (!group || !bytes_equal(cluster, bytes_of(group->cluster)))
        return NULL;
    const struct registered_broker *broker;
    LIST_FOREACH (broker, &group->brokers, link)
        if (broker->id == id)
            return broker;
    return NULL;
}

static void handle_election(void *module, struct request *request)
{
    struct controller *controller = module;
    request = request_keep(request);
    struct field_reader reader = {&request->frame};
    struct bytes cluster = need_text(&reader, "clusterName");
    struct bytes group = need_text(&reader, "brokerName");
    int64_t id = need_int(&reader, "brokerId", 0, INT64_MAX);
    if (reply_if_bad_fields(request, &reader))
        return;
    const struct registered_broker *successor =
        find_broker(registry_group(controller->registry, group), cluster, id);
    if (!successor) {
        reply_error(request, RES_BROKER_NOT_EXIST,
                    "no node %" PRId64 " of %.*s is registered in cluster %.*s", id,
                    BYTES_ARG(group), BYTES_ARG(cluster));
        return;
    }
    if (controller->handover) {
        reply_error(request, RES_SYSTEM_BUSY, "a handover in %.*s is still under way",
                    BYTES_ARG(controller->handover->group));
        return;
    }
    struct handover *handover = controller->handover = NEW(struct handover);
    *handover = (struct handover){controller, request, group};
    snprintf(handover->successor, sizeof handover->successor, "%s", successor->address);
    records_read(controller->records, group, ask_master, handover);
}

const struct request_type controller_requests[] = {
    {REQ_CONTROLLER_GET_METADATA_INFO, "controller_metadata", NEEDS_ADMIN_READ, 0, handle_metadata},
    {REQ_CONTROLLER_GET_SYNC_STATE_DATA, "in_sync_sets", NEEDS_ADMIN_READ, 0, handle_sets},
    /* The master takes the nameserver for a member, so the caller must be one too. */
    {REQ_CONTROLLER_ELECT_MASTER, "elect_master", NEEDS_ADMIN, REQUEST_MEMBERS_ONLY,
     handle_election},
    {0},
};

void controller_stop(struct controller *controller)
{
    struct handover *handover = controller->handover;
    if (!handover)
        return;
    handover->is_stopped = true;
    if (handover->master)
        client_free(handover->master);
}
