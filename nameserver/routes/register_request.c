#include "nameserver/routes/register_request.h"

#include <libdeflate.h>

#include "common/inflate.h"
#include "common/memory.h"
#include "common/message_type.h"
#include "common/unicode.h"
#include "ha/nameserver_requests.h"

#define DEFAULT_TIMEOUT_MS 120000
#define MAX_TIMEOUT_MS 86400000
#define ZLIB_FIRST_BYTE 0x78
#define MAX_LISTED_TOPICS 1000000

bool route_text_check(const char *what, struct bytes text, struct error *err)
{
    if (text.size == 0 || text.size > NAME_MAX_BYTES || !utf8_is_valid(text))
        return error_set(err, "%s must be 1 to %d bytes of UTF-8", what, NAME_MAX_BYTES);
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < ' ' || strchr("\"\\,{}", text.data[i]))
            return error_set(err, "%s cannot hold a control character or any of \" \\ , { }", what);
    return true;
}

struct registered_queues queues_from_json(const struct json *object)
{
    return (struct registered_queues){
        .read_count = json_int_field(object, "readQueueNums", 0),
        .write_count = json_int_field(object, "writeQueueNums", 0),
        .perm = json_int_field(object, "perm", 0),
        .sys_flag = json_int_field(object, "topicSysFlag", 0),
        .message_type = message_type_of_topic(
            json_text_field(json_field(object, "attributes"), MESSAGE_TYPE_ATTRIBUTE)),
    };
}

struct data_version data_version_from_json(const struct json *object)
{
    return (struct data_version){
        .counter = json_int_field(object, "counter", 0),
        .timestamp = json_int_field(object, "timestamp", 0),
        .state = json_int_field(object, "stateVersion", 0),
    };
}

static bool add_topic(struct register_request *out, struct listed_topic topic, struct error *err)
{
    size_t count = out->topic_count;
    if (count == MAX_LISTED_TOPICS)
        return error_set(err, "more than %d topics are listed", MAX_LISTED_TOPICS);
    if (topic.name.size == 0 || topic.name.size > NAME_MAX_BYTES)
        return error_set(err, "a topic needs a name of 1 to %d bytes", NAME_MAX_BYTES);
    if ((count & (count - 1)) == 0) /* Doubles at each power of two. */
        out->topics = reallocate(out->topics, MAX_OF(count * 2, 1), sizeof topic);
    out->topics[out->topic_count++] = topic;
    return true;
}

static bool read_plain_body(struct bytes body, struct register_request *out, struct error *err)
{
    out->document = json_parse(body, err);
    if (!out->document)
        return false;
    const struct json *wrapper = json_field(out->document, "topicConfigSerializeWrapper");
    if (!wrapper)
        return error_set(err, "the body has no topicConfigSerializeWrapper");
    out->version = data_version_from_json(json_field(wrapper, "dataVersion"));
    out->has_static_topics = json_first(json_field(wrapper, "topicQueueMappingInfoMap")) != NULL;
    JSON_FOREACH (topic, json_field(wrapper, "topicConfigTable")) {
        if (!add_topic(out, (struct listed_topic){json_text(topic->key), queues_from_json(topic)},
                       err))
            return false;
    }
    return true;
}

static bool take_count(struct bytes *rest, uint32_t *count)
{
    if (rest->size < sizeof *count)
        return false;
    *count = load_be32(rest->data);
    *rest = bytes_after(*rest, sizeof *count);
    return true;
}

static bool take_part(struct bytes *rest, struct bytes *part)
{
    uint32_t size;
    if (!take_count(rest, &size) || size > rest->size)
        return false;
    *part = (struct bytes){rest->data, size};
    *rest = bytes_after(*rest, size);
    return true;
}

static bool take_number(struct bytes *line, int64_t *number)
{
    struct bytes word;
    return bytes_split(line, ' ', &word) && bytes_to_int(word, number);
}

/* Each part follows its length: the version as JSON, a count of topics, a line for each that starts
 * "name read write perm", the filter servers, and from 5.x a count of static topics. */
static bool read_compressed_body(struct bytes body, struct register_request *out, struct error *err)
{
    if (!inflate_body(CODEC_ZLIB, body, &out->inflated, err))
        return false;
    struct bytes rest = buffer_bytes(&out->inflated);
    struct bytes part;
    uint32_t count;
    if (!take_part(&rest, &part) || !take_count(&rest, &count))
        return error_set(err, "the compressed body is cut short");
    out->document = json_parse(part, err);
    if (!out->document)
        return false;
    out->version = data_version_from_json(out->document);

    for (uint32_t i = 0; i < count; i++) {
        struct listed_topic topic = {0};
        if (!take_part(&rest, &part) || !bytes_split(&part, ' ', &topic.name) ||
            !take_number(&part, &topic.queues.read_count) ||
            !take_number(&part, &topic.queues.write_count) ||
            !take_number(&part, &topic.queues.perm))
            return error_set(err, "topic %u of the compressed body cannot be read", i + 1);
        if (!add_topic(out, topic, err))
            return false;
    }
    out->has_static_topics = take_part(&rest, &part) && take_count(&rest, &count) && count > 0;
    return true;
}

static bool read_fields(const struct frame *frame, struct register_request *out, struct error *err)
{
    struct field_reader reader = {frame};
    out->cluster = need_text(&reader, "clusterName");
    out->group = need_text(&reader, "brokerName");
    out->outside_address = need_text(&reader, "brokerAddr");
    struct bytes inside = frame_field(frame, FIELD_INSIDE_ADDRESS);
    out->address = inside.size ? inside : out->outside_address;
    out->ha_address = frame_field(frame, "haServerAddr");
    out->group_address = frame_field(frame, FIELD_GROUP_ADDRESS);
    out->id = need_int(&reader, "brokerId", INT64_MIN, INT64_MAX);
    out->term = optional_int(&reader, FIELD_TERM, NO_TERM, INT64_MAX, NO_TERM);
    out->node_id = (uint64_t)optional_int(&reader, FIELD_NODE_ID, INT64_MIN, INT64_MAX, 0);
    out->timeout_ms =
        optional_int(&reader, "heartbeatTimeoutMillis", 1, MAX_TIMEOUT_MS, DEFAULT_TIMEOUT_MS);
    out->is_stale = frame_bool(frame, FIELD_STALE, false);
    out->has_lease = frame_bool(frame, FIELD_HAS_LEASE, out->id == 0);
    out->grpc_port = (uint16_t)optional_int(&reader, FIELD_GRPC_PORT, 0, UINT16_MAX, 0);
    out->outside_grpc_port =
        (uint16_t)optional_int(&reader, FIELD_OUTSIDE_GRPC_PORT, 0, UINT16_MAX, 0);
    out->takes_spread_polls = frame_bool(frame, FIELD_TAKES_SPREAD_POLLS, false);
    out->full = frame_bool(frame, FIELD_FULL, false) && frame->body.size > 0;
    if (reader.bad_key)
        return error_set(err, "%s %s", reader.bad_key, reader.problem);
    return route_text_check("clusterName", out->cluster, err) &&
           route_text_check("brokerName", out->group, err) &&
           route_text_check("brokerAddr", out->outside_address, err) &&
           route_text_check(FIELD_INSIDE_ADDRESS, out->address, err) &&
           (!out->ha_address.size || route_text_check("haServerAddr", out->ha_address, err)) &&
           (!out->group_address.size ||
            route_text_check(FIELD_GROUP_ADDRESS, out->group_address, err));
}

bool register_request_decode(const struct frame *frame, struct register_request *out,
                             struct error *err)
{
    *out = (struct register_request){0};
    if (!read_fields(frame, out, err))
        return false;
    struct bytes body = frame->body;
    int64_t crc = frame_int(frame, "bodyCrc32", 0);
    if (crc != 0 && crc != (libdeflate_crc32(0, body.data, body.size) & INT32_MAX))
        return error_set(err, "the body does not match bodyCrc32");
    if (body.size == 0)
        return true;
    /* With compressedRegister, a 5.x broker compresses the body but says that it has not. */
    bool compressed = frame_bool(frame, "compressed", false) || body.data[0] == ZLIB_FIRST_BYTE;
    return compressed ? read_compressed_body(body, out, err) : read_plain_body(body, out, err);
}

void register_request_free(struct register_request *registration)
{
    free(registration->topics);
    json_free(registration->document);
    buffer_free(&registration->inflated);
}
