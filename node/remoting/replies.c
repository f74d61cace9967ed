#include "node/remoting/replies.h"

#include <stdlib.h>

#define OFFSET_HEX_DIGITS 16

void reply_refusal(struct request *request, const struct refusal *refusal)
{
    reply_error(request, code_of_reason(refusal->reason), "%s", refusal->why.text);
}

void reply_with_status(void *request, const struct refusal *refusal)
{
    if (refusal)
        reply_refusal(request, refusal);
    else
        reply_ok(request);
}

void reply_document(struct request *request, struct buffer *body)
{
    reply(request, RES_SUCCESS, NULL, buffer_bytes(body));
    buffer_free(body);
}

void reply_with_keys(struct request *request, const char *name, const struct table *table)
{
    struct buffer body = {0};
    json_open_object(&body);
    json_open_array_field(&body, name);
    TABLE_FOREACH (at, table)
        json_put_text(&body, at.key);
    json_close_array(&body);
    json_close_object(&body);
    reply_document(request, &body);
}

void reply_number(struct request *request, const char *key, int64_t value)
{
    struct fields fields = {0};
    fields_add_int(&fields, key, value);
    reply(request, RES_SUCCESS, &fields, NO_BYTES);
}

const struct json *need_json_body(struct request *request)
{
    struct error err;
    const struct json *root = json_parse(request->frame.body, &err);
    if (root && root->type == JSON_OBJECT)
        return root;
    reply_error(request, RES_INVALID_PARAMETER, "the body of %s is not a JSON object: %s",
                request->type->name, root ? "it is a value of another type" : err.text);
    if (root)
        json_free(root);
    return NULL;
}

/* An offset message id is a host and then the log offset, in hex. */
bool need_offset_of_id(struct request *request, uint64_t *offset)
{
    struct bytes id = frame_field(&request->frame, "msgId");
    char digits[OFFSET_HEX_DIGITS + 1] = {0};
    if (id.size == 2 * OFFSET_HEX_DIGITS || id.size == MESSAGE_ID_MAX_BYTES)
        memcpy(digits, id.data + id.size - OFFSET_HEX_DIGITS, OFFSET_HEX_DIGITS);
    *offset = strtoull(digits, NULL, 16);
    if (strspn(digits, "0123456789ABCDEFabcdef") == OFFSET_HEX_DIGITS && *offset <= INT64_MAX)
        return true;
    reply_error(request, RES_INVALID_PARAMETER, "msgId is not an offset message id");
    return false;
}

size_t json_count(const struct json *parent)
{
    size_t count = 0;
    JSON_FOREACH (item, parent)
        count++;
    return count;
}

const struct json *need_json_list(struct request *request, const char *name,
                                  const struct json **list)
{
    const struct json *body = need_json_body(request);
    if (!body)
        return NULL;
    *list = json_field(body, name);
    size_t count = *list && (*list)->type == JSON_ARRAY ? json_count(*list) : 0;
    if (count > 0 && count <= LIST_MAX_ITEMS)
        return body;
    reply_error(request, RES_INVALID_PARAMETER, "%s must be an array of 1 to %d items", name,
                LIST_MAX_ITEMS);
    json_free(body);
    return NULL;
}

struct position need_position(struct field_reader *reader)
{
    struct position position;
    position.topic = need_text(reader, "topic");
    position.group = need_text(reader, "consumerGroup");
    position.queue_id = (int32_t)need_int(reader, "queueId", INT32_MIN, INT32_MAX);
    return position;
}

void write_message_queue(struct buffer *out, struct bytes broker_name, struct bytes topic,
                         int32_t queue_id)
{
    json_open_object(out);
    json_put_text_field(out, "brokerName", broker_name);
    json_put_int_field(out, "queueId", queue_id);
    json_put_text_field(out, "topic", topic);
    json_close_object(out);
}
