#include "node/broker/audited.h"

#include "node/broker/state/attributes.h"

static void describe_topic(const struct topics *topics, struct bytes name, struct buffer *out)
{
    const struct topic *topic = topics_find(topics, name);
    if (topic)
        topic_write(topic, PERM_ALL, out);
}

bool audited_put_topic(struct audit_entry *entry, struct topics *topics, const struct topic *topic,
                       struct refusal *refusal)
{
    struct buffer before = {0}, after = {0};
    describe_topic(topics, topic->name, &before);
    audit_announce(entry);
    bool ok = attributes_put_topic(topics, *topic, topic->attributes, refusal);
    describe_topic(topics, topic->name, &after);
    if (ok)
        audit_change(entry, "topic", topic->name, buffer_bytes(&before), buffer_bytes(&after));
    buffer_free(&before);
    buffer_free(&after);
    return ok;
}

void audit_topic_deletion(struct audit_entry *entry, const struct topics *topics, struct bytes name)
{
    struct buffer before = {0};
    describe_topic(topics, name, &before);
    audit_change(entry, "topic", name, buffer_bytes(&before), NO_BYTES);
    buffer_free(&before);
}

void audit_group(struct audit_entry *entry, const struct groups *groups, struct bytes name,
                 const struct json *config)
{
    const struct group *old = groups_find(groups, name);
    struct buffer after = {0};
    if (config)
        json_put_value(&after, config);
    audit_change(entry, "group", name, old ? old->document : NO_BYTES, buffer_bytes(&after));
    buffer_free(&after);
}
