#include "node/broker/consume/subscriptions.h"

#include "common/clock.h"
#include "common/memory.h"

#define OVERHEAD_BYTES 256
#define OWN_OVERHEAD_BYTES 96

static const char *const consume_types[] = {"CONSUME_ACTIVELY", "CONSUME_PASSIVELY", "CONSUME_POP"};
static const char *const message_models[] = {"BROADCASTING", "CLUSTERING"};
static const char *const starting_points[] = {
    "CONSUME_FROM_LAST_OFFSET",  "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST",
    "CONSUME_FROM_MIN_OFFSET",   "CONSUME_FROM_MAX_OFFSET",
    "CONSUME_FROM_FIRST_OFFSET", "CONSUME_FROM_TIMESTAMP"};

/* Java and Go send an enum's name, C++ its ordinal. */
static const char *read_enum(const struct json *value, const char *const *names, size_t count,
                             size_t fallback)
{
    for (size_t i = 0; i < count; i++)
        if (bytes_equal(json_text(value), bytes_of(names[i])) || json_int(value, -1) == (int64_t)i)
            return names[i];
    return names[fallback];
}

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

static void put_meaning(struct buffer *out, const struct json *data)
{
    struct bytes type = json_text_field(data, "expressionType");
    buffer_add(out, filter_type_is_tags(type) ? BYTES("TAG") : type);
    buffer_add(out, BYTES(" "));
    buffer_add(out, json_text_field(data, "subString"));
}

static bool means_the_same(const struct subscription *subscription, const struct json *data)
{
    struct buffer meaning = {0};
    put_meaning(&meaning, data);
    bool same = bytes_equal(buffer_bytes(&meaning), buffer_bytes(&subscription->meaning));
    buffer_free(&meaning);
    return same;
}

static struct subscription *subscription_new(const struct json *data, size_t *total_bytes,
                                             const struct node_settings *settings)
{
    struct subscription *subscription = NEW(struct subscription);
    subscription->version = json_int_field(data, "subVersion", 0);
    subscription->holders = 1;
    json_put_value(&subscription->document, data);
    put_meaning(&subscription->meaning, data);
    struct refusal refusal;
    if (!filter_parse(settings, json_text_field(data, "expressionType"),
                      json_text_field(data, "subString"), &subscription->filter, &refusal)) {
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

void subscriptions_set_mode(struct subscriptions *subscriptions, const struct json *consumer)
{
    subscriptions->consume_type =
        read_enum(json_field(consumer, "consumeType"), consume_types, COUNT_OF(consume_types), 1);
    subscriptions->message_model = read_enum(json_field(consumer, "messageModel"), message_models,
                                             COUNT_OF(message_models), 1);
    subscriptions->consume_from = read_enum(json_field(consumer, "consumeFromWhere"),
                                            starting_points, COUNT_OF(starting_points), 0);
    subscriptions->broadcast = subscriptions->message_model == message_models[0];
    subscriptions->used_ms = steady_ms();
}

bool subscriptions_update(struct subscriptions *subscriptions, const struct json *consumer,
                          bool alone, const struct node_settings *settings, bool *changed)
{
    bool complete = true;
    bool differs = false;
    *changed = false;
    struct table before = subscriptions->by_topic;
    subscriptions->by_topic = (struct table){0};
    JSON_FOREACH (data, json_field(consumer, "subscriptionDataSet")) {
        struct bytes topic = json_text_field(data, "topic");
        if (topic.size == 0 || table_get(&subscriptions->by_topic, topic))
            continue;
        struct subscription *kept = table_remove(&before, topic);
        size_t room = SUBSCRIPTIONS_MAX_BYTES + (kept ? kept->bytes : 0);
        int64_t version = json_int_field(data, "subVersion", 0);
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
                              const struct json *consumer, const struct node_settings *settings)
{
    subscriptions_clear_own(own);
    JSON_FOREACH (data, json_field(consumer, "subscriptionDataSet")) {
        struct bytes topic = json_text_field(data, "topic");
        if (topic.size == 0 || table_get(own, topic))
            continue;
        if (*subscriptions->total_bytes >= SUBSCRIPTIONS_MAX_BYTES)
            return false;
        struct subscription *shared = table_get(&subscriptions->by_topic, topic);
        if (shared && means_the_same(shared, data))
            shared->holders++;
        else
            shared = subscription_new(data, subscriptions->total_bytes, settings);
        struct own_subscription *entry = NEW(struct own_subscription);
        *entry = (struct own_subscription){json_int_field(data, "subVersion", 0), shared,
                                           OWN_OVERHEAD_BYTES + topic.size};
        *subscriptions->total_bytes += entry->bytes;
        table_put(own, topic, entry);
    }
    return true;
}

void subscriptions_free(void *value)
{
    struct subscriptions *subscriptions = value;
    table_clear(&subscriptions->by_topic, subscription_free);
    free(subscriptions);
}
