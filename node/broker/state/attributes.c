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
    {"reserve.time", "-1"},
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
    free(table_put(attributes, key, bytes_duplicate(value)));
    return true;
}

/* current and the result are JSON objects of texts; current may be absent. */
static bool change_attributes(struct bytes current, struct bytes changes, struct buffer *out,
                              struct refusal *refusal)
{
    if (changes.size > ATTRIBUTES_MAX_BYTES)
        return refuse(refusal, REASON_BAD_ARGUMENT, "the attributes are over %d bytes",
                      ATTRIBUTES_MAX_BYTES);
    struct table attributes = {0};
    const struct json *before = current.size ? json_parse(current, &refusal->why) : NULL;
    JSON_FOREACH (member, before)
        free(table_put(&attributes, json_text(member->key), bytes_duplicate(member->text)));
    if (before)
        json_free(before);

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
    bool ok = change_attributes(NO_BYTES, changes, &unused, refusal);
    buffer_free(&unused);
    return ok;
}

bool attributes_put_topic(struct topics *topics, struct topic topic, struct bytes changes,
                          struct refusal *refusal)
{
    const struct topic *old = topics_find(topics, topic.name);
    struct buffer attributes = {0};
    bool ok = change_attributes(old ? old->attributes : NO_BYTES, changes, &attributes, refusal);
    topic.attributes = buffer_bytes(&attributes);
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
