#include "admin/client/inventory/traits.h"

#include "admin/client/topics.h"
#include "common/message_type.h"

#define QUEUES_MAX 65536
#define INHERITS 1
#define HOUR_MS INT64_C(3600000)
#define RETRY_POLICY "groupRetryPolicy"
#define BACKOFF "backoff."

/* By the two bits of a permission. */
static const char *const allowed[] = {"none", "write", "read", "both", NULL};

enum {
    ROW_QUEUES,
    ROW_WRITE_QUEUES,
    ROW_ALLOW,
    ROW_TEMPLATE,
    ROW_MULTI_TAG
};

const struct trait_row topic_rows[] = {
    [ROW_QUEUES] = {"queues", TRAIT_NUMBER, "readQueueNums", -1, QUEUES_MAX},
    [ROW_WRITE_QUEUES] = {"writeQueues", TRAIT_NUMBER, "writeQueueNums", -1, QUEUES_MAX},
    [ROW_ALLOW] = {"allow", TRAIT_CHOICE, NULL, 3, .choices = allowed},
    [ROW_TEMPLATE] = {"template", TRAIT_FLAG},
    [ROW_MULTI_TAG] = {"multiTag", TRAIT_FLAG},
    {"ordered", TRAIT_FLAG, "order"},
    {"sysFlag", TRAIT_NUMBER, "topicSysFlag", 0, INT32_MAX},
    {"attributes", TRAIT_TEXTS},
    {NULL},
};

enum {
    ROW_PAUSED
};

const struct trait_row consumer_group_rows[] = {
    [ROW_PAUSED] = {"paused", TRAIT_FLAG},
    {"retries", TRAIT_NUMBER, "retryMaxTimes", 16, INT32_MAX},
    {"fifo", TRAIT_FLAG, "consumeMessageOrderly"},
    {"broadcast", TRAIT_FLAG, "consumeBroadcastEnable", true},
    {"fromStart", TRAIT_FLAG, "consumeFromMinEnable", true},
    {"notify", TRAIT_FLAG, "notifyConsumerIdsChangedEnable", true},
    {"retryQueues", TRAIT_NUMBER, "retryQueueNums", 1, QUEUES_MAX},
    {"brokerId", TRAIT_NUMBER, "brokerId", 0, INT64_MAX},
    {"brokerIdWhenSlow", TRAIT_NUMBER, "whichBrokerWhenConsumeSlowly", 1, INT64_MAX},
    {"timeoutMinutes", TRAIT_NUMBER, "consumeTimeoutMinute", 15, INT32_MAX},
    {"sysFlag", TRAIT_NUMBER, "groupSysFlag", 0, INT32_MAX},
    {"retryDelaysMs", TRAIT_NUMBERS, .max = INT64_MAX},
    {"backoff", TRAIT_COUNTS, .max = INT64_MAX},
    {"pop", TRAIT_COUNTS, .max = INT32_MAX},
    {"attributes", TRAIT_TEXTS},
    {NULL},
};

static const struct {
    const char *name;
    int64_t usual;
} backoff_members[] = {{"initial", 5000}, {"max", 7200000}, {"multiplier", 2}};

struct bytes traits_get(const struct sorted_map *traits, struct bytes key)
{
    const struct sorted_entry *entry = sorted_get(&traits->view, key);
    return entry ? sorted_value(entry) : NO_BYTES;
}

int64_t traits_number(const struct sorted_map *traits, const char *key, int64_t fallback)
{
    int64_t number;
    return bytes_to_int(traits_get(traits, bytes_of(key)), &number) ? number : fallback;
}

void traits_put(struct sorted_map *traits, const char *prefix, struct bytes name, struct bytes text)
{
    struct buffer key = {0};
    buffer_add(&key, bytes_of(prefix));
    buffer_add(&key, name);
    sorted_put(traits, sorted_entry_new(buffer_bytes(&key), text, 0));
    buffer_free(&key);
}

static struct bytes text_of(const struct trait_row *row, int64_t value,
                            char room[DECIMAL_MAX_BYTES])
{
    if (row->type == TRAIT_FLAG)
        return bytes_of(value ? "true" : "false");
    if (row->type == TRAIT_CHOICE)
        return bytes_of(row->choices[value]);
    return (struct bytes){(uint8_t *)room, format_decimal(room, value)};
}

void traits_put_value(struct sorted_map *traits, const struct trait_row *row, int64_t value)
{
    char room[DECIMAL_MAX_BYTES];
    if (value != row->usual)
        traits_put(traits, row->key, NO_BYTES, text_of(row, value, room));
}

static int64_t value_of(const struct sorted_map *traits, const struct trait_row *row)
{
    struct bytes text = traits_get(traits, bytes_of(row->key));
    if (text.data && row->type == TRAIT_FLAG)
        return bytes_equal(text, BYTES("true"));
    for (int64_t i = 0; row->choices && row->choices[i]; i++)
        if (bytes_equal(text, bytes_of(row->choices[i])))
            return i;
    return traits_number(traits, row->key, row->usual);
}

static void add_shown(const struct trait_row *row, const struct sorted_map *traits,
                      struct bytes key, struct buffer *out)
{
    char room[DECIMAL_MAX_BYTES];
    struct bytes text = traits_get(traits, key);
    while (row && row->key && !bytes_equal(key, bytes_of(row->key)))
        row++;
    if (!text.data && row == &topic_rows[ROW_WRITE_QUEUES])
        text = traits_get(traits, BYTES("queues"));
    else if (!text.data && row && row->key && row->type <= TRAIT_CHOICE && row->usual >= 0)
        text = text_of(row, row->usual, room);
    buffer_add(out, text.data ? text : BYTES("none"));
}

bool traits_describe_change(const struct trait_row *rows, const struct sorted_map *before,
                            const struct sorted_map *after, struct buffer *out)
{
    struct sorted_map keys = {0};
    const struct sorted_map *sides[] = {before, after};
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        SORTED_FOREACH (entry, &sides[i]->view)
            if (!bytes_equal(traits_get(sides[1 - i], sorted_key(entry)), sorted_value(entry)))
                traits_put(&keys, "", sorted_key(entry), NO_BYTES);
    const char *separator = "";
    SORTED_FOREACH (entry, &keys.view) {
        buffer_printf(out, "%s%.*s: ", separator, BYTES_ARG(sorted_key(entry)));
        add_shown(rows, before, sorted_key(entry), out);
        buffer_add(out, BYTES(" -> "));
        add_shown(rows, after, sorted_key(entry), out);
        separator = ", ";
    }
    sorted_clear(&keys);
    return *separator;
}

/* A group's document may have come as a change, whose attributes have signs. */
static void read_members(const struct trait_row *rows, const struct json *config,
                         struct sorted_map *traits)
{
    for (const struct trait_row *row = rows; row->key; row++)
        if (row->member)
            traits_put_value(traits, row,
                             row->type == TRAIT_FLAG
                                 ? json_bool_field(config, row->member, row->usual)
                                 : MAX_OF(json_int_field(config, row->member, row->usual), 0));
    JSON_FOREACH (member, json_field(config, "attributes")) {
        struct bytes name = json_text(member->key);
        if (name.size && name.data[0] != '-' && json_text(member).size)
            traits_put(traits, TRAIT_ATTRIBUTES, bytes_after(name, name.data[0] == '+'),
                       json_text(member));
    }
}

void traits_complete_topic(struct sorted_map *traits)
{
    int64_t queues = traits_number(traits, "queues", DEFAULT_QUEUES);
    traits_put_value(traits, &topic_rows[ROW_QUEUES], queues);
    if (traits_number(traits, "writeQueues", -1) == queues)
        sorted_remove(traits, BYTES("writeQueues"));
}

void traits_of_topic(const struct json *config, struct sorted_map *traits)
{
    int64_t permission = json_int_field(config, "perm", ROUTE_READABLE | ROUTE_WRITABLE);
    read_members(topic_rows, config, traits);
    traits_put_value(traits, &topic_rows[ROW_ALLOW],
                     (permission & (ROUTE_READABLE | ROUTE_WRITABLE)) / ROUTE_WRITABLE);
    traits_put_value(traits, &topic_rows[ROW_TEMPLATE], permission & INHERITS);
    traits_put_value(traits, &topic_rows[ROW_MULTI_TAG],
                     bytes_equal(json_text_field(config, "topicFilterType"), BYTES("MULTI_TAG")));
    /* Apache's reserve.time deletes nothing from the log, and must not start to in a copy. */
    if (traits_number(traits, TRAIT_ATTRIBUTES "reserve.time", 0) > 0 &&
        !json_bool_field(config, "gantryKeeps", false))
        traits_put(traits, TRAIT_ENFORCED, NO_BYTES, BYTES("false"));
    traits_complete_topic(traits);
}

void traits_change_topic(struct sorted_map *traits, int queues, int permissions)
{
    traits_put_value(traits, &topic_rows[ROW_QUEUES], queues);
    sorted_remove(traits, BYTES("writeQueues"));
    if (!permissions)
        return;
    sorted_remove(traits, BYTES("allow"));
    traits_put_value(traits, &topic_rows[ROW_ALLOW], permissions / ROUTE_WRITABLE);
}

static void put_backoff(struct sorted_map *traits, const char *name, int64_t value)
{
    char room[DECIMAL_MAX_BYTES];
    traits_put(traits, BACKOFF, bytes_of(name),
               (struct bytes){(uint8_t *)room, format_decimal(room, MAX_OF(value, 0))});
}

static int64_t backoff_of(const struct sorted_map *traits, size_t index, int64_t fallback)
{
    char key[sizeof BACKOFF "multiplier"] = BACKOFF;
    memcpy(key + strlen(BACKOFF), backoff_members[index].name, strlen(backoff_members[index].name));
    return traits_number(traits, key, fallback);
}

void traits_of_consumer_group(const struct json *config, struct sorted_map *traits)
{
    read_members(consumer_group_rows, config, traits);
    traits_put_value(traits, &consumer_group_rows[ROW_PAUSED],
                     !json_bool_field(config, "consumeEnable", true));
    const struct json *policy = json_field(config, RETRY_POLICY);
    if (bytes_equal(json_text_field(policy, "type"), BYTES("EXPONENTIAL"))) {
        for (size_t i = 0; i < COUNT_OF(backoff_members); i++)
            put_backoff(traits, backoff_members[i].name,
                        json_int_field(json_field(policy, "exponentialRetryPolicy"),
                                       backoff_members[i].name, backoff_members[i].usual));
        return;
    }
    struct buffer delays = {0};
    JSON_FOREACH (step, json_field(json_field(policy, "customizedRetryPolicy"), "next")) {
        buffer_add(&delays, delays.size ? BYTES(", ") : NO_BYTES);
        buffer_add_decimal(&delays, MAX_OF(json_int(step, 0), 0));
    }
    if (delays.size)
        traits_put(traits, "retryDelaysMs", NO_BYTES, buffer_bytes(&delays));
    buffer_free(&delays);
}

bool traits_complete_consumer_group(struct sorted_map *traits, struct error *err)
{
    size_t given = 0, known = 0;
    SORTED_FOREACH (entry, &traits->view)
        given += bytes_start_with(sorted_key(entry), BYTES(BACKOFF));
    for (size_t i = 0; given && i < COUNT_OF(backoff_members); i++) {
        known += backoff_of(traits, i, -1) >= 0;
        put_backoff(traits, backoff_members[i].name,
                    backoff_of(traits, i, backoff_members[i].usual));
    }
    if (known < given)
        return error_set(err, "backoff takes initial, max and multiplier");
    return !given || !traits_get(traits, BYTES("retryDelaysMs")).data ||
           error_set(err, "choose either backoff or retryDelaysMs");
}

bool traits_are_ordered(const struct sorted_map *topic)
{
    struct bytes type = traits_get(topic, BYTES(TRAIT_ATTRIBUTES MESSAGE_TYPE_ATTRIBUTE));
    return traits_get(topic, BYTES("ordered")).data || message_type_of_topic(type) == MESSAGE_FIFO;
}

int64_t traits_write_queues(const struct sorted_map *topic)
{
    return traits_number(topic, "writeQueues", traits_number(topic, "queues", 0));
}

int64_t traits_keep_ms(const struct sorted_map *topic)
{
    int64_t hours = traits_number(topic, TRAIT_ATTRIBUTES "reserve.time", 0);
    if (hours > 0)
        return hours > INT64_MAX / HOUR_MS ? INT64_MAX : hours * HOUR_MS;
    return MAX_OF(traits_number(topic, TRAIT_ATTRIBUTES "reserve.ms", 0), 0);
}

void traits_copy_keep_time(const struct sorted_map *from, struct sorted_map *to)
{
    static const char *const keys[] = {TRAIT_ATTRIBUTES "reserve.time",
                                       TRAIT_ATTRIBUTES "reserve.ms", TRAIT_ENFORCED};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct bytes value = traits_get(from, bytes_of(keys[i]));
        if (value.data)
            traits_put(to, keys[i], NO_BYTES, value);
        else
            sorted_remove(to, bytes_of(keys[i]));
    }
}

int traits_permission(const struct sorted_map *topic)
{
    return (int)(value_of(topic, &topic_rows[ROW_ALLOW]) * ROUTE_WRITABLE +
                 value_of(topic, &topic_rows[ROW_TEMPLATE]));
}

static struct bytes attribute_name(const struct sorted_entry *entry)
{
    struct bytes key = sorted_key(entry), prefix = BYTES(TRAIT_ATTRIBUTES);
    return bytes_start_with(key, prefix) && !bytes_equal(key, BYTES(TRAIT_ENFORCED))
               ? bytes_after(key, prefix.size)
               : NO_BYTES;
}

/* A new time takes reserve.enforced away, so that comes last, with every change. */
void traits_add_attribute_changes(const struct sorted_map *before, const struct sorted_map *after,
                                  bool is_ours, struct buffer *out)
{
    SORTED_FOREACH (entry, &before->view)
        if (attribute_name(entry).data && !traits_get(after, sorted_key(entry)).data)
            buffer_printf(out, "%s-%.*s", out->size ? "," : "", BYTES_ARG(attribute_name(entry)));
    SORTED_FOREACH (entry, &after->view)
        if (attribute_name(entry).data &&
            !bytes_equal(traits_get(before, sorted_key(entry)), sorted_value(entry)))
            buffer_printf(out, "%s+%.*s=%.*s", out->size ? "," : "",
                          BYTES_ARG(attribute_name(entry)), BYTES_ARG(sorted_value(entry)));
    struct bytes enforced = traits_get(after, BYTES(TRAIT_ENFORCED));
    const char *separator = out->size ? "," : "";
    if (is_ours && enforced.data)
        buffer_printf(out, "%s+reserve.enforced=%.*s", separator, BYTES_ARG(enforced));
    else if (is_ours && traits_get(before, BYTES(TRAIT_ENFORCED)).data)
        buffer_printf(out, "%s-reserve.enforced", separator);
}

static void write_retry_policy(const struct sorted_map *traits, struct buffer *out)
{
    struct bytes delays = traits_get(traits, BYTES("retryDelaysMs"));
    bool backs_off = backoff_of(traits, 0, -1) >= 0;
    json_open_object_field(out, RETRY_POLICY);
    json_put_text_field(out, "type", bytes_of(backs_off ? "EXPONENTIAL" : "CUSTOMIZED"));
    if (backs_off) {
        json_open_object_field(out, "exponentialRetryPolicy");
        for (size_t i = 0; i < COUNT_OF(backoff_members); i++)
            json_put_int_field(out, backoff_members[i].name, backoff_of(traits, i, 0));
        json_close_object(out);
    } else if (delays.size) {
        json_open_object_field(out, "customizedRetryPolicy");
        json_open_array_field(out, "next");
        json_put_raw(out, delays);
        json_close_array(out);
        json_close_object(out);
    }
    json_close_object(out);
}

/* Apache's broker takes only changes, and ours keeps what it is given. So all are given as new. */
static void write_attributes(const struct sorted_map *traits, const struct json *old,
                             struct buffer *out)
{
    struct sorted_map before = {0};
    struct buffer key = {0};
    traits_of_consumer_group(old, &before);
    json_open_object_field(out, "attributes");
    const struct sorted_map *sides[] = {traits, &before};
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        SORTED_FOREACH (entry, &sides[i]->view) {
            if (!attribute_name(entry).data || (i && traits_get(traits, sorted_key(entry)).data))
                continue;
            key.size = 0;
            buffer_printf(&key, "%c%.*s", i ? '-' : '+', BYTES_ARG(attribute_name(entry)));
            json_put_key(out, buffer_bytes(&key));
            json_put_text(out, i ? BYTES("") : sorted_value(entry));
        }
    json_close_object(out);
    buffer_free(&key);
    sorted_clear(&before);
}

static bool is_written(struct bytes member)
{
    static const char *const others[] = {"groupName", "consumeEnable", RETRY_POLICY, "attributes"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (bytes_equal(member, bytes_of(others[i])))
            return true;
    for (const struct trait_row *row = consumer_group_rows; row->key; row++)
        if (bytes_equal(member, bytes_of(row->member)))
            return true;
    return false;
}

void traits_write_consumer_group(struct bytes name, const struct sorted_map *traits,
                                 const struct json *old, struct buffer *out)
{
    json_open_object(out);
    json_put_text_field(out, "groupName", name);
    json_put_bool_field(out, "consumeEnable", !value_of(traits, &consumer_group_rows[ROW_PAUSED]));
    for (const struct trait_row *row = consumer_group_rows; row->key; row++)
        if (row->member && row->type == TRAIT_FLAG)
            json_put_bool_field(out, row->member, value_of(traits, row));
        else if (row->member)
            json_put_int_field(out, row->member, value_of(traits, row));
    write_retry_policy(traits, out);
    write_attributes(traits, old, out);
    JSON_FOREACH (member, old) {
        if (is_written(json_text(member->key)))
            continue;
        json_put_key(out, json_text(member->key));
        json_put_value(out, member);
    }
    json_close_object(out);
}
