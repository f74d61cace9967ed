#include "ha/control/report.h"

#include <inttypes.h>

#include "common/memory.h"
#include "common/remoting/codes.h"
#include "ha/codec.h"

static const char *const role_names[] = {
    [HA_STARTING] = "starting",         [HA_FOLLOWER] = "follower", [HA_CANDIDATE] = "candidate",
    [HA_ESTABLISHING] = "establishing", [HA_MASTER] = "master",     [HA_FAILED] = "failed",
    [HA_STOPPED] = "stopped",
};

static void pack_follower(struct buffer *out, const struct follower_status *follower)
{
    pack_map(out, 5);
    pack_text(out, BYTES("member"));
    pack_member(out, &follower->member);
    pack_int_field(out, "broker_id", follower->broker_id);
    pack_unsigned_field(out, "acked", follower->acked);
    pack_bool_field(out, "streaming", follower->streaming);
    pack_bool_field(out, "in_sync", follower->in_sync);
}

static struct follower_status packed_follower(const msgpack_object *map)
{
    return (struct follower_status){
        .member = packed_member(packed_field(map, "member")),
        .broker_id = packed_int_field(map, "broker_id", -1),
        .acked = packed_unsigned_field(map, "acked"),
        .streaming = packed_bool_field(map, "streaming", false),
        .in_sync = packed_bool_field(map, "in_sync", false),
    };
}

static void pack_record_field(struct buffer *out, const struct group_record *record)
{
    struct buffer encoded = {0};
    if (record->version != 0)
        group_record_encode(record, &encoded);
    pack_binary_field(out, "record", buffer_bytes(&encoded));
    buffer_free(&encoded);
}

void report_encode(const struct replica_report *report, struct buffer *out)
{
    pack_map(out, 23);
    pack_format_version(out);
    pack_hello_field(out, "hello", &report->hello);
    pack_text_field(out, "role", bytes_of(role_names[report->role]));
    pack_bool_field(out, "may_append", report->may_append);
    pack_bool_field(out, "following", report->following);
    pack_bool_field(out, "claims", report->claims);
    pack_bool_field(out, "led", report->led);
    pack_bool_field(out, "configured_master", report->configured_master);
    pack_bool_field(out, "reaches_record", report->reaches_record);
    pack_int_field(out, "broker_id", report->broker_id);
    pack_unsigned_field(out, "applied", report->applied);
    pack_unsigned_field(out, "confirm", report->confirm);
    pack_unsigned_field(out, "objects_lacking", report->objects_lacking);
    pack_text_field(out, "master_address", bytes_of(report->master_address));
    pack_text_field(out, "why", bytes_of(report->why));
    pack_text_field(out, "refusal", bytes_of(report->refusal));
    pack_text_field(out, "read_trouble", bytes_of(report->read_trouble));
    pack_text_field(out, "archive_trouble", bytes_of(report->archive_trouble));
    pack_text_field(out, "apache_master", bytes_of(report->apache_master));
    pack_unsigned_field(out, "apache_copies", report->apache_copies);
    pack_record_field(out, &report->record);
    pack_array_field(out, "followers", report->follower_count);
    for (size_t i = 0; i < report->follower_count; i++)
        pack_follower(out, &report->followers[i]);
    pack_array_field(out, "roster", report->replica_list_count);
    for (size_t i = 0; i < report->replica_list_count; i++)
        pack_member(out, &report->replica_list[i]);
}

static enum ha_role role_named(struct bytes name)
{
    for (size_t i = 0; i < COUNT_OF(role_names); i++)
        if (bytes_equal(name, bytes_of(role_names[i])))
            return (enum ha_role)i;
    return HA_STARTING;
}

static bool read_report(const msgpack_object *map, struct replica_report *report, struct error *err)
{
    report->role = role_named(packed_bytes_field(map, "role"));
    report->may_append = packed_bool_field(map, "may_append", false);
    report->following = packed_bool_field(map, "following", false);
    report->claims = packed_bool_field(map, "claims", false);
    report->led = packed_bool_field(map, "led", false);
    report->configured_master = packed_bool_field(map, "configured_master", false);
    report->reaches_record = packed_bool_field(map, "reaches_record", false);
    report->broker_id = packed_int_field(map, "broker_id", -1);
    report->applied = packed_unsigned_field(map, "applied");
    report->confirm = packed_unsigned_field(map, "confirm");
    report->objects_lacking = packed_unsigned_field(map, "objects_lacking");
    packed_copy_text(map, "master_address", report->master_address, HA_ADDRESS_BYTES);
    packed_copy_text(map, "why", report->why, sizeof report->why);
    packed_copy_text(map, "refusal", report->refusal, sizeof report->refusal);
    packed_copy_text(map, "read_trouble", report->read_trouble, sizeof report->read_trouble);
    packed_copy_text(map, "archive_trouble", report->archive_trouble,
                     sizeof report->archive_trouble);
    packed_copy_text(map, "apache_master", report->apache_master, HA_ADDRESS_BYTES);
    report->apache_copies = (uint32_t)packed_unsigned_field(map, "apache_copies");

    const msgpack_object *followers = packed_field(map, "followers");
    report->follower_count = MIN_OF(packed_count(followers), HA_MAX_FOLLOWERS);
    for (size_t i = 0; i < report->follower_count; i++)
        report->followers[i] = packed_follower(packed_item(followers, i));
    const msgpack_object *replica_list = packed_field(map, "roster");
    report->replica_list_count = MIN_OF(packed_count(replica_list), REPLICA_LIST_MAX);
    for (size_t i = 0; i < report->replica_list_count; i++)
        report->replica_list[i] = packed_member(packed_item(replica_list, i));

    struct bytes record = packed_bytes_field(map, "record");
    return (record.size == 0 || group_record_decode(record, &report->record, err)) &&
           packed_hello(packed_field(map, "hello"), &report->hello, err);
}

static bool decode(struct bytes body, struct replica_report *report, struct error *err)
{
    msgpack_unpacked map;
    if (!unpack_versioned(body, &map, err))
        return false;
    bool ok = read_report(&map.data, report, err);
    msgpack_unpacked_destroy(&map);
    return ok;
}

struct replica_report *report_of_response(const char *address, const struct frame *response,
                                          struct error *err)
{
    if (response->code == RES_REQUEST_CODE_NOT_SUPPORTED) {
        error_set(err, "%s is not a GantryMQ node", address);
        err->system_code = CAUSE_FOREIGN_BROKER;
        return NULL;
    }
    if (response->code != RES_SUCCESS) {
        error_set(err, "%s refused: %.*s", address, BYTES_ARG(response->remark));
        return NULL;
    }
    struct replica_report *report = NEW(struct replica_report);
    if (decode(response->body, report, err))
        return report;
    error_context(err, "cannot read the report of %s", address);
    free(report);
    return NULL;
}

void report_free(struct replica_report *report)
{
    if (report)
        hello_free(&report->hello);
    free(report);
}

bool report_leads(const struct replica_report *report)
{
    return report->role == HA_MASTER || report->role == HA_ESTABLISHING;
}

struct peer_seen report_as_peer(const struct replica_report *report)
{
    return (struct peer_seen){
        .address = report->hello.member.address,
        .hello = &report->hello,
        .replicas = report->replica_list,
        .replica_count = report->replica_list_count,
        .follows = report->following ? report->master_address : NULL,
        .leads = report_leads(report),
        .claims = report->claims,
        .is_promoted = !report->configured_master,
    };
}

uint32_t report_copies(const struct replica_report *report)
{
    uint32_t copies = 1;
    for (size_t i = 0; i < report->follower_count; i++)
        copies += report->followers[i].in_sync;
    return copies;
}

bool report_can_acknowledge(const struct replica_report *report, struct error *why)
{
    if (!report->may_append)
        return error_set(why, "%s", report->why);
    uint32_t copies = report_copies(report);
    if (!report->hello.controller_mode && copies < report->hello.copies)
        return error_set(why,
                         "SEND_OK needs %" PRIu32 " copies and there can be only %" PRIu32
                         ", so sends are stored but answered SLAVE_NOT_AVAILABLE",
                         report->hello.copies, copies);
    return true;
}

bool report_takes_sends(const struct replica_report *report, struct error *why)
{
    return report_can_acknowledge(report, why) &&
           (!*report->refusal || error_set(why, "%s", report->refusal));
}
