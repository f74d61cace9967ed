/* Whole tables, in the shapes of Apache's files. Its slaves poll these, and tools show them. */
#include "common/memory.h"
#include "node/apache/mirror.h"
#include "node/remoting/admin/admin.h"

struct listed_document {
    struct request *request;
    struct content *content;
    struct buffer body;
};

static void write_body(void *arg)
{
    struct listed_document *listed = arg;
    content_append(listed->content, &listed->body);
}

static void answer(void *arg)
{
    struct listed_document *listed = arg;
    reply_document(listed->request, &listed->body);
    content_free(listed->content);
    free(listed);
}

static void handle_document(void *module, struct request *request)
{
    const struct admin *admin = module;
    if (reply_if_listings_wait(admin->listings, request))
        return;
    const struct apache_document *document =
        takeover_document(admin->takeover, document_polled_by(request->type->code));
    struct content *content = document->kind->write(document, false);
    if (!content) {
        reply_error(request, RES_SERVICE_NOT_AVAILABLE,
                    "only a master that has loaded its timers knows their progress");
        return;
    }
    struct listed_document *listed = NEW(struct listed_document);
    *listed = (struct listed_document){request_keep(request), content};
    listings_run(admin->listings, write_body, answer, listed);
}

static void handle_groups(void *module, struct request *request)
{
    if (sees_only_own_groups(module, request))
        reply_with_own_groups(module, request);
    else
        handle_document(module, request);
}

const struct request_type document_requests[] = {
    {REQ_GET_ALL_TOPIC_CONFIG, "get all topics", NEEDS_ADMIN_READ, 0, handle_document},
    {REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG, "get all groups", NEEDS_ADMIN_READ, REQUEST_LISTS_GROUPS,
     handle_groups},
    {REQ_GET_ALL_CONSUMER_OFFSET, "get all offsets", NEEDS_ADMIN_READ, 0, handle_document},
    {REQ_GET_ALL_MESSAGE_REQUEST_MODE, "get request modes", NEEDS_ADMIN_READ, 0, handle_document},
    {REQ_GET_ALL_DELAY_OFFSET, "delay offsets", NEEDS_ADMIN_READ, 0, handle_document},
    {REQ_GET_TIMER_CHECK_POINT, "timer progress", NEEDS_ADMIN_READ, 0, handle_document},
    {0},
};
