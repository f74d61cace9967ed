/* A queue's entries, and the requests to clean the store up. */
#include "node/remoting/admin/admin.h"
#include "store/read.h"
#include "store/space.h"

#define MAX_ENTRIES 1024

static void put_subscription(const struct admin *admin, struct position at, struct buffer *out)
{
    const struct subscriptions *all = clients_subscriptions(admin->clients, at.group);
    const struct subscription *subscription = all ? table_get(&all->by_topic, at.topic) : NULL;
    if (!subscription) {
        json_put_text_field(out, "filterData", BYTES("no client of the group subscribes to it"));
        return;
    }
    json_put_key(out, BYTES("subscriptionData"));
    json_put_raw(out, buffer_bytes(&subscription->document));
}

static void put_entry(struct queue_entry entry, struct buffer *out)
{
    json_open_object(out);
    json_put_int_field(out, "physicOffset", (int64_t)entry.offset);
    json_put_int_field(out, "physicSize", entry.size);
    json_put_int_field(out, "tagsCode", entry.tags_code);
    if (entry_is_filler(entry))
        json_put_text_field(out, "msg", BYTES("this entry stands for no message"));
    json_close_object(out);
}

/* Runs again from the start after a cold read, by when the topic may be gone. */
static void list_entries(void *arg)
{
    struct request *request = arg;
    const struct admin *admin = request->module;
    struct store *store = admin->journal->store;
    struct field_reader reader = {&request->frame};
    struct position at = {.topic = need_text(&reader, "topic"),
                          .group = frame_field(&request->frame, "consumerGroup")};
    at.queue_id = (int32_t)need_int(&reader, "queueId", 0, TOPIC_MAX_QUEUES - 1);
    uint64_t from = (uint64_t)need_int(&reader, "index", 0, INT64_MAX);
    size_t wanted = (size_t)need_int(&reader, "count", 1, MAX_ENTRIES);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct queue *queue = store_find_queue(store, at.topic, at.queue_id);
    struct refusal refusal;
    if (!queue && !topics_need(admin->metadata->topics, at.topic, &refusal)) {
        reply_refusal(request, &refusal);
        return;
    }

    struct queue_entry entries[MAX_ENTRIES];
    size_t count = 0;
    while (count < wanted && from >= queue_min_offset(queue) &&
           from + count < queue_max_offset(queue)) {
        size_t more = 0;
        struct read_miss miss;
        enum read_status status = store_read_entries(store, queue, from + count, entries + count,
                                                     wanted - count, &more, &miss);
        if (status == READ_COLD && count == 0) {
            store_load(store, &miss, list_entries, request);
            return;
        }
        if (read_has_failed(status)) {
            reply_error(request, RES_SYSTEM_ERROR, "%s", miss.why.text);
            return;
        }
        if (status != READ_OK || more == 0)
            break;
        count += more;
    }

    struct buffer body = {0};
    json_open_object(&body);
    json_put_int_field(&body, "minQueueIndex", (int64_t)queue_min_offset(queue));
    json_put_int_field(&body, "maxQueueIndex", (int64_t)queue_max_offset(queue));
    if (at.group.size)
        put_subscription(admin, at, &body);
    json_open_array_field(&body, "queueData");
    for (size_t i = 0; i < count; i++)
        put_entry(entries[i], &body);
    json_close_array(&body);
    json_close_object(&body);
    reply_document(request, &body);
}

static void handle_entries(void *module, struct request *request)
{
    (void)module;
    list_entries(request_keep(request));
}

/* mqadmin asks every node. A slave then deletes what its master does, as ever. */
static void handle_expire(void *module, struct request *request)
{
    const struct admin *admin = module;
    store_expire_now(admin->journal->store);
    reply_ok(request);
}

/* Queue files go with their segments and with their topics, so none waits for a request. */
static void handle_queue_clean_up(void *module, struct request *request)
{
    (void)module;
    reply_ok(request);
}

const struct request_type storage_requests[] = {
    {REQ_QUERY_CONSUME_QUEUE, "queue entries", NEEDS_ADMIN_READ, 0, handle_entries},
    {REQ_DELETE_EXPIRED_COMMITLOG, "delete expired log", NEEDS_ADMIN, 0, handle_expire},
    {REQ_CLEAN_EXPIRED_CONSUMEQUEUE, "clean expired queues", NEEDS_ADMIN, 0, handle_queue_clean_up},
    {REQ_CLEAN_UNUSED_TOPIC, "clean unused topics", NEEDS_ADMIN, 0, handle_queue_clean_up},
    {0},
};
