#include <math.h>

#include "common/json.h"

static void separate(struct buffer *out)
{
    uint8_t last = out->size ? out->data[out->size - 1] : ':';
    if (last != '{' && last != '[' && last != ':')
        buffer_add_byte(out, ',');
}

void json_put_raw(struct buffer *out, struct bytes value)
{
    separate(out);
    buffer_add(out, value);
}

void json_open_object(struct buffer *out)
{
    json_put_raw(out, BYTES("{"));
}

void json_close_object(struct buffer *out)
{
    buffer_add_byte(out, '}');
}

void json_open_array(struct buffer *out)
{
    json_put_raw(out, BYTES("["));
}

void json_close_array(struct buffer *out)
{
    buffer_add_byte(out, ']');
}

void json_put_key(struct buffer *out, struct bytes key)
{
    json_put_text(out, key);
    json_end_key(out);
}

void json_end_key(struct buffer *out)
{
    buffer_add_byte(out, ':');
}

static void put_escape(struct buffer *out, uint8_t byte)
{
    static const uint8_t digits[] = "0123456789abcdef";
    buffer_add_byte(out, '\\');
    if (byte < ' ') {
        buffer_add(out, BYTES("u00"));
        buffer_add_byte(out, digits[byte >> 4]);
        byte = digits[byte & 0x0f];
    }
    buffer_add_byte(out, byte);
}

void json_put_text(struct buffer *out, struct bytes value)
{
    json_put_raw(out, BYTES("\""));
    size_t copied = 0;
    for (size_t i = 0; i < value.size; i++) {
        uint8_t byte = value.data[i];
        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        buffer_add(out, (struct bytes){value.data + copied, i - copied});
        put_escape(out, byte);
        copied = i + 1;
    }
    buffer_add(out, bytes_after(value, copied));
    buffer_add_byte(out, '"');
}

void json_put_int(struct buffer *out, int64_t value)
{
    separate(out);
    buffer_add_decimal(out, value);
}

void json_put_double(struct buffer *out, double value)
{
    separate(out);
    if (isfinite(value))
        buffer_printf(out, "%.15g", value);
    else
        buffer_add(out, BYTES("null"));
}

void json_put_bool(struct buffer *out, bool value)
{
    json_put_raw(out, value ? BYTES("true") : BYTES("false"));
}

static void put_children(struct buffer *out, const struct json *parent)
{
    JSON_FOREACH (child, parent) {
        if (child->key) {
            json_put_value(out, child->key);
            json_end_key(out);
        }
        json_put_value(out, child);
    }
}

void json_put_value(struct buffer *out, const struct json *value)
{
    if (!value) {
        json_put_raw(out, BYTES("null"));
    } else if (value->type == JSON_OBJECT) {
        json_open_object(out);
        put_children(out, value);
        json_close_object(out);
    } else if (value->type == JSON_ARRAY) {
        json_open_array(out);
        put_children(out, value);
        json_close_array(out);
    } else if (value->type == JSON_STRING) {
        json_put_text(out, value->text);
    } else {
        json_put_raw(out, value->text);
    }
}

void json_put_text_field(struct buffer *out, const char *key, struct bytes value)
{
    json_put_key(out, bytes_of(key));
    json_put_text(out, value);
}

void json_put_int_field(struct buffer *out, const char *key, int64_t value)
{
    json_put_key(out, bytes_of(key));
    json_put_int(out, value);
}

void json_put_bool_field(struct buffer *out, const char *key, bool value)
{
    json_put_key(out, bytes_of(key));
    json_put_bool(out, value);
}

void json_open_object_field(struct buffer *out, const char *key)
{
    json_put_key(out, bytes_of(key));
    json_open_object(out);
}

void json_open_array_field(struct buffer *out, const char *key)
{
    json_put_key(out, bytes_of(key));
    json_open_array(out);
}
