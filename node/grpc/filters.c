#include "node/grpc/filters.h"

#include "common/json.h"
#include "common/memory.h"

#define FILTER_SQL 2
#define SHOWN_TOPICS_MAX 4096

struct filter_text filter_of_pb(const Pb__FilterExpression *filter)
{
    if (!filter || (filter->type != FILTER_SQL && filter->expression.len == 0))
        return (struct filter_text){BYTES("TAG"), BYTES("*")};
    return (struct filter_text){filter->type == FILTER_SQL ? BYTES("SQL92") : BYTES("TAG"),
                                bytes_of_pb(filter->expression)};
}

/* NULL if the texts cannot be shown. */
static const struct json *describe(const struct subscribed_topic *subscribed)
{
    struct buffer text = {0};
    json_open_object(&text);
    json_put_text_field(&text, "topic", subscribed->topic);
    json_put_text_field(&text, "expressionType", subscribed->filter.type);
    json_put_text_field(&text, "subString", subscribed->filter.expression);
    json_put_int_field(&text, "subVersion", subscribed->version);
    json_close_object(&text);
    struct error err;
    const struct json *document = json_parse(buffer_bytes(&text), &err);
    buffer_free(&text);
    return document;
}

struct subscription_list subscription_list_read(const Pb__Subscription *subscription)
{
    size_t count = MIN_OF(subscription->n_subscriptions, SHOWN_TOPICS_MAX);
    struct subscription_list list = {allocate_zeroed(count + 1, sizeof *list.topics)};
    for (size_t i = 0; i < count; i++) {
        const Pb__SubscriptionEntry *entry = subscription->subscriptions[i];
        struct subscribed_topic subscribed = {resource_name(entry->topic),
                                              filter_of_pb(entry->expression)};
        struct refusal refused_when_used;
        if (check_topic_name(subscribed.topic, &refused_when_used))
            subscribed.document = describe(&subscribed);
        if (subscribed.document)
            list.topics[list.count++] = subscribed;
    }
    return list;
}

void subscription_list_free(struct subscription_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        json_free(list->topics[i].document);
    free(list->topics);
}
