#include "common/json.h"

static bool is_type_or_quoted(const struct json *value, enum json_type type)
{
    return value && (value->type == type || value->type == JSON_STRING);
}

const struct json *json_field(const struct json *object, const char *key)
{
    if (!object || object->type != JSON_OBJECT)
        return NULL;
    struct bytes wanted = bytes_of(key);
    JSON_FOREACH (member, object)
        if (member->key->text.data && bytes_equal(member->key->text, wanted))
            return member;
    return NULL;
}

int64_t json_int(const struct json *value, int64_t fallback)
{
    int64_t number;
    return is_type_or_quoted(value, JSON_NUMBER) && bytes_to_int(value->text, &number) ? number
                                                                                       : fallback;
}

bool json_bool(const struct json *value, bool fallback)
{
    if (!is_type_or_quoted(value, JSON_BOOL))
        return fallback;
    if (bytes_equal_ignoring_case(value->text, BYTES("true")))
        return true;
    return fallback && !bytes_equal_ignoring_case(value->text, BYTES("false"));
}

struct bytes json_text(const struct json *value)
{
    return value && value->type == JSON_STRING ? value->text : NO_BYTES;
}

int64_t json_int_field(const struct json *object, const char *key, int64_t fallback)
{
    return json_int(json_field(object, key), fallback);
}

bool json_bool_field(const struct json *object, const char *key, bool fallback)
{
    return json_bool(json_field(object, key), fallback);
}

struct bytes json_text_field(const struct json *object, const char *key)
{
    return json_text(json_field(object, key));
}
