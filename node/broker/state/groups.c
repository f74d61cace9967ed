#include "node/broker/state/groups.h"

#include "common/memory.h"
#include "node/broker/state/names.h"
#include "node/broker/state/topics.h"

struct groups {
    const struct journal *journal;
    const struct node_settings *settings;
    struct replicated_map *map;
    struct group defaults;
};

static struct group read_config(const struct json *config)
{
    int64_t retry_queues = json_int_field(config, "retryQueueNums", 1);
    int64_t max_retries = json_int_field(config, "retryMaxTimes", 16);
    return (struct group){
        .may_consume = json_bool_field(config, "consumeEnable", true),
        .may_broadcast = json_bool_field(config, "consumeBroadcastEnable", true),
        .notifies_members = json_bool_field(config, "notifyConsumerIdsChangedEnable", true),
        .is_fifo = json_bool_field(config, "consumeMessageOrderly", false),
        .retry_queues = (int32_t)MAX_OF(0, MIN_OF(retry_queues, TOPIC_MAX_QUEUES)),
        .max_retries = (int32_t)MAX_OF(0, MIN_OF(max_retries, INT32_MAX)),
        .broker_id = json_int_field(config, "brokerId", 0),
        .broker_id_when_slow = json_int_field(config, "whichBrokerWhenConsumeSlowly", 1),
    };
}

void group_write_default(struct bytes name, struct buffer *out)
{
    struct group group = read_config(NULL);
    json_open_object(out);
    json_put_int_field(out, "brokerId", group.broker_id);
    json_put_bool_field(out, "consumeBroadcastEnable", group.may_broadcast);
    json_put_bool_field(out, "consumeEnable", group.may_consume);
    json_put_bool_field(out, "consumeFromMinEnable", true);
    json_put_text_field(out, "groupName", name);
    json_put_bool_field(out, "notifyConsumerIdsChangedEnable", group.notifies_members);
    json_put_int_field(out, "retryMaxTimes", group.max_retries);
    json_put_int_field(out, "retryQueueNums", group.retry_queues);
    json_put_int_field(out, "whichBrokerWhenConsumeSlowly", group.broker_id_when_slow);
    json_close_object(out);
}

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    struct error err;
    const struct json *config = json_parse(value, &err);
    struct group *group = parsed;
    *group = read_config(config);
    group->document = value;
    if (config)
        json_free(config);
}

static const struct replicated_map_kind groups_kind = {
    .name = "groups",
    .parsed_bytes = sizeof(struct group),
    .parse = parse,
    .is_hashed = true,
};

struct groups *groups_new(const struct journal *journal, const struct node_settings *settings)
{
    struct groups *groups = NEW(struct groups);
    *groups = (struct groups){journal, settings, NULL, read_config(NULL)};
    groups->map = replicated_map_new(journal, &groups_kind, groups);
    return groups;
}

void groups_free(struct groups *groups)
{
    replicated_map_free(groups->map);
    free(groups);
}

struct replicated_map *groups_replicated_map(const struct groups *groups)
{
    return groups->map;
}

const struct group *groups_find(const struct groups *groups, struct bytes name)
{
    return replicated_map_latest(groups->map, name);
}

static bool check_document(struct bytes name, struct bytes document, struct refusal *refusal)
{
    if (!check_group_name(name, refusal))
        return false;
    if (document.size > GROUP_CONFIG_MAX_BYTES)
        return refuse(refusal, REASON_BAD_ARGUMENT,
                      "the group's settings take %zu bytes, over the limit of %d", document.size,
                      GROUP_CONFIG_MAX_BYTES);
    return true;
}

bool groups_check(const struct json *config, struct refusal *refusal)
{
    struct buffer document = {0};
    json_put_value(&document, config);
    bool ok =
        check_document(json_text_field(config, "groupName"), buffer_bytes(&document), refusal);
    buffer_free(&document);
    return ok;
}

static bool stage(struct groups *groups, struct bytes name, struct bytes document,
                  struct refusal *refusal)
{
    if (!check_document(name, document, refusal))
        return false;
    if (replicated_map_count(groups->map) >= GROUPS_MAX && !groups_find(groups, name))
        return refuse(refusal, REASON_LIMIT_REACHED,
                      "this group of nodes has its limit of %d consumer groups; delete some",
                      GROUPS_MAX);
    replicated_map_put(groups->map, name, document);
    return true;
}

bool groups_stage(struct groups *groups, const struct json *config, struct refusal *refusal)
{
    struct buffer document = {0};
    json_put_value(&document, config);
    bool ok = stage(groups, json_text_field(config, "groupName"), buffer_bytes(&document), refusal);
    buffer_free(&document);
    return ok;
}

/* Apache's tools consume under these names without creating them. */
static bool is_tool_group(struct bytes name)
{
    return bytes_equal(name, BYTES("TOOLS_CONSUMER")) ||
           bytes_start_with(name, BYTES("CID_RMQ_SYS_"));
}

const struct group *groups_need(struct groups *groups, struct bytes name, struct refusal *refusal)
{
    const struct group *group = groups_find(groups, name);
    if (group)
        return group;
    if (!check_group_name(name, refusal))
        return NULL;
    if (is_tool_group(name))
        return &groups->defaults;
    if (!groups->settings->auto_create_groups) {
        refuse(refusal, REASON_NO_SUCH_GROUP,
               "group %.*s does not exist, and autoCreateSubscriptionGroup is off",
               BYTES_ARG(name));
        return NULL;
    }
    if (!journal_admits(groups->journal, refusal))
        return &groups->defaults;

    struct buffer document = {0};
    group_write_default(name, &document);
    bool staged = stage(groups, name, buffer_bytes(&document), refusal);
    buffer_free(&document);
    /* If the flush is refused, the consumer is still served, and its next request tries again. */
    if (staged)
        (void)replicated_map_flush(groups->map, refusal);
    return staged ? &groups->defaults : NULL;
}
