/* Whole tables, in the shapes of Apache's files. Its slaves poll these, and tools show them. */
#include "node/remoting/admin/admin.h"

static const struct replicated_map *map_for(const struct admin *admin, int code)
{
    switch (code) {
    case REQ_GET_ALL_TOPIC_CONFIG:
        return topics_replicated_map(admin->metadata->topics);
    case REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG:
        return groups_replicated_map(admin->metadata->groups);
    case REQ_GET_ALL_CONSUMER_OFFSET:
        return offsets_replicated_map(admin->metadata->offsets);
    default:
        return modes_replicated_map(admin->modes);
    }
}

static void handle_map(void *module, struct request *request)
{
    struct buffer body = {0};
    replicated_map_write_document(map_for(module, request->type->code), &body);
    reply_document(request, &body);
}

static void handle_levels(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct buffer body = {0};
    delay_describe_levels(admin->delay, &body);
    reply_document(request, &body);
}

static void handle_timers(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct buffer body = {0};
    if (delay_describe_timers(admin->delay, &body))
        reply_document(request, &body);
    else
        reply_error(request, RES_SERVICE_NOT_AVAILABLE,
                    "only a master that has loaded its timers knows their progress");
}

const struct request_type document_requests[] = {
    {REQ_GET_ALL_TOPIC_CONFIG, "get all topics", NEEDS_ADMIN, 0, handle_map},
    {REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG, "get all groups", NEEDS_ADMIN, 0, handle_map},
    {REQ_GET_ALL_CONSUMER_OFFSET, "get all offsets", NEEDS_ADMIN, 0, handle_map},
    {REQ_GET_ALL_MESSAGE_REQUEST_MODE, "get request modes", NEEDS_ADMIN, 0, handle_map},
    {REQ_GET_ALL_DELAY_OFFSET, "delay offsets", NEEDS_ADMIN, 0, handle_levels},
    {REQ_GET_TIMER_CHECK_POINT, "timer progress", NEEDS_ADMIN, 0, handle_timers},
    {0},
};
