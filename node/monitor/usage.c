#include "node/monitor/usage.h"

#include "common/auth/access.h"
#include "common/clock.h"
#include "node/broker/consume/conflicts.h"
#include "node/broker/delay/delay.h"
#include "node/broker/transaction/transactions.h"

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
    metric_begin_gauge(page, "rocketmq_consumer_connections", "Clients of a consumer group.");
    TABLE_FOREACH (at, &clients_consumers(monitor->clients)->groups) {
        metric_label(page, "consumer_group", at.key);
        metric_value(page, ((const struct table *)at.value)->count);
    }
}

/* key is a topic, or a position's key. */
static void label_names(struct metrics_page *page, struct bytes key, bool has_group)
{
    struct position names = has_group ? position_of_key(key) : (struct position){key};
    metric_label(page, "topic", names.topic);
    metric_label(page, "is_system", topic_is_system(names.topic) ? BYTES("true") : BYTES("false"));
    if (has_group)
        metric_label(page, "consumer_group", names.group);
}

static void add_flows(struct metrics_page *page, const struct table *flows, bool has_group,
                      bool in_bytes)
{
    TABLE_FOREACH (at, flows) {
        const struct traffic_flow *flow = at.value;
        label_names(page, at.key, has_group);
        metric_value(page, in_bytes ? flow->bytes : flow->messages);
    }
}

static void add_traffic(struct metrics_page *page, struct traffic *traffic)
{
    const struct table *in = traffic_in(traffic), *out = traffic_out(traffic);
    metric_begin_counter(page, "rocketmq_messages_in_total", "Messages taken from producers.");
    add_flows(page, in, false, false);
    metric_begin_counter(page, "rocketmq_throughput_in_total", "Their bytes, as stored.");
    add_flows(page, in, false, true);
    metric_begin_counter(page, "rocketmq_messages_out_total", "Messages given to consumers.");
    add_flows(page, out, true, false);
    metric_begin_counter(page, "rocketmq_throughput_out_total", "Their bytes, as stored.");
    add_flows(page, out, true, true);
}

static void add_lags(struct metrics_page *page, const struct table *lags)
{
    int64_t now_ms = wall_ms();
    metric_begin_gauge(page, "rocketmq_consumer_lag_messages",
                       "Retained messages that the group has not finished.");
    TABLE_FOREACH (at, lags) {
        label_names(page, at.key, true);
        metric_value(page, ((const struct lag *)at.value)->messages);
    }
    metric_begin_gauge(page, "rocketmq_consumer_inflight_messages", "Those that consumers hold.");
    TABLE_FOREACH (at, lags) {
        label_names(page, at.key, true);
        metric_value(page, ((const struct lag *)at.value)->in_flight);
    }
    metric_begin_gauge(page, "rocketmq_consumer_ready_messages", "Those that wait.");
    TABLE_FOREACH (at, lags) {
        const struct lag *lag = at.value;
        label_names(page, at.key, true);
        metric_value(page, lag->messages - lag->in_flight);
    }
    metric_begin_gauge(page, "rocketmq_consumer_lag_latency_milliseconds", "Age of the oldest.");
    TABLE_FOREACH (at, lags) {
        const struct lag *lag = at.value;
        if (lag->messages && !lag->oldest_ms)
            continue;
        label_names(page, at.key, true);
        metric_value(page, lag->messages ? (uint64_t)MAX_OF(now_ms - lag->oldest_ms, 0) : 0);
    }
}

static void add_conflicts(struct metrics_page *page, const struct clients *clients)
{
    metric_begin_gauge(page, "gantry_subscription_conflicts",
                       "Topics to which a group's members subscribe differently.");
    TABLE_FOREACH (at, &clients_consumers(clients)->groups) {
        struct table topics = {0};
        conflicts_find(clients, at.key, &topics);
        metric_label(page, "consumer_group", at.key);
        metric_value(page, topics.count);
        table_clear(&topics, NULL);
    }
}

static void add_unfinished(struct metrics_page *page, const struct broker *broker)
{
    metric_begin_gauge(page, "gantry_dead_letters", "Those that are neither resent nor dropped.");
    const struct sorted_view *groups =
        replicated_map_view(groups_replicated_map(broker->metadata.groups));
    SORTED_FOREACH (group, groups) {
        metric_label(page, "consumer_group", sorted_key(group));
        metric_value(page, lag_dead_letters(broker, sorted_key(group)));
    }
    struct transaction_counts counts = transactions_count(broker->transactions);
    metric_gauge(page, "gantry_transactions_undecided", "Half messages that wait for a decision.",
                 counts.undecided);
    metric_gauge(page, "gantry_transactions_oldest_seconds", "Age of the oldest of them.",
                 counts.undecided ? (uint64_t)MAX_OF(wall_ms() - counts.oldest_ms, 0) / 1000 : 0);
    metric_gauge(page, "gantry_transactions_given_up",
                 "Retained ones that were given up, and not taken up again.", counts.given_up);
}

void metrics_add_usage(struct metrics_page *page, const struct monitor *monitor,
                       const struct table *lags)
{
    add_clients(page, monitor);
    add_traffic(page, monitor->traffic);
    latencies_add_metrics(monitor->latencies, page);
    add_lags(page, lags);
    add_conflicts(page, monitor->clients);
    if (journal_is_master(monitor->journal))
        add_unfinished(page, monitor->broker);
}
