#include "node/broker/traffic/traffic.h"

#include "common/memory.h"

#define FIRST_SWEEP_AT 1024

struct flows {
    struct table by_key;
    size_t sweep_at;
};

struct traffic {
    const struct journal *journal;
    const struct metadata *metadata;
    struct flows in;
    struct flows out;
    struct traffic_flow *last_in; /* Spares a run of sends to one topic their look-ups. */
    struct buffer last_topic;
};

struct traffic *traffic_new(const struct journal *journal, const struct metadata *metadata)
{
    struct traffic *traffic = NEW(struct traffic);
    *traffic = (struct traffic){journal, metadata};
    return traffic;
}

void traffic_free(struct traffic *traffic)
{
    table_clear(&traffic->in.by_key, free);
    table_clear(&traffic->out.by_key, free);
    buffer_free(&traffic->last_topic);
    free(traffic);
}

/* A slave serves groups that it has no record of. */
static bool still_exists(const struct traffic *traffic, struct position names)
{
    const struct metadata *metadata = traffic->metadata;
    return topics_find(metadata->topics, names.topic) &&
           (!names.group.size || !journal_is_master(traffic->journal) ||
            groups_find(metadata->groups, names.group));
}

static const struct table *sweep(struct traffic *traffic, struct flows *flows)
{
    TABLE_FOREACH (at, &flows->by_key) {
        struct position names =
            flows == &traffic->in ? (struct position){at.key} : position_of_key(at.key);
        if (!still_exists(traffic, names))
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
