/* Changing and listing quotas. */
#include "common/remoting/quota_requests.h"
#include "node/remoting/admin/admin.h"

static void handle_change(void *module, struct request *request)
{
    const struct admin *admin = module;
    const struct json *body = need_json_body(request);
    if (!body)
        return;
    struct quota change;
    struct error err;
    bool ok = quota_read(body, &change, &err);
    json_free(body);
    if (!ok) {
        reply_error(request, RES_INVALID_PARAMETER, "%s", err.text);
        return;
    }
    request = request_keep(request);
    struct caller caller = caller_of(admin->remoting, request);
    broker_change_quota(admin->remoting->broker, &caller, &change, reply_with_status, request);
}

static void handle_list(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct buffer body = {0};
    json_open_object(&body);
    json_open_array_field(&body, "quotas");
    broker_write_quotas(admin->remoting->broker, &body);
    json_close_array(&body);
    json_close_object(&body);
    reply_document(request, &body);
}

const struct request_type quota_requests[] = {
    {REQ_CHANGE_QUOTA, "change quota", NEEDS_ADMIN, REQUEST_WRITES, handle_change},
    {REQ_LIST_QUOTAS, "list quotas", NEEDS_ADMIN_READ, 0, handle_list},
    {0},
};
