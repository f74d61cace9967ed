/* The replica's report, in the shapes that Apache's tools read. */
#include "common/memory.h"
#include "ha/control/report.h"
#include "node/remoting/admin/admin.h"

static void put_slaves(const struct replica *replica, const struct replica_report *report,
                       struct buffer *out)
{
    int64_t end = (int64_t)report->hello.history.end;
    int64_t in_sync = 0;
    json_open_array_field(out, "haConnectionInfo");
    for (size_t i = 0; i < report->follower_count; i++) {
        const struct follower_status *slave = &report->followers[i];
        struct link_traffic traffic;
        in_sync += slave->in_sync;
        json_open_object(out);
        json_put_text_field(out, "addr", bytes_of(slave->member.address));
        json_put_int_field(out, "slaveAckOffset", (int64_t)slave->acked);
        json_put_int_field(out, "diff", end - (int64_t)slave->acked);
        json_put_bool_field(out, "inSync", slave->in_sync);
        if (replica_link_traffic(replica, slave->member.address, &traffic)) {
            json_put_int_field(out, "transferredByteInSecond", (int64_t)traffic.bytes_per_second);
            json_put_int_field(out, "transferFromWhere", (int64_t)traffic.next_offset);
        }
        json_close_object(out);
    }
    json_close_array(out);
    json_put_int_field(out, "masterCommitLogMaxOffset", end);
    json_put_int_field(out, "inSyncSlaveNums", in_sync);
}

static void put_master(const struct replica *replica, const struct replica_report *report,
                       struct buffer *out)
{
    struct link_traffic traffic;
    json_open_object_field(out, "haClientRuntimeInfo");
    json_put_text_field(out, "masterAddr", bytes_of(report->master_address));
    json_put_int_field(out, "maxOffset", (int64_t)report->hello.history.end);
    json_put_int_field(out, "masterFlushOffset", -1); /* Apache's word for unknown. */
    if (replica_link_traffic(replica, report->master_address, &traffic)) {
        json_put_int_field(out, "transferredByteInSecond", (int64_t)traffic.bytes_per_second);
        json_put_int_field(out, "lastReadTimestamp", traffic.read_ms);
        json_put_int_field(out, "lastWriteTimestamp", traffic.written_ms);
    }
    json_close_object(out);
}

static void handle_status(void *module, struct request *request)
{
    const struct replica *replica = ((const struct admin *)module)->journal->replica;
    struct replica_report *report = replica_report_now(replica);
    struct buffer body = {0};
    json_open_object(&body);
    json_put_bool_field(&body, "master", report->role == HA_MASTER);
    if (report->role == HA_MASTER)
        put_slaves(replica, report, &body);
    else
        put_master(replica, report, &body);
    json_close_object(&body);
    free(report);
    reply_document(request, &body);
}

/* Apache's epoch is our term, within which a master on fixed roles may have started many times. */
static void put_epochs(const struct history *history, struct buffer *out)
{
    const struct epoch_start *epochs = history->epochs;
    size_t count = history->count;
    while (count > 0 && epochs[count - 1].offset >= history->end)
        count--;
    json_open_array_field(out, "epochList");
    for (size_t i = 0, next = 0; i < count; i = next) {
        while (next < count && epochs[next].epoch.term == epochs[i].epoch.term)
            next++;
        json_open_object(out);
        json_put_int_field(out, "epoch", (int64_t)epochs[i].epoch.term);
        json_put_int_field(out, "startOffset", (int64_t)epochs[i].offset);
        json_put_int_field(out, "endOffset",
                           (int64_t)(next < count ? epochs[next].offset : history->end));
        json_close_object(out);
    }
    json_close_array(out);
}

static void handle_epochs(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct replica_report *report = replica_report_now(admin->journal->replica);
    struct buffer body = {0};
    json_open_object(&body);
    json_put_text_field(&body, "clusterName", bytes_of(report->hello.cluster_name));
    json_put_text_field(&body, "brokerName", bytes_of(report->hello.broker_name));
    json_put_int_field(&body, "brokerId", report->broker_id);
    json_put_int_field(&body, "maxOffset", (int64_t)report->hello.history.end);
    put_epochs(&report->hello.history, &body);
    json_close_object(&body);
    free(report);
    reply_document(request, &body);
}

const struct request_type replication_requests[] = {
    {REQ_GET_BROKER_HA_STATUS, "replication status", NEEDS_ADMIN_READ, 0, handle_status},
    {REQ_GET_BROKER_EPOCH_CACHE, "epochs", NEEDS_ADMIN_READ, 0, handle_epochs},
    {0},
};
