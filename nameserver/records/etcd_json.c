#include "nameserver/records/etcd_json.h"

#include "common/base64.h"
#include "common/memory.h"

static void put_base64_field(struct buffer *out, const char *field, struct bytes value)
{
    struct buffer text = {0};
    base64_encode(value, &text);
    json_put_text_field(out, field, buffer_bytes(&text));
    buffer_free(&text);
}

bool etcd_entry_field(const struct json *entry, const char *field, struct buffer *out)
{
    return base64_decode(json_text_field(entry, field), out);
}

static void put_operation(struct buffer *out, const char *kind, const char *key, struct bytes value)
{
    json_open_object(out);
    json_open_object_field(out, kind);
    put_base64_field(out, "key", bytes_of(key));
    if (value.data)
        put_base64_field(out, "value", value);
    json_close_object(out);
    json_close_object(out);
}

static void put_branch(struct buffer *out, const char *name, struct etcd_txn txn, bool writes)
{
    json_open_array_field(out, name);
    if (writes)
        put_operation(out, txn.deletes ? "request_delete_range" : "request_put", txn.key,
                      txn.value);
    put_operation(out, "request_range", txn.key, NO_BYTES);
    put_operation(out, "request_range", txn.other_key, NO_BYTES);
    json_close_array(out);
}

/* etcd ignores a field that it does not know, and would then write unconditionally. */
static void put_comparison(struct buffer *out, struct etcd_txn txn)
{
    char digits[DECIMAL_MAX_BYTES];
    struct bytes revision = {(const uint8_t *)digits, format_decimal(digits, txn.revision)};
    json_open_array_field(out, "compare");
    json_open_object(out);
    put_base64_field(out, "key", bytes_of(txn.key));
    json_put_text_field(out, "target", BYTES("MOD"));
    json_put_text_field(out, "result", BYTES("EQUAL"));
    json_put_text_field(out, "mod_revision", revision);
    json_close_object(out);
    json_close_array(out);
}

void etcd_put_txn(struct buffer *out, struct etcd_txn txn)
{
    bool writes = txn.value.data || txn.deletes;
    json_open_object(out);
    if (writes) {
        put_comparison(out, txn);
        put_branch(out, "failure", txn, false);
    }
    put_branch(out, "success", txn, writes);
    json_close_object(out);
}

bool etcd_txn_won(const struct json *answer)
{
    return json_bool_field(answer, "succeeded", false);
}

int64_t etcd_txn_entry(const struct json *answer, struct buffer *value, bool other_key)
{
    bool skip = other_key;
    JSON_FOREACH (response, json_field(answer, "responses")) {
        const struct json *range = json_field(response, "response_range");
        if (!range)
            continue;
        if (skip) {
            skip = false;
            continue;
        }
        const struct json *entry = json_first(json_field(range, "kvs"));
        if (!entry)
            return 0;
        return etcd_entry_field(entry, "value", value) ? json_int_field(entry, "mod_revision", -1)
                                                       : -1;
    }
    return -1;
}

void etcd_put_stale_list(struct buffer *out, const char *prefix)
{
    char *end = text_duplicate(prefix);
    end[strlen(end) - 1]++;
    json_open_object(out);
    put_base64_field(out, "key", bytes_of(prefix));
    put_base64_field(out, "range_end", bytes_of(end));
    json_put_bool_field(out, "serializable", true);
    json_close_object(out);
    free(end);
}

bool etcd_status_is_full(const struct json *answer)
{
    JSON_FOREACH (item, json_field(answer, "errors")) {
        struct bytes text = json_text(item);
        if (text.size && memmem(text.data, text.size, "NOSPACE", strlen("NOSPACE")))
            return true;
    }
    return false;
}
