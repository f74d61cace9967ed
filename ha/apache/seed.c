#include "ha/apache/seed.h"

#include "common/json.h"
#include "common/memory.h"
#include "common/remoting/codes.h"
#include "store/recovery/blank.h"

struct seed {
    struct apache_peer *peer;
    struct blank_snapshot *snapshot;
    const struct seed_events *events;
    void *arg;
    const struct json *topics;
    const struct json *topic; /* The one being asked about. */
};

static void on_statistics(void *arg, struct bytes body, const struct error *err);

static void ask_or_finish(struct seed *seed)
{
    if (seed->topic) {
        struct fields fields = {0};
        fields_add(&fields, "topic", json_text(seed->topic->key));
        apache_peer_ask(seed->peer, REQ_GET_TOPIC_STATS_INFO, &fields, on_statistics, seed);
        seed->events->progressed(seed->arg);
        return;
    }
    struct buffer encoded = {0};
    blank_snapshot_encode(seed->snapshot, apache_peer_broker(seed->peer)->hello.history.first,
                          &encoded);
    seed->events->done(seed->arg, buffer_bytes(&encoded), NULL);
    buffer_free(&encoded);
}

/* NULL once it has reported the failure. */
static const struct json *parse_answer(struct seed *seed, struct bytes body,
                                       const struct error *err)
{
    struct error why = err ? *err : (struct error){0};
    const struct json *root = err ? NULL : json_parse(body, &why);
    if (!root) {
        error_context(&why, "cannot learn where its queues stand");
        seed->events->done(seed->arg, NO_BYTES, &why);
    }
    return root;
}

static void on_statistics(void *arg, struct bytes body, const struct error *err)
{
    struct seed *seed = arg;
    const struct json *root = parse_answer(seed, body, err);
    if (!root)
        return;
    JSON_FOREACH (queue, json_field(root, "offsetTable"))
        blank_snapshot_add(seed->snapshot, json_text(seed->topic->key),
                           json_int_field(queue->key, "queueId", -1),
                           json_int_field(queue, "maxOffset", 0));
    json_free(root);
    seed->topic = seed->topic->next;
    ask_or_finish(seed);
}

static void on_topics(void *arg, struct bytes body, const struct error *err)
{
    struct seed *seed = arg;
    const struct json *root = parse_answer(seed, body, err);
    if (!root)
        return;
    seed->topics = root;
    seed->topic = json_first(json_field(root, "topicConfigTable"));
    ask_or_finish(seed);
}

struct seed *seed_start(struct apache_peer *peer, struct store *store,
                        const struct seed_events *events, void *arg)
{
    struct seed *seed = NEW(struct seed);
    *seed = (struct seed){peer, blank_snapshot_new(store), events, arg};
    apache_peer_ask(peer, REQ_GET_ALL_TOPIC_CONFIG, NULL, on_topics, seed);
    return seed;
}

void seed_free(struct seed *seed)
{
    if (!seed)
        return;
    if (seed->topics)
        json_free(seed->topics);
    blank_snapshot_free(seed->snapshot);
    free(seed);
}
