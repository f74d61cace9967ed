#include "admin/client/message.h"

#include "common/base64.h"
#include "common/inflate.h"
#include "common/json.h"
#include "common/memory.h"
#include "common/unicode.h"
#include "store/properties.h"

static struct bytes copy_to(uint8_t **at, struct bytes bytes)
{
    struct bytes copy = {*at, bytes.size};
    if (bytes.size)
        *at = mempcpy(*at, bytes.data, bytes.size);
    return copy;
}

void message_list_add(struct message_list *list, const char *broker_name,
                      const struct record *record)
{
    uint8_t *at = allocate(record->topic.size + record->properties.size + record->body.size + 1);
    struct found_message message = {text_duplicate(broker_name), at, *record};
    message.record.topic = copy_to(&at, record->topic);
    message.record.properties = copy_to(&at, record->properties);
    message.record.body = copy_to(&at, record->body);
    list->messages = reallocate(list->messages, list->count + 1, sizeof message);
    list->messages[list->count++] = message;
}

int message_compare(const struct found_message *a, const struct found_message *b)
{
    if (a->record.store_ms != b->record.store_ms)
        return a->record.store_ms < b->record.store_ms ? -1 : 1;
    int order = strcmp(a->broker_name, b->broker_name);
    return order ? order
                 : (a->record.offset > b->record.offset) - (a->record.offset < b->record.offset);
}

static int compare_messages(const void *left, const void *right)
{
    return message_compare(left, right);
}

void message_list_keep(struct message_list *list, size_t count, bool newest)
{
    if (list->count == 0)
        return;
    qsort(list->messages, list->count, sizeof *list->messages, compare_messages);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct found_message message = list->messages[i];
        if (newest ? list->count - i <= count : i < count) {
            list->messages[kept++] = message;
        } else {
            free(message.broker_name);
            free(message.encoded);
        }
    }
    list->count = kept;
}

void message_list_free(struct message_list *list)
{
    message_list_keep(list, 0, false);
    free(list->messages);
    *list = (struct message_list){0};
}

bool message_body(const struct record *record, struct buffer *room, struct bytes *body,
                  struct error *err)
{
    *body = record->body;
    if (!(record->sys_flag & SYS_COMPRESSED))
        return true;
    if (!inflate_body(record->sys_flag, record->body, room, err))
        return false;
    *body = buffer_bytes(room);
    return true;
}

static struct bytes offset_id(const struct record *record, char room[MESSAGE_ID_MAX_BYTES])
{
    return (struct bytes){(uint8_t *)room,
                          record_message_id(&record->store_host, record->offset, room)};
}

struct bytes message_id(const struct record *record, char room[MESSAGE_ID_MAX_BYTES])
{
    struct bytes key = properties_get(record->properties, BYTES("UNIQ_KEY"));
    return key.size ? key : offset_id(record, room);
}

void json_put_repaired(struct buffer *out, struct bytes text)
{
    struct buffer repaired = {0};
    for (uint32_t code_point; text.size;)
        utf8_add(&repaired, utf8_next(&text, &code_point) ? code_point : 0xFFFD);
    json_put_text(out, buffer_bytes(&repaired));
    buffer_free(&repaired);
}

static void put_body(struct buffer *out, struct bytes body, size_t max_bytes)
{
    json_put_int_field(out, "size", (int64_t)body.size);
    bool is_text = utf8_is_valid(body);
    if (body.size > max_bytes) {
        body.size = max_bytes;
        while (is_text && (body.data[body.size] & 0xC0) == 0x80)
            body.size--;
    }
    if (is_text) {
        json_put_text_field(out, "body", body);
        return;
    }
    struct buffer text = {0};
    base64_encode(body, &text);
    json_put_text_field(out, "bodyBase64", buffer_bytes(&text));
    buffer_free(&text);
}

void message_put_json(struct buffer *out, const char *broker_name, const struct record *record,
                      size_t max_body_bytes)
{
    char id[MESSAGE_ID_MAX_BYTES], born_host[ADDRESS_MAX_BYTES];
    host_format(&record->born_host, born_host);
    json_open_object(out);
    json_put_key(out, BYTES("id"));
    json_put_repaired(out, message_id(record, id));
    json_put_text_field(out, "offsetId", offset_id(record, id));
    json_put_key(out, BYTES("topic"));
    json_put_repaired(out, record->topic);
    json_put_text_field(out, "broker", bytes_of(broker_name));
    json_put_int_field(out, "queue", record->queue_id);
    json_put_int_field(out, "offset", (int64_t)record->queue_offset);
    json_put_int_field(out, "storedMs", record->store_ms);
    json_put_int_field(out, "bornMs", record->born_ms);
    json_put_text_field(out, "bornHost", bytes_of(born_host));
    json_put_int_field(out, "retries", record->reconsume_times);
    json_open_object_field(out, "properties");
    struct bytes rest = record->properties, name, value, body;
    while (properties_next(&rest, &name, &value)) {
        json_put_repaired(out, name);
        json_end_key(out);
        json_put_repaired(out, value);
    }
    json_close_object(out);

    struct buffer room = {0};
    struct error err;
    if (message_body(record, &room, &body, &err))
        put_body(out, body, max_body_bytes);
    else
        json_put_text_field(out, "bodyError", bytes_of(err.text));
    buffer_free(&room);
    json_close_object(out);
}

void message_list_put_json(const struct message_list *list, size_t max_body_bytes,
                           struct buffer *out)
{
    json_open_array(out);
    for (size_t i = 0; i < list->count; i++)
        message_put_json(out, list->messages[i].broker_name, &list->messages[i].record,
                         max_body_bytes);
    json_close_array(out);
}
