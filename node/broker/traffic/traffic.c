#include "node/broker/traffic/traffic.h"

#include "common/clock.h"
#include "common/memory.h"
#include "store/properties.h"

#define FIRST_SWEEP_AT 1024

struct flows {
    struct table by_key;
    size_t sweep_at;
};

struct traffic {
    const struct journal *journal;
    const struct metadata *metadata;
    int64_t began_ms;
    uint64_t step; /* Kept by the timer, so that counting reads no clock. */
    struct timer *timer;
    struct flows named[TRAFFIC_ALL_IN];
    struct flow_windows of_node[TRAFFIC_KINDS];
    struct traffic_reads reads;
    struct flow_windows *last_in; /* Spares a run of sends to one topic their look-ups. */
    struct buffer last_topic;
};

static void keep_step(void *arg)
{
    struct traffic *traffic = arg;
    int64_t now_ms = steady_ms() - traffic->began_ms;
    traffic->step = (uint64_t)now_ms / WINDOW_STEP_MS;
    timer_once(traffic->timer, WINDOW_STEP_MS - now_ms % WINDOW_STEP_MS);
}

struct traffic *traffic_new(const struct journal *journal, const struct metadata *metadata)
{
    struct traffic *traffic = NEW(struct traffic);
    *traffic = (struct traffic){journal, metadata, steady_ms()};
    traffic->timer = timer_new(journal->loop, keep_step, traffic);
    keep_step(traffic);
    return traffic;
}

void traffic_free(struct traffic *traffic)
{
    timer_free(traffic->timer);
    for (size_t i = 0; i < COUNT_OF(traffic->named); i++)
        table_clear(&traffic->named[i].by_key, free);
    buffer_free(&traffic->last_topic);
    free(traffic);
}

/* A slave serves groups that it has no record of. */
bool traffic_has_names(const struct traffic *traffic, struct position names)
{
    const struct metadata *metadata = traffic->metadata;
    return topics_find(metadata->topics, names.topic) &&
           (!names.group.size || !journal_is_master(traffic->journal) ||
            groups_find(metadata->groups, names.group));
}

static const struct table *sweep(struct traffic *traffic, enum traffic_kind kind)
{
    struct flows *flows = &traffic->named[kind];
    TABLE_FOREACH (at, &flows->by_key) {
        struct position names =
            kind == TRAFFIC_IN ? (struct position){at.key} : position_of_key(at.key);
        if (!traffic_has_names(traffic, names))
            free(table_remove(&flows->by_key, at.key));
    }
    flows->sweep_at = 2 * flows->by_key.count;
    traffic->last_in = NULL;
    return &flows->by_key;
}

static struct bytes key_of(struct position names, struct position_key *room)
{
    names.queue_id = 0;
    return names.group.size ? position_key(names, room) : names.topic;
}

static struct flow_windows *windows_of(struct traffic *traffic, enum traffic_kind kind,
                                       struct position names)
{
    struct flows *flows = &traffic->named[kind];
    struct position_key room;
    struct bytes key = key_of(names, &room);
    struct flow_windows *windows = table_get(&flows->by_key, key);
    if (windows)
        return windows;
    /* Names come and go also on a node that nobody scrapes. */
    if (flows->by_key.count >= MAX_OF(flows->sweep_at, FIRST_SWEEP_AT))
        sweep(traffic, kind);
    windows = NEW(struct flow_windows);
    table_put(&flows->by_key, key, windows);
    return windows;
}

void traffic_prefetch_in(const struct traffic *traffic, struct bytes topic)
{
    table_prefetch(&traffic->named[TRAFFIC_IN].by_key, topic);
}

void traffic_note_in(struct traffic *traffic, struct bytes topic, const struct record *records,
                     size_t count)
{
    if (!traffic->last_in || !bytes_equal(topic, buffer_bytes(&traffic->last_topic))) {
        traffic->last_in = windows_of(traffic, TRAFFIC_IN, (struct position){topic});
        traffic->last_topic.size = 0;
        buffer_add(&traffic->last_topic, topic);
    }
    struct traffic_flow flow = {count};
    for (size_t i = 0; i < count; i++)
        flow.bytes += records[i].size;
    windows_add(traffic->last_in, traffic->step, flow);
    windows_add(&traffic->of_node[TRAFFIC_ALL_IN], traffic->step, flow);
    /* A transaction or a delayed message waits in a topic of the broker's. */
    if (records[0].topic.data != topic.data && topic_is_closed(records[0].topic)) {
        bool is_half = bytes_equal(records[0].topic, BYTES(HALF_TOPIC));
        windows_add(&traffic->of_node[is_half ? TRAFFIC_TRANSACTIONS : TRAFFIC_DELAYED],
                    traffic->step, flow);
    }
}

void traffic_note_out(struct traffic *traffic, struct position position, struct traffic_flow flow)
{
    windows_add(windows_of(traffic, TRAFFIC_OUT, position), traffic->step, flow);
    windows_add(&traffic->of_node[TRAFFIC_ALL_OUT], traffic->step, flow);
    traffic->reads.found += flow.messages > 0;
    traffic->reads.empty += flow.messages == 0;
    traffic->reads.messages += flow.messages;
}

void traffic_note_empty_read(struct traffic *traffic)
{
    traffic->reads.empty++;
}

/* A retry that fails again counts for the topic that it first came from. */
void traffic_note_sent_back(struct traffic *traffic, struct bytes group,
                            const struct record *failed)
{
    struct position names = {failed->topic, group};
    struct bytes origin = properties_get(failed->properties, BYTES("RETRY_TOPIC"));
    if (bytes_start_with(failed->topic, BYTES(RETRY_PREFIX)) &&
        topics_find(traffic->metadata->topics, origin))
        names.topic = origin;
    windows_add(windows_of(traffic, TRAFFIC_SENT_BACK, names), traffic->step,
                (struct traffic_flow){1, failed->size});
}

struct recent_flow traffic_recent(struct traffic *traffic, enum traffic_kind kind,
                                  struct position names, enum window window)
{
    int64_t now_ms = steady_ms() - traffic->began_ms;
    if (kind >= TRAFFIC_ALL_IN)
        return windows_read(&traffic->of_node[kind], window, now_ms);
    struct position_key room;
    struct flow_windows idle = {0};
    struct flow_windows *windows = table_get(&traffic->named[kind].by_key, key_of(names, &room));
    return windows_read(windows ? windows : &idle, window, now_ms);
}

struct traffic_reads traffic_reads(const struct traffic *traffic)
{
    return traffic->reads;
}

const struct table *traffic_in(struct traffic *traffic)
{
    return sweep(traffic, TRAFFIC_IN);
}

const struct table *traffic_out(struct traffic *traffic)
{
    return sweep(traffic, TRAFFIC_OUT);
}
