#include "node/monitor/summary.h"

#include "common/clock.h"
#include "node/broker/consume/conflicts.h"
#include "node/monitor/monitor.h"
#include "node/remoting/replies.h"

static void open_row(struct buffer *out, struct bytes key)
{
    struct position names = position_of_key(key);
    json_open_array(out);
    json_put_text(out, names.topic);
    json_put_text(out, names.group);
}

static void put_traffic(struct buffer *out, struct traffic *traffic)
{
    const struct table *taken = traffic_in(traffic), *given = traffic_out(traffic);
    json_open_array_field(out, "in");
    TABLE_FOREACH (at, taken) {
        const struct traffic_flow *flow = at.value;
        json_open_array(out);
        json_put_text(out, at.key);
        json_put_int(out, (int64_t)flow->messages);
        json_put_int(out, (int64_t)flow->bytes);
        json_close_array(out);
    }
    json_close_array(out);
    json_open_array_field(out, "out");
    TABLE_FOREACH (at, given) {
        open_row(out, at.key);
        json_put_int(out, (int64_t)((const struct traffic_flow *)at.value)->messages);
        json_close_array(out);
    }
    json_close_array(out);
}

static void put_conflicts(struct buffer *out, const struct clients *clients)
{
    json_open_object_field(out, "conflicts");
    TABLE_FOREACH (at, &clients_consumers(clients)->groups) {
        struct table topics = {0};
        conflicts_find(clients, at.key, &topics);
        if (topics.count) {
            json_put_key(out, at.key);
            conflicts_put_json(&topics, out);
        }
        table_clear(&topics, NULL);
    }
    json_close_object(out);
}

static void answer(void *arg, const struct table *lags)
{
    struct request *request = arg;
    const struct monitor *monitor = request->module;
    int64_t now_ms = wall_ms();
    struct buffer body = {0};
    json_open_object(&body);
    json_put_text_field(&body, "group", bytes_of(monitor->identity->broker_name));
    json_put_bool_field(&body, "master", journal_is_master(monitor->journal));
    json_put_int_field(&body, "started", monitor->started_ms);
    json_put_int_field(&body, "clock", steady_ms());
    put_traffic(&body, monitor->traffic);
    json_open_array_field(&body, "lag");
    TABLE_FOREACH (at, lags) {
        const struct lag *lag = at.value;
        open_row(&body, at.key);
        json_put_int(&body, (int64_t)lag->messages);
        json_put_int(&body, lag->oldest_ms ? MAX_OF(now_ms - lag->oldest_ms, 0) : 0);
        json_close_array(&body);
    }
    json_close_array(&body);
    json_open_array_field(&body, "topics");
    SORTED_FOREACH (entry, replicated_map_view(topics_replicated_map(monitor->metadata->topics)))
        json_put_text(&body, sorted_key(entry));
    json_close_array(&body);
    json_open_array_field(&body, "consumers");
    TABLE_FOREACH (at, &clients_consumers(monitor->clients)->groups) {
        json_open_array(&body);
        json_put_text(&body, at.key);
        json_put_int(&body, (int64_t)((const struct table *)at.value)->count);
        json_close_array(&body);
    }
    json_close_array(&body);
    json_open_array_field(&body, "broadcasting");
    TABLE_FOREACH (at, clients_all_subscriptions(monitor->clients))
        if (((const struct subscriptions *)at.value)->style.broadcast)
            json_put_text(&body, at.key);
    json_close_array(&body);
    put_conflicts(&body, monitor->clients);
    json_close_object(&body);
    reply_document(request, &body);
}

static void handle_summary(void *module, struct request *request)
{
    backlog_count(((const struct monitor *)module)->backlog, answer, request_keep(request));
}

const struct request_type summary_requests[] = {
    {REQ_TRAFFIC_SUMMARY, "traffic summary", NEEDS_ADMIN_READ, 0, handle_summary},
    {0},
};
