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
