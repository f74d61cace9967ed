#include "node/requests.h"

#include "store/read.h"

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

static void dispatch_again(void *request)
{
    request_dispatch_again(request);
}

void retry_when_warm(struct store *store, struct request *request)
{
    store_warm(store, dispatch_again, request_keep(request));
}

bool need_record(struct store *store, struct request *request, uint64_t offset,
                 struct record *record, struct slice *slice)
{
    struct error err;
    enum read_status status = store_read_record(store, offset, 0, record, slice, &err);
    if (status == READ_COLD)
        retry_when_warm(store, request);
    else if (status == READ_DAMAGED)
        reply_error(request, RES_SYSTEM_ERROR, "%s", err.text);
    else if (status == READ_GONE)
        reply_error(request, RES_SYSTEM_ERROR, "no message starts at commitlog offset %llu",
                    (unsigned long long)offset);
    return status == READ_OK;
}

static const char hex_digits[] = "0123456789abcdef";

struct bytes format_origin(const struct host *host, char room[FORWARDED_FOR_MAX_BYTES])
{
    uint8_t raw[FORWARDED_FOR_MAX_BYTES / 2];
    size_t size = 2 + (host->ipv6 ? 16 : 4);
    store_be16(raw, host->port);
    memcpy(raw + 2, host->ip, sizeof host->ip);
    for (size_t i = 0; i < size; i++) {
        room[2 * i] = hex_digits[raw[i] >> 4];
        room[2 * i + 1] = hex_digits[raw[i] & 15];
    }
    return (struct bytes){(uint8_t *)room, 2 * size};
}

struct host request_origin(const struct request *request)
{
    struct bytes text = frame_field(&request->frame, FORWARDED_FOR);
    if (text.size != 12 && text.size != FORWARDED_FOR_MAX_BYTES)
        return *peer_host(request->to.peer);
    uint8_t raw[FORWARDED_FOR_MAX_BYTES / 2] = {0};
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(hex_digits, text.data[i], 16);
        raw[i / 2] = (uint8_t)(raw[i / 2] << 4 | (digit ? digit - hex_digits : 0));
    }
    struct host host = {.ipv6 = text.size == FORWARDED_FOR_MAX_BYTES, .port = load_be16(raw)};
    memcpy(host.ip, raw + 2, sizeof host.ip);
    return host;
}
