#include "node/monitor/usage.h"

#include "common/auth/access.h"
#include "common/clock.h"
#include "common/memory.h"
#include "node/broker/consume/conflicts.h"
#include "node/broker/delay/delay.h"
#include "node/broker/keep/keeper.h"
#include "node/broker/quota/quotas.h"
#include "node/broker/transaction/transactions.h"

#define FIGURES_MAX 4
#define FILLED_A_STEP 2048
#define NO_FIGURE UINT64_MAX

enum usage_key {
    BY_TOPIC,
    BY_GROUP,
    BY_POSITION,
    BY_ACCOUNT,
    BY_QUOTA, /* Its kind as one byte, then its name. */
};

/* Its key follows it. */
struct row {
    uint64_t figures[FIGURES_MAX];
    size_t key_size;
};

struct usage_page {
    struct metrics_page page;
    const struct monitor *monitor;
    struct http_request *request;
    const struct table *lags; /* During the first section's copy. */
    const struct section *section;
    struct buffer rows;
    struct buffer next_name; /* Where a section that is filled in steps goes on. */
};

/* Metrics with the same labels, one for each figure of a row. */
struct section {
    void (*copy)(struct usage_page *usage);
    enum usage_key key;
    void (*begin)(struct metrics_page *page, const char *name, const char *help);
    struct {
        const char *name;
        const char *help;
    } metrics[FIGURES_MAX];
    /* In place of copy, for rows that are too slow to find in one step: their keys, and the figures
     * of one. */
    const struct sorted_view *(*names)(const struct monitor *monitor);
    struct row (*fill)(const struct monitor *monitor, struct bytes key);
};

static void add_clients(struct metrics_page *page, const struct monitor *monitor)
{
    const struct metadata *metadata = monitor->metadata;
    metric_gauge(page, "rocketmq_topic_number", "Topics, without the built-in ones.",
                 replicated_map_count(topics_replicated_map(metadata->topics)));
    metric_gauge(page, "rocketmq_consumer_group_number", "Consumer groups, likewise.",
                 replicated_map_count(groups_replicated_map(metadata->groups)));
    metric_gauge(page, "rocketmq_broker_permission", "brokerPermission: 4 to read, 2 to write.",
                 (uint64_t)monitor->settings->permission);
    metric_gauge(page, "gantry_delayed_messages", "Messages that wait at a delay level.",
                 delay_pending_at_levels(monitor->delay));
    metric_gauge(page, "rocketmq_timing_messages", "Messages that wait for their time.",
                 delay_pending_timers(monitor->delay));
    metric_gauge(page, "gantry_connections", "Open connections on the client ports.",
                 server_peer_count(monitor->server));
    metric_counter(page, "gantry_access_refusals_total", "Refusals by access control.",
                   access_refusal_count(monitor->identity->access));
    metric_gauge(page, "rocketmq_producer_connections", "Clients, once for each producer group.",
                 clients_producers(monitor->clients)->count);
}

static void add_transactions(struct metrics_page *page, const struct broker *broker)
{
    struct transaction_counts counts = transactions_count(broker->transactions);
    metric_gauge(page, "gantry_transactions_undecided", "Half messages that wait for a decision.",
                 counts.undecided);
    metric_gauge(page, "gantry_transactions_oldest_seconds", "Age of the oldest of them.",
                 counts.undecided ? (uint64_t)MAX_OF(wall_ms() - counts.oldest_ms, 0) / 1000 : 0);
    metric_gauge(page, "gantry_transactions_given_up",
                 "Retained ones that were given up, and not taken up again.", counts.given_up);
}

static void add_row(struct usage_page *usage, struct bytes key, struct row row)
{
    row.key_size = key.size;
    buffer_add(&usage->rows, (struct bytes){(const uint8_t *)&row, sizeof row});
    buffer_add(&usage->rows, key);
}

static void copy_lags(struct usage_page *usage)
{
    int64_t now_ms = wall_ms();
    TABLE_FOREACH (at, usage->lags) {
        const struct lag *lag = at.value;
        uint64_t age_ms = lag->oldest_ms ? (uint64_t)MAX_OF(now_ms - lag->oldest_ms, 0) : NO_FIGURE;
        add_row(usage, at.key,
                (struct row){{lag->messages, lag->in_flight, lag->messages - lag->in_flight,
                              lag->messages ? age_ms : 0}});
    }
}

static void copy_flows(struct usage_page *usage, const struct table *flows)
{
    TABLE_FOREACH (at, flows) {
        const struct traffic_flow *flow = at.value;
        add_row(usage, at.key, (struct row){{flow->messages, flow->bytes}});
    }
}

static void copy_traffic_in(struct usage_page *usage)
{
    copy_flows(usage, traffic_in(usage->monitor->traffic));
}

static void copy_traffic_out(struct usage_page *usage)
{
    copy_flows(usage, traffic_out(usage->monitor->traffic));
}

static const struct sorted_view *connected_groups(const struct monitor *monitor)
{
    return &clients_consumers(monitor->clients)->names.view;
}

static struct row count_consumers(const struct monitor *monitor, struct bytes group)
{
    const struct table *members =
        client_registry_members(clients_consumers(monitor->clients), group);
    struct table topics = {0};
    conflicts_find(monitor->clients, group, &topics);
    struct row row = {{members->count, topics.count}};
    table_clear(&topics, NULL);
    return row;
}

static const struct sorted_view *groups_if_master(const struct monitor *monitor)
{
    static const struct sorted_view none;
    return journal_is_master(monitor->journal)
               ? replicated_map_view(groups_replicated_map(monitor->metadata->groups))
               : &none;
}

static struct row count_dead_letters(const struct monitor *monitor, struct bytes group)
{
    return (struct row){{lag_dead_letters(monitor->broker, group)}};
}

static const struct sorted_view *all_topics(const struct monitor *monitor)
{
    return replicated_map_view(topics_replicated_map(monitor->metadata->topics));
}

static struct row measure_topic(const struct monitor *monitor, struct bytes topic)
{
    struct topic_size size = keeper_topic_size(monitor->broker->keeper, topic);
    uint64_t age_s = (uint64_t)MAX_OF(wall_ms() - size.oldest_ms, 0) / 1000;
    return (struct row){{size.is_known ? size.local_bytes : NO_FIGURE, size.archived_bytes,
                         size.is_known && size.oldest_ms ? age_s : NO_FIGURE}};
}

static const struct table *accounts_of(const struct usage_page *usage)
{
    return quotas_subjects(usage->monitor->broker->quotas, QUOTA_OF_ACCOUNT);
}

static void copy_account_traffic(struct usage_page *usage)
{
    TABLE_FOREACH (at, accounts_of(usage)) {
        const uint64_t *used = ((const struct quota_subject *)at.value)->use.amounts;
        add_row(usage, at.key,
                (struct row){{used[QUOTA_SEND_MESSAGES], used[QUOTA_SEND_BYTES],
                              used[QUOTA_RECEIVE_MESSAGES], used[QUOTA_RECEIVE_BYTES]}});
    }
}

static void copy_account_counts(struct usage_page *usage)
{
    TABLE_FOREACH (at, accounts_of(usage)) {
        const struct quota_subject *account = at.value;
        add_row(usage, at.key, (struct row){{account->connections, account->topics}});
    }
}

static void copy_account_throttling(struct usage_page *usage)
{
    TABLE_FOREACH (at, accounts_of(usage)) {
        const struct quota_use *use = &((const struct quota_subject *)at.value)->use;
        add_row(usage, at.key,
                (struct row){{use->delayed, use->delay_ns / NS_PER_MS, use->refused}});
    }
}

static void copy_quotas(struct usage_page *usage)
{
    struct buffer key = {0};
    for (enum quota_kind kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        TABLE_FOREACH (at, quotas_subjects(usage->monitor->broker->quotas, kind)) {
            const struct quota_subject *subject = at.value;
            if (quota_is_empty(&subject->quota))
                continue;
            key.size = 0;
            buffer_add_byte(&key, (uint8_t)kind);
            buffer_add(&key, at.key);
            add_row(usage, buffer_bytes(&key), (struct row){{subject->times_exceeded}});
        }
    }
    buffer_free(&key);
}

static const struct section sections[] = {
    {copy_lags,
     BY_POSITION,
     metric_begin_gauge,
     {{"rocketmq_consumer_lag_messages", "Retained messages that the group has not finished."},
      {"rocketmq_consumer_inflight_messages", "Those that consumers hold."},
      {"rocketmq_consumer_ready_messages", "Those that wait."},
      {"rocketmq_consumer_lag_latency_milliseconds", "Age of the oldest."}}},
    {copy_traffic_in,
     BY_TOPIC,
     metric_begin_counter,
     {{"rocketmq_messages_in_total", "Messages taken from producers."},
      {"rocketmq_throughput_in_total", "Their bytes, as stored."}}},
    {copy_traffic_out,
     BY_POSITION,
     metric_begin_counter,
     {{"rocketmq_messages_out_total", "Messages given to consumers."},
      {"rocketmq_throughput_out_total", "Their bytes, as stored."}}},
    {NULL,
     BY_GROUP,
     metric_begin_gauge,
     {{"rocketmq_consumer_connections", "Clients of a consumer group."},
      {"gantry_subscription_conflicts",
       "Topics to which a group's members subscribe differently."}},
     connected_groups,
     count_consumers},
    {NULL,
     BY_GROUP,
     metric_begin_gauge,
     {{"gantry_dead_letters", "Those that are neither resent nor dropped."}},
     groups_if_master,
     count_dead_letters},
    {copy_account_traffic,
     BY_ACCOUNT,
     metric_begin_counter,
     {{"gantry_account_messages_in_total", "Messages that an account has sent, without retries."},
      {"gantry_account_bytes_in_total", "Their bytes, as stored."},
      {"gantry_account_messages_out_total", "Messages that it has received."},
      {"gantry_account_bytes_out_total", "Their bytes, as stored."}}},
    {copy_account_counts,
     BY_ACCOUNT,
     metric_begin_gauge,
     {{"gantry_account_connections", "An account's connections to this node."},
      {"gantry_account_topics", "Topics that it has created in this replica group."}}},
    {copy_account_throttling,
     BY_ACCOUNT,
     metric_begin_counter,
     {{"gantry_account_delayed_total", "An account's requests that a quota has made wait."},
      {"gantry_account_delay_milliseconds_total", "How long they have waited."},
      {"gantry_account_refused_total", "Those that a quota has refused."}}},
    {copy_quotas,
     BY_QUOTA,
     metric_begin_counter,
     {{"gantry_quota_exceeded_total", "Requests that a quota has delayed or refused."}}},
    {NULL,
     BY_TOPIC,
     metric_begin_gauge,
     {{"gantry_topic_local_bytes", "A topic's retained messages in the log."},
      {"gantry_topic_archived_bytes", "Those that only the archive has, before compression."},
      {"gantry_topic_oldest_seconds", "Age of the oldest."}},
     all_topics,
     measure_topic},
};

static void label_names(struct metrics_page *page, struct bytes key, enum usage_key kind)
{
    if (kind == BY_ACCOUNT) {
        metric_label(page, "account", key);
        return;
    }
    if (kind == BY_QUOTA) {
        metric_label(page, "kind", bytes_of(quota_kind_names[key.data[0]]));
        metric_label(page, "subject", bytes_after(key, 1));
        return;
    }
    struct position names =
        kind == BY_POSITION ? position_of_key(key) : (struct position){key, key};
    if (kind != BY_GROUP) {
        metric_label(page, "topic", names.topic);
        metric_label(page, "is_system",
                     topic_is_system(names.topic) ? BYTES("true") : BYTES("false"));
    }
    if (kind != BY_TOPIC)
        metric_label(page, "consumer_group", names.group);
}

/* Returns the row's key. Rows are not aligned. */
static struct bytes take_row(struct bytes *rest, struct row *row)
{
    memcpy(row, rest->data, sizeof *row);
    struct bytes key = {rest->data + sizeof *row, row->key_size};
    *rest = bytes_after(*rest, sizeof *row + key.size);
    return key;
}

static void write_series(struct usage_page *usage, size_t figure)
{
    for (struct bytes rest = buffer_bytes(&usage->rows); rest.size;) {
        struct row row;
        struct bytes key = take_row(&rest, &row);
        if (row.figures[figure] == NO_FIGURE)
            continue;
        label_names(&usage->page, key, usage->section->key);
        metric_value(&usage->page, row.figures[figure]);
    }
}

/* On the worker. */
static void write_section(void *arg)
{
    struct usage_page *usage = arg;
    const struct section *section = usage->section;
    for (size_t i = 0; i < FIGURES_MAX && section->metrics[i].name; i++) {
        section->begin(&usage->page, section->metrics[i].name, section->metrics[i].help);
        write_series(usage, i);
    }
    usage->rows.size = usage->next_name.size = 0;
}

static void next_section(void *arg);

static void fill_section(void *arg)
{
    struct usage_page *usage = arg;
    const struct sorted_view *names = usage->section->names(usage->monitor);
    struct sorted_cursor at = sorted_seek(names, buffer_bytes(&usage->next_name));
    const struct sorted_entry *entry;
    for (size_t i = 0; (entry = sorted_next(names, &at)); i++) {
        struct bytes name = sorted_key(entry);
        if (i == FILLED_A_STEP) {
            usage->next_name.size = 0;
            buffer_add(&usage->next_name, name);
            workers_next_step(usage->monitor->page_writer, fill_section, usage);
            return;
        }
        add_row(usage, name, usage->section->fill(usage->monitor, name));
    }
    workers_run(usage->monitor->page_writer, write_section, next_section, usage);
}

static void next_section(void *arg)
{
    struct usage_page *usage = arg;
    usage->section = usage->section ? usage->section + 1 : sections;
    if (usage->section == sections + COUNT_OF(sections)) {
        metrics_reply(&usage->page, usage->request);
        buffer_free(&usage->rows);
        buffer_free(&usage->next_name);
        free(usage);
    } else if (usage->section->copy) {
        usage->section->copy(usage);
        workers_run(usage->monitor->page_writer, write_section, next_section, usage);
    } else {
        fill_section(usage);
    }
}

void metrics_reply_with_usage(struct metrics_page page, const struct monitor *monitor,
                              const struct table *lags, struct http_request *request)
{
    add_clients(&page, monitor);
    latencies_add_metrics(monitor->latencies, &page);
    if (journal_is_master(monitor->journal))
        add_transactions(&page, monitor->broker);
    struct usage_page *usage = NEW(struct usage_page);
    *usage = (struct usage_page){page, monitor, request, lags};
    next_section(usage);
}
