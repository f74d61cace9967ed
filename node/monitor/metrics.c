#include "node/monitor/metrics.h"

#include "common/clock.h"
#include "common/memory.h"
#include "node/monitor/health.h"
#include "node/monitor/usage.h"
#include "store/archive/archive.h"

struct scrape {
    const struct monitor *monitor;
    struct http_request *request;
};

static void add_followers(struct metrics_page *page, const struct replica_report *report)
{
    uint64_t end = report->hello.history.end;
    metric_begin_gauge(page, "gantry_replica_lag_bytes",
                       "Bytes of the master's log that a connected slave has not acknowledged.");
    for (size_t i = 0; i < report->follower_count; i++) {
        metric_label(page, "replica", bytes_of(report->followers[i].member.address));
        metric_value(page, end - MIN_OF(end, report->followers[i].acked));
    }
    metric_begin_gauge(page, "gantry_replica_in_sync", "1 while a connected slave is in sync.");
    for (size_t i = 0; i < report->follower_count; i++) {
        metric_label(page, "replica", bytes_of(report->followers[i].member.address));
        metric_value(page, report->followers[i].in_sync);
    }
    metric_gauge(page, "gantry_in_sync_replicas", "Connected nodes in sync, the master among them.",
                 report_copies(report));
    metric_gauge(page, "gantry_min_in_sync_replicas", "The copies that SEND_OK needs.",
                 report->hello.copies);
}

static void add_group(struct metrics_page *page, const struct monitor *monitor)
{
    const struct journal *journal = monitor->journal;
    struct replica_report *report = replica_report_now(journal->replica);
    struct buffer causes = {0};
    struct error why;
    health_list_causes(monitor, report, &causes);
    metric_gauge(page, "gantry_healthy", "1 while /health passes.", causes.size == 0);
    metric_gauge(page, "gantry_master", "1 on the master.", journal_is_master(journal));
    metric_gauge(page, "gantry_writable", "1 on a master that can answer SEND_OK.",
                 report_takes_sends(report, &why));
    metric_gauge(page, "gantry_log_in_doubt", "1 while it could not take over by itself.",
                 replica_doubts_log(journal->replica));
    metric_gauge(page, "gantry_epoch", "Rises with each change of master.",
                 report->hello.promised.term);
    metric_counter(page, "gantry_elections_total", "Times that this process became master.",
                   monitor->times_elected);
    metric_gauge(page, "gantry_clock_difference_seconds",
                 "The widest gap between this machine's clock and a linked node's.",
                 (uint64_t)replica_clock_difference_ms(journal->replica) / 1000);
    if (report_leads(report))
        add_followers(page, report);
    buffer_free(&causes);
    free(report);
}

static void add_store(struct metrics_page *page, const struct store *store)
{
    struct store_stats stats = store_stats(store);
    struct store_ends ends = store_ends(store);
    struct durations syncs = store_sync_times(store);
    metric_begin_histogram(page, "gantry_sync_duration_seconds", "Time to sync the commitlog.");
    metric_durations(page, &syncs, IN_SECONDS);
    metric_gauge(page, "rocketmq_storage_flush_behind_bytes", "Appended and not yet synced.",
                 ends.appended - MIN_OF(ends.synced, ends.appended));
    metric_gauge(page, "rocketmq_storage_dispatch_behind_bytes",
                 "Appended and not yet visible to consumers.", ends.appended - ends.applied);
    if (stats.earliest_store_ms >= 0)
        metric_gauge(page, "rocketmq_storage_message_reserve_time_milliseconds",
                     "Age of the oldest retained record.",
                     (uint64_t)MAX_OF(wall_ms() - stats.earliest_store_ms, 0));
    metric_gauge(page, "gantry_log_bytes", "Size of the retained log.", ends.appended - ends.first);
    metric_gauge(page, "rocketmq_storage_size_bytes", "Space in use on the store's file system.",
                 stats.disk_total_bytes - stats.disk_free_bytes);
    metric_gauge(page, "gantry_disk_free_bytes", "Space left there.", stats.disk_free_bytes);
    metric_gauge(page, "gantry_disk_size_bytes", "The sum of the two.", stats.disk_total_bytes);
    if (stats.disk_seconds_left >= 0)
        metric_gauge(page, "gantry_disk_full_in_seconds",
                     "Until sends are refused, at the present rate.",
                     (uint64_t)stats.disk_seconds_left);
    metric_counter(page, "gantry_segments_deleted_early_total",
                   "Segments deleted for space before they expired.", stats.segments_deleted_early);
    metric_gauge(page, "gantry_congested", "1 while senders are held back.",
                 store_is_congested(store));
}

static void add_repairs(struct metrics_page *page, struct repair_stats repair)
{
    metric_counter(page, "gantry_damages_found_total", "Damaged stretches found in the commitlog.",
                   repair.damages_found);
    metric_gauge(page, "gantry_damages_unmended", "Those that still wait for a good copy.",
                 repair.damages_unrepaired);
    metric_counter(page, "gantry_repairs_total", "Those repaired from a replica.", repair.repairs);
    metric_counter(page, "gantry_repaired_bytes_total", "Bytes repaired.", repair.bytes_repaired);
    metric_counter(page, "gantry_scrubbed_bytes_total", "Bytes that the scrub has checked.",
                   repair.bytes_scrubbed);
    metric_counter(page, "gantry_scrub_passes_total", "Scrubs of the whole log.",
                   repair.scrub_passes);
}

static void add_archive_health(struct metrics_page *page, const struct monitor *monitor)
{
    const struct store *store = monitor->journal->store;
    struct error why;
    bool is_well = publisher_is_well(monitor->publisher, &why);
    metric_gauge(page, "gantry_archive_healthy", "1 while the archive works and keeps up.",
                 is_well);
    metric_begin_gauge(page, "gantry_archive_trouble", "1, with the cause, while it does not.");
    if (!is_well) {
        /* Each attempt has a new object's name, which would make a new series. */
        const char *after_name = strstr(why.text, ".gar: ");
        metric_label(page, "cause",
                     bytes_of(after_name ? after_name + strlen(".gar: ") : why.text));
        metric_value(page, 1);
    }
    metric_gauge(page, "gantry_archive_in_s3", "1 if the archive is in a bucket.",
                 archive_status(store).is_shared);
    int64_t behind_ms = publisher_behind_ms(monitor->publisher);
    if (behind_ms < 0)
        return;
    struct store_ends ends = store_ends(store);
    metric_gauge(page, "gantry_bucket_behind_seconds", "How far back a restore would end.",
                 (uint64_t)behind_ms / 1000);
    metric_gauge(page, "gantry_bucket_behind_bytes", "Bytes of the log that the bucket lacks.",
                 ends.applied - MAX_OF(archive_status(store).end, ends.first));
}

static void answer(void *arg, const struct table *lags)
{
    struct scrape *scrape = arg;
    const struct monitor *monitor = scrape->monitor;
    const struct store *store = monitor->journal->store;
    struct metrics_page page = {0};
    metric_label(&page, "cluster", bytes_of(monitor->identity->cluster_name));
    metric_label(&page, "node_type", BYTES("broker"));
    metric_label(&page, "node_id", bytes_of(monitor->identity->broker_name));
    metrics_share_labels(&page);
    metrics_add_process(&page, monitor->journal->loop, monitor->started_ms);
    add_group(&page, monitor);
    add_store(&page, store);
    add_archive_health(&page, monitor);
    add_repairs(&page, store_stats(store).repair);
    metrics_reply_with_usage(page, monitor, lags, scrape->request);
    free(scrape);
}

static void handle_scrape(void *module, struct http_request *request)
{
    const struct monitor *monitor = module;
    struct scrape *scrape = NEW(struct scrape);
    *scrape = (struct scrape){monitor, request};
    backlog_count(monitor->backlog, answer, scrape);
}

const struct http_route node_metrics_routes[] = {
    {"/metrics", ROUTE_WATCHES, handle_scrape},
    {NULL},
};
