#include "node/monitor/health.h"

#include <inttypes.h>

#include "common/memory.h"

void health_list_causes(const struct monitor *monitor, const struct replica_report *report,
                        struct buffer *out)
{
    const struct journal *journal = monitor->journal;
    struct error why;
    const char *full = server_why_full(monitor->server);
    if (full)
        buffer_printf(out, "it refuses new connections, with %zu open; %s\n",
                      server_peer_count(monitor->server), full);
    if (!store_is_writable(journal->store, &why))
        buffer_printf(out, "the store takes no messages: %s\n", why.text);
    if (!report_leads(report) && !report->following)
        buffer_printf(out, "it follows no master: %s\n", report->why);
    if (report_leads(report) && !report_can_acknowledge(report, &why))
        buffer_printf(out, "the master acknowledges no sends: %s\n", why.text);
    if (*report->read_trouble)
        buffer_printf(out, "%s\n", report->read_trouble);
    if (report->hello.controller_mode && !report->reaches_record)
        buffer_printf(out, "%s\n", RECORD_UNREACHABLE);
    if (report->objects_lacking)
        buffer_printf(out, "%s\n", OBJECTS_LACKING);
    uint64_t damages = store_stats(journal->store).repair.damages_unrepaired;
    if (damages)
        buffer_printf(out,
                      "the commitlog is damaged in %" PRIu64
                      " %s that no replica has repaired yet; the log names file and offset\n",
                      damages, damages == 1 ? "place" : "places");
}

static void check_health(void *module, struct http_request *request)
{
    const struct monitor *monitor = module;
    struct replica_report *report = replica_report_now(monitor->journal->replica);
    struct buffer causes = {0};
    health_list_causes(monitor, report, &causes);
    free(report);
    if (causes.size)
        http_reply(request, STATUS_UNAVAILABLE, "text/plain; charset=utf-8", &causes);
    else
        http_reply_text(request, STATUS_OK, "ok");
}

/* A master that is cut off from its group may not know yet that it has a successor, but it does
 * know that it cannot take sends. */
static void check_master(void *module, struct http_request *request)
{
    const struct replica *replica = ((const struct monitor *)module)->journal->replica;
    struct error why;
    const char *master = replica_master_address(replica);
    if (replica_role(replica) != ROLE_MASTER)
        http_reply_text(request, STATUS_UNAVAILABLE, "not the master; the master is %s",
                        master ? master : "unknown");
    else if (!replica_may_append(replica, &why))
        http_reply_text(request, STATUS_UNAVAILABLE, "the master takes no sends: %s", why.text);
    else
        http_reply_text(request, STATUS_OK, "master");
}

static bool is_in_sync(const struct replica_report *report)
{
    if (report_leads(report) || !report->following || !report->hello.controller_mode)
        return report_leads(report) || report->following;
    const struct member *self = &report->hello.member;
    const struct member *listed = group_record_member(&report->record, self->node_id);
    return listed && listed->incarnation == self->incarnation;
}

/* Strangers may ask, so it gives no cause. */
static void check_ready(void *module, struct http_request *request)
{
    const struct monitor *monitor = module;
    struct replica_report *report = replica_report_now(monitor->journal->replica);
    if (is_in_sync(report))
        http_reply_text(request, STATUS_OK, "ok");
    else
        http_reply_text(request, STATUS_UNAVAILABLE, "not in sync");
    free(report);
}

bool health_answer_probes(void *monitor, struct http_request *request)
{
    const struct http_route *route = http_route_of(request);
    if (!route || (route->handle != check_ready && route->handle != http_reply_alive))
        return true;
    route->handle(monitor, request);
    return false;
}

const struct http_route health_routes[] = {
    {"/health", ROUTE_WATCHES, check_health},
    {"/health/live", ROUTE_WATCHES, http_reply_alive},
    {"/health/ready", ROUTE_WATCHES, check_ready},
    {"/health/master", ROUTE_WATCHES, check_master},
    {NULL},
};
