/* common/json.h: JSON as fastjson writes it, where a key may also be a bare number or an object. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define JSON_MAX_DEPTH 32
/* A document holds at most this many keys and values, or one for every so many of its bytes. */
#define JSON_MAX_VALUES ((size_t)2 << 20)
#define JSON_BYTES_PER_VALUE 8

enum json_type {
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
};

struct json {
    enum json_type type;
    struct bytes text;        /* A scalar's text, unescaped and NUL-terminated. */
    const struct json *key;   /* Set on the members of an object. */
    const struct json *first; /* The first item or member. */
    const struct json *next;
};

/* The result owns its text, and lives until json_free. A leading BOM is skipped. */
const struct json *json_parse(struct bytes input, struct error *err);
void json_free(const struct json *root);

/* Each of these takes NULL or a value of another type, and answers with the fallback, NULL or
 * NO_BYTES. Numbers and booleans may be quoted. */
const struct json *json_field(const struct json *object, const char *key);
int64_t json_int(const struct json *value, int64_t fallback);
bool json_bool(const struct json *value, bool fallback);
struct bytes json_text(const struct json *value);
int64_t json_int_field(const struct json *object, const char *key, int64_t fallback);
bool json_bool_field(const struct json *object, const char *key, bool fallback);
struct bytes json_text_field(const struct json *object, const char *key);

static inline const struct json *json_first(const struct json *parent)
{
    return parent ? parent->first : NULL;
}
#define JSON_FOREACH(item, parent)                                                                 \
    for (const struct json *item = json_first(parent); (item); (item) = (item)->next)

/* Compact output. Commas follow from what the buffer ends with, so it holds one document only. */
void json_open_object(struct buffer *out);
void json_close_object(struct buffer *out);
void json_open_array(struct buffer *out);
void json_close_array(struct buffer *out);
void json_put_key(struct buffer *out, struct bytes key);
/* Makes a key of the number or object just written. */
void json_end_key(struct buffer *out);
void json_put_text(struct buffer *out, struct bytes value);
void json_put_int(struct buffer *out, int64_t value);
void json_put_double(struct buffer *out, double value);
void json_put_bool(struct buffer *out, bool value);
/* A parsed value, with everything in it. */
void json_put_value(struct buffer *out, const struct json *value);
/* A value that is JSON already. */
void json_put_raw(struct buffer *out, struct bytes value);
void json_put_text_field(struct buffer *out, const char *key, struct bytes value);
void json_put_int_field(struct buffer *out, const char *key, int64_t value);
void json_put_bool_field(struct buffer *out, const char *key, bool value);
void json_open_object_field(struct buffer *out, const char *key);
void json_open_array_field(struct buffer *out, const char *key);
