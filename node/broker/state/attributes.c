#include "node/broker/state/attributes.h"

#include "common/json.h"
#include "common/memory.h"
#include "common/random.h"

/* Attributes that would ask for another kind of store, with the one value that we honour. */
static const struct {
    const char *key;
    const char *value;
} fixed_attributes[] = {
    {"queue.type", "SimpleCQ"},
    {"cleanup.policy", "DELETE"},
};

static bool check_message_type(struct bytes value, struct refusal *refusal)
{
    enum message_type type;
    if (!message_type_parse(value, &type))
        return refuse(refusal, REASON_BAD_ARGUMENT,
                      "the attribute %s takes NORMAL, FIFO, DELAY, TRANSACTION, PRIORITY or MIXED",
                      MESSAGE_TYPE_ATTRIBUTE);
    return type != MESSAGE_LITE ||
           refuse(refusal, REASON_BAD_ARGUMENT, "lite topics are not supported");
}

static bool check_attribute(struct bytes key, struct bytes value, struct refusal *refusal)
{
    if (bytes_equal(key, BYTES(MESSAGE_TYPE_ATTRIBUTE)))
        return check_message_type(value, refusal);
    if (bytes_start_with(key, BYTES(KEEP_ATTRIBUTE_PREFIX)))
        return keep_rule_check_attribute(key, value, refusal);
    int64_t window_ms = 0;
    if (bytes_equal(key, BYTES(DUPLICATE_WINDOW_ATTRIBUTE)))
        return (bytes_to_int(value, &window_ms) && window_ms >= 0 &&
                window_ms <= DUPLICATE_WINDOW_MAX_MS) ||
               refuse(refusal, REASON_BAD_ARGUMENT, "the attribute %s takes 0 to %lld",
                      DUPLICATE_WINDOW_ATTRIBUTE, DUPLICATE_WINDOW_MAX_MS);
    for (size_t i = 0; i < COUNT_OF(fixed_attributes); i++)
        if (bytes_equal(key, bytes_of(fixed_attributes[i].key)))
            return bytes_equal(value, bytes_of(fixed_attributes[i].value)) ||
                   refuse(refusal, REASON_BAD_ARGUMENT, "the attribute %s can only be %s",
                          fixed_attributes[i].key, fixed_attributes[i].value);
    return refuse(refusal, REASON_BAD_ARGUMENT, "the attribute %.*s is not supported",
                  BYTES_ARG(key));
}

/* A topic has one time. A new one is meant for this broker, but a repeat of the old one is not. */
static void make_way_for_time(struct table *attributes, struct bytes key, struct bytes value)
{
    static const char *const keys[] = {KEEP_HOURS_ATTRIBUTE, KEEP_MS_ATTRIBUTE};
    if (!bytes_equal(key, bytes_of(keys[0])) && !bytes_equal(key, bytes_of(keys[1])))
        return;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char *old = table_remove(attributes, bytes_of(keys[i]));
        if (old && !(bytes_equal(key, bytes_of(keys[i])) && bytes_equal(value, bytes_of(old))))
            free(table_remove(attributes, BYTES(KEEP_ENFORCED_ATTRIBUTE)));
        free(old);
    }
}

static bool apply_change(struct table *attributes, struct bytes change, struct refusal *refusal)
{
    struct bytes key = NO_BYTES;
    struct bytes value = bytes_after(change, 1);
    bytes_split(&value, '=', &key);
    if (change.data[0] == '-' && key.size && value.size == 0) {
        free(table_remove(attributes, key));
        return true;
    }
    if (change.data[0] != '+' || key.size == 0 || value.size == 0)
        return refuse(refusal, REASON_BAD_ARGUMENT,
                      "the attribute \"%.*s\" is neither +key=value nor -key", BYTES_ARG(change));
    if (!check_attribute(key, value, refusal))
        return false;
    make_way_for_time(attributes, key, value);
    free(table_put(attributes, key, bytes_duplicate(value)));
    return true;
}

/* The result is a JSON object of texts. old may be NULL. */
static bool change_attributes(const struct topic *old, struct bytes changes, struct buffer *out,
                              struct refusal *refusal)
{
    if (changes.size > ATTRIBUTES_MAX_BYTES)
        return refuse(refusal, REASON_BAD_ARGUMENT, "the attributes are over %d bytes",
                      ATTRIBUTES_MAX_BYTES);
    struct table attributes = {0};
    struct bytes current = old ? old->attributes : NO_BYTES;
    const struct json *before = current.size ? json_parse(current, &refusal->why) : NULL;
    JSON_FOREACH (member, before)
        free(table_put(&attributes, json_text(member->key), bytes_duplicate(member->text)));
    if (before)
        json_free(before);
    if (old && old->keep.ms && !old->keep.is_ours)
        free(table_put(&attributes, BYTES(KEEP_ENFORCED_ATTRIBUTE), text_duplicate("false")));

    bool ok = true;
    for (struct bytes change; ok && bytes_split(&changes, ',', &change);)
        ok = bytes_trim(change).size == 0 || apply_change(&attributes, bytes_trim(change), refusal);
    json_open_object(out);
    TABLE_FOREACH (at, &attributes)
        json_put_text_field(out, (const char *)at.key.data, bytes_of(at.value));
    json_close_object(out);
    table_clear(&attributes, free);
    return ok;
}

bool attributes_check(struct bytes changes, struct refusal *refusal)
{
    struct buffer unused = {0};
    bool ok = change_attributes(NULL, changes, &unused, refusal);
    buffer_free(&unused);
    return ok;
}

bool attributes_preview_keep(const struct topic *topic, struct bytes changes,
                             struct keep_rule *rule, struct refusal *refusal)
{
    struct buffer attributes = {0};
    bool ok = change_attributes(topic, changes, &attributes, refusal);
    *rule = keep_rule_changed(&topic->keep, buffer_bytes(&attributes));
    buffer_free(&attributes);
    return ok;
}

bool attributes_put_topic(struct topics *topics, struct topic topic, struct bytes changes,
                          struct refusal *refusal)
{
    const struct topic *old = topics_find(topics, topic.name);
    struct buffer attributes = {0};
    bool ok = change_attributes(old, changes, &attributes, refusal);
    topic.attributes = buffer_bytes(&attributes);
    topic.keep = keep_rule_changed(old ? &old->keep : NULL, topic.attributes);
    if (ok && (topic.keep.bytes || (topic.keep.ms && topic.keep.is_enforced)))
        ok = topics_check_may_keep(topics, refusal);
    topic.duplicate_window_id = 0;
    if (ok && attributes.data &&
        memmem(attributes.data, attributes.size, DUPLICATE_WINDOW_ATTRIBUTE,
               sizeof DUPLICATE_WINDOW_ATTRIBUTE - 1))
        topic.duplicate_window_id =
            old && old->duplicate_window_id ? old->duplicate_window_id : (int64_t)random_id();
    ok = ok && topics_put(topics, &topic, refusal);
    buffer_free(&attributes);
    return ok;
}
