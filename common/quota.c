#include "common/quota.h"

#include <ctype.h>
#include <inttypes.h>

#include "common/unicode.h"

#define COUNT_MAX INT64_C(1000000000)
#define BYTES_MAX (INT64_C(1) << 40)

const char *const quota_kind_names[QUOTA_KIND_COUNT] = {"topic", "group", "account"};
const char *const quota_limit_names[QUOTA_LIMIT_COUNT] = {
    "sendMessages", "sendBytes", "receiveMessages", "receiveBytes", "connections", "topics"};

/* The first three are also written, the largest first. */
static const struct {
    const char *name;
    int64_t bytes;
} units[] = {{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"GB", 1000000000},
             {"MB", 1000000},  {"kB", 1000},     {"KB", 1000},     {"B", 1}};
#define WRITTEN_UNITS 3

static size_t index_of(const char *const *names, size_t count, struct bytes name)
{
    size_t at = 0;
    while (at < count && !bytes_equal(name, bytes_of(names[at])))
        at++;
    return at;
}

static bool check_name(enum quota_kind kind, struct bytes name, struct error *err)
{
    if (name.size == 0 || name.size > QUOTA_NAME_MAX_BYTES || !utf8_is_valid(name))
        return error_set(err, "a quota's name must be 1 to %d bytes of UTF-8",
                         QUOTA_NAME_MAX_BYTES);
    for (size_t i = 0; i < name.size; i++) {
        if (iscntrl(name.data[i]))
            return error_set(err, "a quota's name cannot hold a control character");
        if (kind != QUOTA_OF_ACCOUNT && !isalnum(name.data[i]) && !strchr("_-%|", name.data[i]))
            return error_set(err, "'%.*s' is no %s name: use letters, digits, '_' and '-'",
                             BYTES_ARG(name), quota_kind_names[kind]);
    }
    return true;
}

bool quota_init(struct quota *quota, struct bytes kind, struct bytes name, struct error *err)
{
    size_t found = index_of(quota_kind_names, QUOTA_KIND_COUNT, kind);
    if (found == QUOTA_KIND_COUNT)
        return error_set(err, "a quota is for a topic, group or account, not '%.*s'",
                         BYTES_ARG(kind));
    *quota = (struct quota){.kind = (enum quota_kind)found};
    if (!check_name(quota->kind, name, err))
        return false;
    memcpy(quota->name, name.data, name.size);
    for (size_t i = 0; i < QUOTA_LIMIT_COUNT; i++)
        quota->limits[i] = QUOTA_UNCHANGED;
    return true;
}

static bool counts_bytes(enum quota_limit limit)
{
    return limit == QUOTA_SEND_BYTES || limit == QUOTA_RECEIVE_BYTES;
}

static bool applies_to(enum quota_limit limit, enum quota_kind kind)
{
    if (limit == QUOTA_RECEIVE_MESSAGES || limit == QUOTA_RECEIVE_BYTES)
        return true;
    return limit < QUOTA_RATE_COUNT ? kind != QUOTA_OF_GROUP : kind == QUOTA_OF_ACCOUNT;
}

/* 0 unless it is a whole number from 1 to the limit's most. */
static int64_t parse_amount(enum quota_limit limit, struct bytes text)
{
    size_t digits = 0;
    while (digits < text.size && isdigit(text.data[digits]))
        digits++;
    struct bytes unit = bytes_trim(bytes_after(text, digits));
    int64_t scale = unit.size ? 0 : 1;
    for (size_t i = 0; counts_bytes(limit) && i < COUNT_OF(units); i++)
        if (bytes_equal(unit, bytes_of(units[i].name)))
            scale = units[i].bytes;
    int64_t number = 0;
    bool fits = scale && bytes_to_int((struct bytes){text.data, digits}, &number) &&
                number <= (counts_bytes(limit) ? BYTES_MAX : COUNT_MAX) / scale;
    return fits ? number * scale : 0;
}

bool quota_set_limit(struct quota *quota, struct bytes limit_name, struct bytes text,
                     struct error *err)
{
    size_t found = index_of(quota_limit_names, QUOTA_LIMIT_COUNT, limit_name);
    if (found == QUOTA_LIMIT_COUNT)
        return error_set(err,
                         "'%.*s' is no limit; those are sendMessages, sendBytes, receiveMessages, "
                         "receiveBytes, connections and topics",
                         BYTES_ARG(limit_name));
    enum quota_limit limit = (enum quota_limit)found;
    const char *name = quota_limit_names[limit];
    if (quota->limits[limit] != QUOTA_UNCHANGED)
        return error_set(err, "%s is given twice", name);
    text = bytes_trim(text);
    if (bytes_equal(text, BYTES("none"))) {
        quota->limits[limit] = 0;
        return true;
    }
    if (!applies_to(limit, quota->kind))
        return error_set(err, "%s is a limit of %s, not of a %s", name,
                         limit < QUOTA_RATE_COUNT ? "a topic or an account" : "an account",
                         quota_kind_names[quota->kind]);
    int64_t amount = parse_amount(limit, text);
    if (amount == 0)
        return error_set(err, "%s must be a whole number from 1 to %s, or none, not '%.*s'", name,
                         counts_bytes(limit) ? "1024GiB, with KiB, MiB, GiB, kB, MB or GB if wanted"
                                             : "1000000000",
                         BYTES_ARG(text));
    quota->limits[limit] = amount;
    return true;
}

bool quota_read(const struct json *document, struct quota *quota, struct error *err)
{
    if (!quota_init(quota, json_text_field(document, "kind"), json_text_field(document, "name"),
                    err))
        return false;
    JSON_FOREACH (member, document) {
        struct bytes key = json_text(member->key);
        if (!bytes_equal(key, BYTES("kind")) && !bytes_equal(key, BYTES("name")) &&
            !quota_set_limit(quota, key, member->text, err))
            return false;
    }
    return true;
}

void quota_complete(struct quota *quota, const struct quota *before)
{
    for (size_t i = 0; i < QUOTA_LIMIT_COUNT; i++)
        if (quota->limits[i] == QUOTA_UNCHANGED)
            quota->limits[i] = before ? MAX_OF(before->limits[i], 0) : 0;
}

bool quota_is_empty(const struct quota *quota)
{
    for (size_t i = 0; i < QUOTA_LIMIT_COUNT; i++)
        if (quota->limits[i] != 0)
            return false;
    return true;
}

static void write_document(const struct quota *quota, bool with_none, struct buffer *out)
{
    json_open_object(out);
    json_put_text_field(out, "kind", bytes_of(quota_kind_names[quota->kind]));
    json_put_text_field(out, "name", bytes_of(quota->name));
    for (size_t i = 0; i < QUOTA_LIMIT_COUNT; i++) {
        if (quota->limits[i] > 0)
            json_put_int_field(out, quota_limit_names[i], quota->limits[i]);
        else if (quota->limits[i] == 0 && with_none)
            json_put_text_field(out, quota_limit_names[i], BYTES("none"));
    }
    json_close_object(out);
}

void quota_write(const struct quota *quota, struct buffer *out)
{
    write_document(quota, false, out);
}

void quota_write_change(const struct quota *quota, struct buffer *out)
{
    write_document(quota, true, out);
}

void quota_add_limit_text(const struct quota *quota, enum quota_limit limit, struct buffer *out)
{
    int64_t amount = quota->limits[limit];
    if (amount <= 0) {
        buffer_add(out, BYTES("none"));
        return;
    }
    for (size_t i = 0; counts_bytes(limit) && i < WRITTEN_UNITS; i++) {
        if (amount % units[i].bytes == 0) {
            buffer_printf(out, "%" PRId64 "%s", amount / units[i].bytes, units[i].name);
            return;
        }
    }
    buffer_printf(out, "%" PRId64, amount);
}
