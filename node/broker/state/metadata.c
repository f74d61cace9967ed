#include "node/broker/state/metadata.h"

bool metadata_check_read(const struct metadata *metadata, const struct node_settings *settings,
                         struct position position, bool exact, const struct group **group,
                         const struct topic **topic, struct refusal *refusal)
{
    if (!(settings->permission & PERM_READ))
        return refuse(refusal, REASON_FORBIDDEN,
                      "no permission: this node's brokerPermission forbids reading");
    if (!deletions_check_open(metadata->deletions, position, refusal))
        return false;
    *group = groups_need(metadata->groups, position.group, refusal);
    if (!*group)
        return false;
    if (!(*group)->may_consume)
        return refuse(refusal, REASON_FORBIDDEN, "no permission: group %.*s has consumeEnable off",
                      BYTES_ARG(position.group));
    *topic = topics_need(metadata->topics, position.topic, refusal);
    if (!*topic)
        return false;
    if (!((*topic)->permission & PERM_READ))
        return refuse(refusal, REASON_FORBIDDEN, "no permission: topic %.*s is not readable",
                      BYTES_ARG(position.topic));
    if (position.queue_id >= (*topic)->read_queues || (exact && position.queue_id < 0))
        return refuse(refusal, REASON_BAD_ARGUMENT,
                      "queueId %d is illegal: topic %.*s has %d queues to read", position.queue_id,
                      BYTES_ARG(position.topic), (*topic)->read_queues);
    return true;
}
