#include "node/monitor/monitor.h"

#include "common/auth/http_guard.h"
#include "common/clock.h"
#include "common/log.h"
#include "node/broker/admission.h"
#include "node/monitor/health.h"
#include "node/monitor/metrics.h"
#include "node/monitor/summary.h"

static void lead(void *arg)
{
    struct monitor *monitor = arg;
    monitor->times_elected++;
}

static const struct leader_calls leader_calls = {.lead = lead};

static bool permits_sends(void *arg, struct error *why)
{
    const struct monitor *monitor = arg;
    struct refusal refusal;
    if (!admission_check_standing(monitor->admission, &refusal))
        return error_set(why, "%s", refusal.why.text);
    return (monitor->settings->permission & PERM_WRITE) ||
           error_set(why, "its brokerPermission forbids writing");
}

static bool archive_is_well(void *arg, struct error *why)
{
    const struct monitor *monitor = arg;
    return publisher_is_well(monitor->publisher, why);
}

void monitor_init(struct monitor *monitor)
{
    monitor->backlog = backlog_new(monitor->broker);
    monitor->started_ms = wall_ms();
    leader_watch_add(monitor->journal->leader_watch, &leader_calls, monitor);
    replica_set_checks(monitor->journal->replica, permits_sends, archive_is_well, monitor);
    server_add_handlers(monitor->server, summary_requests, monitor);
}

bool monitor_listen(struct monitor *monitor, struct error *err)
{
    const struct journal *journal = monitor->journal;
    const struct node_settings *settings = monitor->settings;
    if (settings->http_port < 0)
        return true;
    bool chosen = settings->http_port > 0;
    monitor->http =
        http_server_new(journal->loop, chosen ? settings->bind_name : "127.0.0.1",
                        (uint16_t)(chosen ? settings->http_port : settings->port + 2), err);
    if (monitor->http) {
        monitor->page_writer = workers_new(journal->loop, "metrics", 1);
        if (settings->anonymous_probes)
            http_add_gate(monitor->http, health_answer_probes, monitor);
        http_guard(monitor->http, monitor->identity->access);
        http_add_routes(monitor->http, health_routes, monitor);
        http_add_routes(monitor->http, node_metrics_routes, monitor);
        return true;
    }
    if (chosen)
        return error_context(err, "httpListenPort");
    /* A broker.conf that works for Apache's broker, which has no such port, must start. */
    log_warn("no HTTP checks or metrics until httpListenPort is set: %s", err->text);
    return true;
}

void monitor_stop(struct monitor *monitor)
{
    http_server_free(monitor->http);
    monitor->http = NULL;
    backlog_stop(monitor->backlog);
    workers_free(monitor->page_writer);
    monitor->page_writer = NULL;
}

void monitor_release(struct monitor *monitor)
{
    http_server_free(monitor->http);
    workers_free(monitor->page_writer);
    backlog_free(monitor->backlog);
}
