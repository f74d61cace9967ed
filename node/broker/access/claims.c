#include "node/broker/access/claims.h"

#include "common/json.h"
#include "node/broker/state/names.h"

/* Where a request has its names: in header fields, or else in a JSON body. Each must be the very
 * field that the handler reads. */
struct claims {
    int code;
    enum right right;
    const char *topic;
    const char *group;
    bool (*judge_body)(const struct account *account, const struct json *body, struct error *why);
};

static bool may_use_group(const struct account *account, struct bytes group, struct error *why)
{
    return grants_allow(&account->groups, group, RIGHT_SUB) ||
           error_set(why, "account %s has no SUB on group %.*s", account->name, BYTES_ARG(group));
}

/* A retry topic goes with its group. */
static bool may_use_topic(const struct account *account, struct bytes topic, enum right right,
                          struct error *why)
{
    if (bytes_start_with(topic, BYTES(RETRY_PREFIX)))
        return may_use_group(account, bytes_after(topic, sizeof RETRY_PREFIX - 1), why);
    /* These hold the delayed and undecided messages of every topic. */
    if (topic_is_closed(topic) && right == RIGHT_SUB && !account_need_admin(account, why))
        return error_hint(why, "topic %.*s is the broker's own", BYTES_ARG(topic));
    return grants_allow(&account->topics, topic, right) ||
           error_set(why, "account %s has no %s on topic %.*s", account->name,
                     right == RIGHT_PUB ? "PUB" : "SUB", BYTES_ARG(topic));
}

/* Whether the account may consume the topic of each item. */
static bool may_consume_each(const struct account *account, const struct json *items,
                             const char *key, struct error *why)
{
    JSON_FOREACH (item, items)
        if (!may_use_topic(account, json_text_field(item, key), RIGHT_SUB, why))
            return false;
    return true;
}

static bool judge_heartbeat(const struct account *account, const struct json *body,
                            struct error *why)
{
    JSON_FOREACH (consumer, json_field(body, "consumerDataSet"))
        if (!may_use_group(account, json_text_field(consumer, "groupName"), why) ||
            !may_consume_each(account, json_field(consumer, "subscriptionDataSet"), "topic", why))
            return false;
    return true;
}

static bool judge_locks(const struct account *account, const struct json *body, struct error *why)
{
    return may_use_group(account, json_text_field(body, "consumerGroup"), why) &&
           may_consume_each(account, json_field(body, "mqSet"), "topic", why);
}

static bool judge_assignment(const struct account *account, const struct json *body,
                             struct error *why)
{
    return may_use_group(account, json_text_field(body, "consumerGroup"), why) &&
           may_use_topic(account, json_text_field(body, "topic"), RIGHT_SUB, why);
}

static bool judge_acks(const struct account *account, const struct json *body, struct error *why)
{
    const struct json *acks = json_field(body, "acks");
    JSON_FOREACH (set, acks)
        if (!may_use_group(account, json_text_field(set, "c"), why))
            return false;
    return may_consume_each(account, acks, "t", why);
}

/* The busiest first. */
static const struct claims known_claims[] = {
    {REQ_SEND_MESSAGE_V2, RIGHT_PUB, "b"},
    {REQ_SEND_BATCH_MESSAGE, RIGHT_PUB, "b"},
    {REQ_SEND_MESSAGE, RIGHT_PUB, "topic"},
    {REQ_PULL_MESSAGE, RIGHT_SUB, "topic", "consumerGroup"},
    {REQ_LITE_PULL_MESSAGE, RIGHT_SUB, "topic", "consumerGroup"},
    {REQ_POP_MESSAGE, RIGHT_SUB, "topic", "consumerGroup"},
    {REQ_ACK_MESSAGE, RIGHT_SUB, "topic", "consumerGroup"},
    {REQ_CHANGE_MESSAGE_INVISIBLETIME, RIGHT_SUB, "topic", "consumerGroup"},
    {REQ_UPDATE_CONSUMER_OFFSET, RIGHT_SUB, "topic", "consumerGroup"},
    {REQ_QUERY_CONSUMER_OFFSET, RIGHT_SUB, "topic", "consumerGroup"},
    {REQ_SEND_REPLY_MESSAGE_V2, RIGHT_PUB, "b"},
    {REQ_SEND_REPLY_MESSAGE, RIGHT_PUB, "topic"},
    {REQ_RECALL_MESSAGE, RIGHT_PUB, "topic"},
    {REQ_QUERY_MESSAGE, RIGHT_SUB, "topic"},
    {REQ_GET_CONSUMER_LIST_BY_GROUP, .group = "consumerGroup"},
    {REQ_GET_CONSUME_STATS, .group = "consumerGroup"},
    {REQ_GET_SUBSCRIPTIONGROUP_CONFIG, .group = "group"},
    {REQ_HEART_BEAT, .judge_body = judge_heartbeat},
    {REQ_LOCK_BATCH_MQ, .judge_body = judge_locks},
    {REQ_UNLOCK_BATCH_MQ, .judge_body = judge_locks},
    {REQ_QUERY_ASSIGNMENT, .judge_body = judge_assignment},
    {REQ_BATCH_ACK_MESSAGE, .judge_body = judge_acks},
    /* Their handlers check the topic of the record that they name. */
    {REQ_CONSUMER_SEND_MSG_BACK, .group = "group"},
    {REQ_END_TRANSACTION},
};

static bool judge_body(const struct claims *claims, const struct account *account,
                       struct bytes text, struct error *why)
{
    const struct json *body = json_parse(text, why);
    if (!body)
        return error_context(why, "the body is not JSON");
    bool ok = claims->judge_body(account, body, why);
    json_free(body);
    return ok;
}

static bool judge(const struct claims *claims, const struct account *account,
                  const struct frame *frame, struct error *why)
{
    if (claims->judge_body)
        return judge_body(claims, account, frame->body, why);
    return (!claims->group || may_use_group(account, frame_field(frame, claims->group), why)) &&
           (!claims->topic ||
            may_use_topic(account, frame_field(frame, claims->topic), claims->right, why));
}

bool judge_claims(const struct account *account, const struct request *request, struct error *why)
{
    const struct frame *frame = &request->frame;
    for (size_t i = 0; i < COUNT_OF(known_claims); i++)
        if (known_claims[i].code == request->type->code)
            return judge(&known_claims[i], account, frame, why);
    /* A producer leaves with no consumer group. */
    if (request->type->code == REQ_UNREGISTER_CLIENT) {
        struct bytes group = frame_field(frame, "consumerGroup");
        return group.size == 0 || may_use_group(account, group, why);
    }
    return request->type->needs == NEEDS_ACCOUNT || account_need_admin(account, why);
}

bool need_topic_right(const struct journal *journal, const struct request *request,
                      struct bytes topic, enum right right, struct refusal *refusal)
{
    struct error why;
    return !access_is_on(journal->access) ||
           may_use_topic(access_caller(journal->access, request), topic, right, &why) ||
           refuse(refusal, RES_NO_PERMISSION, "no permission: %s", why.text);
}

bool member_may_publish(const struct journal *journal, const struct group_member *member,
                        struct bytes topic)
{
    struct error unused;
    const struct account *account =
        access_client(journal->access, peer_host(member->peer), member->access_key);
    return may_use_topic(account, topic, RIGHT_PUB, &unused);
}
