#include "node/broker/consume/subscriptions.h"

#include "common/clock.h"
#include "common/memory.h"

#define OVERHEAD_BYTES 256
#define OWN_OVERHEAD_BYTES 96

static void subscription_free(void *value)
{
    struct subscription *subscription = value;
    if (!subscription || --subscription->holders)
        return;
    *subscription->total_bytes -= subscription->bytes;
    filter_free(subscription->filter);
    free(subscription->problem);
    buffer_free(&subscription->document);
    buffer_free(&subscription->meaning);
    free(subscription);
}

static void put_meaning(struct buffer *out, const struct subscribed_topic *data)
{
    struct bytes type = data->filter.type;
    buffer_add(out, filter_type_is_tags(type) ? BYTES("TAG") : type);
    buffer_add(out, BYTES(" "));
    buffer_add(out, data->filter.expression);
}

static bool means_the_same(const struct subscription *subscription,
                           const struct subscribed_topic *data)
{
    struct buffer meaning = {0};
    put_meaning(&meaning, data);
    bool same = bytes_equal(buffer_bytes(&meaning), buffer_bytes(&subscription->meaning));
    buffer_free(&meaning);
    return same;
}

static struct subscription *subscription_new(const struct subscribed_topic *data,
                                             size_t *total_bytes,
                                             const struct node_settings *settings)
{
    struct subscription *subscription = NEW(struct subscription);
    subscription->version = data->version;
    subscription->holders = 1;
    json_put_value(&subscription->document, data->document);
    put_meaning(&subscription->meaning, data);
    struct refusal refusal;
    if (!filter_parse(settings, data->filter.type, data->filter.expression, &subscription->filter,
                      &refusal)) {
        subscription->problem = NEW(struct refusal);
        *subscription->problem = refusal;
    }
    /* The topic's name is in the document, and is a key too. */
    subscription->bytes = OVERHEAD_BYTES + 2 * subscription->document.capacity +
                          subscription->meaning.capacity + filter_memory(subscription->filter) +
                          (subscription->problem ? sizeof refusal : 0);
    subscription->total_bytes = total_bytes;
    *total_bytes += subscription->bytes;
    return subscription;
}

bool subscriptions_update(struct subscriptions *subscriptions,
                          const struct consumer_heartbeat *consumer, bool alone,
                          const struct node_settings *settings, bool *changed)
{
    bool complete = true;
    bool differs = false;
    *changed = false;
    struct table before = subscriptions->by_topic;
    subscriptions->by_topic = (struct table){0};
    for (size_t i = 0; i < consumer->topic_count; i++) {
        const struct subscribed_topic *data = &consumer->topics[i];
        struct bytes topic = data->topic;
        if (topic.size == 0 || table_get(&subscriptions->by_topic, topic))
            continue;
        struct subscription *kept = table_remove(&before, topic);
        size_t room = SUBSCRIPTIONS_MAX_BYTES + (kept ? kept->bytes : 0);
        int64_t version = data->version;
        bool same = kept && means_the_same(kept, data);
        differs |= !same;
        bool outdated = !kept || kept->problem || kept->version < version ||
                        (alone && (kept->version > version || !same));
        if (outdated && *subscriptions->total_bytes >= room) {
            complete = false;
        } else if (outdated) {
            *changed |= !kept;
            subscription_free(kept);
            kept = subscription_new(data, subscriptions->total_bytes, settings);
        }
        if (kept)
            table_put(&subscriptions->by_topic, topic, kept);
    }
    *changed |= before.count > 0;
    if (!alone && (differs || *changed))
        subscriptions->differed_ms = steady_ms();
    table_clear(&before, subscription_free);
    return complete;
}

static void own_free(void *value)
{
    struct own_subscription *own = value;
    *own->shared->total_bytes -= own->bytes;
    subscription_free(own->shared);
    free(own);
}

void subscriptions_clear_own(struct table *own)
{
    table_clear(own, own_free);
}

bool subscriptions_update_own(struct subscriptions *subscriptions, struct table *own,
                              const struct consumer_heartbeat *consumer,
                              const struct node_settings *settings)
{
    /* On a full node, a member may still take back the room that it frees here. */
    size_t room_to_share = MAX_OF(SUBSCRIPTIONS_MAX_BYTES, *subscriptions->total_bytes);
    subscriptions_clear_own(own);
    for (size_t i = 0; i < consumer->topic_count; i++) {
        const struct subscribed_topic *data = &consumer->topics[i];
        struct bytes topic = data->topic;
        if (topic.size == 0 || table_get(own, topic))
            continue;
        struct subscription *shared = table_get(&subscriptions->by_topic, topic);
        bool shares = shared && means_the_same(shared, data);
        if (*subscriptions->total_bytes >= (shares ? room_to_share : SUBSCRIPTIONS_MAX_BYTES))
            return false;
        if (shares)
            shared->holders++;
        else
            shared = subscription_new(data, subscriptions->total_bytes, settings);
        struct own_subscription *entry = NEW(struct own_subscription);
        *entry = (struct own_subscription){data->version, shared, OWN_OVERHEAD_BYTES + topic.size};
        *subscriptions->total_bytes += entry->bytes;
        table_put(own, topic, entry);
    }
    return true;
}

void subscriptions_free(void *value)
{
    struct subscriptions *subscriptions = value;
    table_clear(&subscriptions->by_topic, subscription_free);
    table_clear(&subscriptions->pulled, free);
    free(subscriptions);
}
