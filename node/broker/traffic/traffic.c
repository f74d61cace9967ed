#include "node/broker/traffic/traffic.h"

#include "common/clock.h"
#include "common/memory.h"

#define FIRST_SWEEP_AT 1024

struct flows {
    struct table by_key;
    size_t sweep_at;
};

struct pass_clock {
    int64_t now_ns;
    struct task until_end_of_pass;
};

/* One kind of request, with one kind of answer. */
struct timing {
    int request_code;
    int response_code;
    bool waited;
    struct durations durations;
};

struct traffic {
    struct loop *loop;
    const struct metadata *metadata;
    struct flows in;
    struct flows out;
    struct traffic_flow *last_in; /* Spares a run of sends to one topic their look-ups. */
    struct buffer last_topic;
    struct pass_clock begin_clock;
    struct pass_clock end_clock;
    struct timing *timings;
    size_t timing_count;
};

struct code_name {
    int code;
    const char *name;
};

static const struct code_name request_names[] = {
    {REQ_SEND_MESSAGE, "send_message"},
    {REQ_SEND_MESSAGE_V2, "send_message_v2"},
    {REQ_SEND_BATCH_MESSAGE, "send_batch_message"},
    {REQ_PULL_MESSAGE, "pull_message"},
    {REQ_LITE_PULL_MESSAGE, "lite_pull_message"},
    {0},
};

static const struct code_name response_names[] = {
    {RES_SUCCESS, "success"},
    {RES_SYSTEM_ERROR, "system_error"},
    {RES_FLUSH_DISK_TIMEOUT, "flush_disk_timeout"},
    {RES_SLAVE_NOT_AVAILABLE, "slave_not_available"},
    {RES_FLUSH_SLAVE_TIMEOUT, "flush_slave_timeout"},
    {RES_MESSAGE_ILLEGAL, "message_illegal"},
    {RES_SERVICE_NOT_AVAILABLE, "service_not_available"},
    {RES_NO_PERMISSION, "no_permission"},
    {RES_TOPIC_NOT_EXIST, "topic_not_exist"},
    {RES_PULL_NOT_FOUND, "pull_not_found"},
    {RES_PULL_RETRY_IMMEDIATELY, "pull_retry_immediately"},
    {RES_PULL_OFFSET_MOVED, "pull_offset_moved"},
    {RES_SUBSCRIPTION_PARSE_FAILED, "subscription_parse_failed"},
    {RES_SUBSCRIPTION_NOT_EXIST, "subscription_not_exist"},
    {RES_SUBSCRIPTION_NOT_LATEST, "subscription_not_latest"},
    {RES_SUBSCRIPTION_GROUP_NOT_EXIST, "subscription_group_not_exist"},
    {RES_INVALID_PARAMETER, "invalid_parameter"},
    {0},
};

static void do_nothing(void *arg)
{
    (void)arg;
}

struct traffic *traffic_new(const struct metadata *metadata)
{
    struct traffic *traffic = NEW(struct traffic);
    *traffic = (struct traffic){.loop = metadata->journal->loop,
                                .metadata = metadata,
                                .begin_clock.until_end_of_pass.run = do_nothing,
                                .end_clock.until_end_of_pass.run = do_nothing};
    return traffic;
}

void traffic_free(struct traffic *traffic)
{
    loop_cancel(traffic->loop, &traffic->begin_clock.until_end_of_pass);
    loop_cancel(traffic->loop, &traffic->end_clock.until_end_of_pass);
    table_clear(&traffic->in.by_key, free);
    table_clear(&traffic->out.by_key, free);
    buffer_free(&traffic->last_topic);
    free(traffic->timings);
    free(traffic);
}

/* A slave serves groups that it has no record of. */
static bool still_exists(const struct metadata *metadata, struct position names)
{
    return topics_find(metadata->topics, names.topic) &&
           (!names.group.size || !journal_is_master(metadata->journal) ||
            groups_find(metadata->groups, names.group));
}

static const struct table *sweep(struct traffic *traffic, struct flows *flows)
{
    TABLE_FOREACH (at, &flows->by_key) {
        struct position names =
            flows == &traffic->in ? (struct position){at.key} : position_of_key(at.key);
        if (!still_exists(traffic->metadata, names))
            free(table_remove(&flows->by_key, at.key));
    }
    flows->sweep_at = 2 * flows->by_key.count;
    traffic->last_in = NULL;
    return &flows->by_key;
}

static struct traffic_flow *flow_of(struct traffic *traffic, struct flows *flows, struct bytes key)
{
    struct traffic_flow *flow = table_get(&flows->by_key, key);
    if (flow)
        return flow;
    /* Names come and go also on a node that nobody scrapes. */
    if (flows->by_key.count >= MAX_OF(flows->sweep_at, FIRST_SWEEP_AT))
        sweep(traffic, flows);
    flow = NEW(struct traffic_flow);
    table_put(&flows->by_key, key, flow);
    return flow;
}

void traffic_prefetch_in(const struct traffic *traffic, struct bytes topic)
{
    table_prefetch(&traffic->in.by_key, topic);
}

void traffic_note_in(struct traffic *traffic, struct bytes topic, const struct record *records,
                     size_t count)
{
    if (!traffic->last_in || !bytes_equal(topic, buffer_bytes(&traffic->last_topic))) {
        traffic->last_in = flow_of(traffic, &traffic->in, topic);
        traffic->last_topic.size = 0;
        buffer_add(&traffic->last_topic, topic);
    }
    traffic->last_in->messages += count;
    for (size_t i = 0; i < count; i++)
        traffic->last_in->bytes += records[i].size;
}

void traffic_note_out(struct traffic *traffic, struct position position, struct traffic_flow flow)
{
    struct position_key room;
    position.queue_id = 0;
    struct traffic_flow *total = flow_of(traffic, &traffic->out, position_key(position, &room));
    total->messages += flow.messages;
    total->bytes += flow.bytes;
}

const struct table *traffic_in(struct traffic *traffic)
{
    return sweep(traffic, &traffic->in);
}

const struct table *traffic_out(struct traffic *traffic)
{
    return sweep(traffic, &traffic->out);
}

static int64_t read_clock(struct traffic *traffic, struct pass_clock *clock)
{
    if (!clock->until_end_of_pass.waiting) {
        clock->now_ns = steady_ns();
        loop_defer(traffic->loop, &clock->until_end_of_pass);
    }
    return clock->now_ns;
}

static struct durations *durations_of(struct traffic *traffic, int request_code, int response_code,
                                      bool waited)
{
    for (size_t i = 0; i < traffic->timing_count; i++) {
        struct timing *timing = &traffic->timings[i];
        if (timing->request_code == request_code && timing->response_code == response_code &&
            timing->waited == waited)
            return &timing->durations;
    }
    traffic->timings =
        reallocate(traffic->timings, traffic->timing_count + 1, sizeof(struct timing));
    traffic->timings[traffic->timing_count] = (struct timing){request_code, response_code, waited};
    return &traffic->timings[traffic->timing_count++].durations;
}

int64_t traffic_send_begins(struct traffic *traffic)
{
    return read_clock(traffic, &traffic->begin_clock);
}

void traffic_send_ends(struct traffic *traffic, int request_code, int response_code,
                       int64_t began_ns)
{
    durations_add(durations_of(traffic, request_code, response_code, false),
                  read_clock(traffic, &traffic->end_clock) - began_ns);
}

void traffic_pull_ends(struct traffic *traffic, int request_code, int response_code, bool waited,
                       int64_t began_ns)
{
    durations_add(durations_of(traffic, request_code, response_code, waited),
                  steady_ns() - began_ns);
}

static void label_code(struct metrics_page *page, const char *label, const struct code_name *names,
                       int code)
{
    char digits[DECIMAL_MAX_BYTES];
    while (names->name && names->code != code)
        names++;
    metric_label(page, label,
                 names->name ? bytes_of(names->name)
                             : (struct bytes){(uint8_t *)digits, format_decimal(digits, code)});
}

void traffic_add_latency(const struct traffic *traffic, struct metrics_page *page)
{
    metric_begin_histogram(page, "rocketmq_rpc_latency_milliseconds",
                           "Time from reading a send or a pull to answering it.");
    for (size_t i = 0; i < traffic->timing_count; i++) {
        const struct timing *timing = &traffic->timings[i];
        label_code(page, "request_code", request_names, timing->request_code);
        label_code(page, "response_code", response_names, timing->response_code);
        metric_label(page, "is_long_polling", bytes_of(timing->waited ? "true" : "false"));
        metric_durations(page, &timing->durations, IN_MILLISECONDS);
    }
}
