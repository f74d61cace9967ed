#include "node/broker/pop/acks.h"

#include "common/base64.h"
#include "common/clock.h"
#include "common/memory.h"
#include "node/requests.h"

#define BITS_MAX_BYTES (1 << 20)

struct handle {
    struct position position;
    uint64_t offset;
    int64_t pop_ms;
    int64_t mark;
};

/* extraInfo is "startOffset popTime invisibleTime reviveQid retry brokerName queueId offset". */
static bool need_handle(const struct acks *acks, struct request *request, struct handle *handle)
{
    const struct metadata *metadata = acks->sources->metadata;
    struct field_reader reader = {&request->frame};
    handle->position = need_position(&reader);
    handle->offset = (uint64_t)need_int(&reader, "offset", 0, INT64_MAX);
    struct bytes rest = need_text(&reader, "extraInfo");
    if (reply_if_bad_fields(request, &reader))
        return false;
    struct bytes words[4] = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        bytes_split(&rest, ' ', &words[i]);

    struct position at = handle->position;
    struct queue *queue = store_find_queue(metadata->journal->store, at.topic, at.queue_id);
    struct refusal refusal;
    if (!bytes_to_int(words[1], &handle->pop_ms) || !bytes_to_int(words[3], &handle->mark))
        refuse(&refusal, RES_INVALID_PARAMETER, "extraInfo is not a receipt handle");
    else if (check_group_name(at.group, &refusal) &&
             topics_need(metadata->topics, at.topic, &refusal) &&
             (handle->offset < queue_max_offset(queue) ||
              refuse(&refusal, RES_NO_MESSAGE, "the queue has no message at that offset")))
        return true;
    reply_refusal(request, &refusal);
    return false;
}

static const struct inflight_message *inflight_of(const struct acks *acks,
                                                  const struct handle *handle)
{
    const struct inflight_message *popped =
        inflight_find(acks->sources->inflight, handle->position, handle->offset);
    return popped && popped->pop_ms == handle->pop_ms ? popped : NULL;
}

static void acknowledge(const struct acks *acks, const struct handle *handle)
{
    if (!inflight_of(acks, handle))
        return;
    inflight_remove(acks->sources->inflight, handle->position, handle->offset);
    if (handle->mark == ORDERED_MARK)
        acks->released(acks->arg, handle->position);
}

static void commit(const struct acks *acks, struct request *request)
{
    struct refusal refusal;
    if (progress_flush(acks->sources->progress, &refusal))
        journal_reply_when_applied(acks->sources->metadata->journal, request);
    else
        reply_refusal(request, &refusal);
}

static void handle_ack(void *module, struct request *request)
{
    struct handle handle;
    if (!need_handle(module, request, &handle))
        return;
    acknowledge(module, &handle);
    commit(module, request);
}

/* Bit i of the base64 text "b", lowest first, stands for the offset "so" + i. */
static bool acknowledge_set(const struct acks *acks, const struct json *set,
                            struct refusal *refusal)
{
    struct handle handle = {.position = {json_text_field(set, "t"), json_text_field(set, "c"),
                                         (int32_t)json_int_field(set, "q", 0)},
                            .pop_ms = json_int_field(set, "pt", 0),
                            .mark = json_int_field(set, "rq", 0)};
    uint64_t start = (uint64_t)json_int_field(set, "so", 0);
    struct bytes text = json_text_field(set, "b");
    if (!check_topic_name(handle.position.topic, refusal) ||
        !check_group_name(handle.position.group, refusal))
        return false;
    struct buffer bits = {0};
    bool ok = text.size > 0 && text.size <= BITS_MAX_BYTES && base64_decode(text, &bits);
    for (size_t bit = 0; bit < bits.size * 8; bit++) {
        handle.offset = start + bit;
        if (bits.data[bit / 8] >> bit % 8 & 1)
            acknowledge(acks, &handle);
    }
    buffer_free(&bits);
    return ok || refuse(refusal, RES_INVALID_PARAMETER,
                        "a set of offsets is not base64 of up to %d bytes", BITS_MAX_BYTES);
}

static void handle_batch_ack(void *module, struct request *request)
{
    const struct acks *acks = module;
    const struct json *body = need_json_body(request);
    if (!body)
        return;
    struct refusal refusal;
    struct refusal later;
    bool ok = true;
    JSON_FOREACH (set, json_field(body, "acks"))
        ok &= acknowledge_set(acks, set, ok ? &refusal : &later);
    json_free(body);
    if (ok) {
        commit(acks, request);
        return;
    }
    (void)progress_flush(acks->sources->progress, &later);
    reply_refusal(request, &refusal);
}

struct invisibility_change {
    struct request *request;
    int64_t pop_ms;
    int64_t invisible_ms;
    int64_t mark;
};

static void answer_change(void *arg, const struct refusal *refusal)
{
    struct invisibility_change *change = arg;
    struct fields fields = {0};
    fields_add_int(&fields, "popTime", change->pop_ms);
    fields_add_int(&fields, "invisibleTime", change->invisible_ms);
    fields_add_int(&fields, "reviveQid", change->mark);
    /* Java reads these fields before it looks at the code. */
    struct frame response = {.code = refusal ? refusal->code : RES_SUCCESS,
                             .remark = bytes_of(refusal ? refusal->why.text : NULL),
                             .fields = fields.items,
                             .field_count = fields.count};
    reply_frame(request_defer(change->request), &response, NULL, 0);
    free(change);
}

static bool change_inflight(const struct acks *acks, const struct handle *handle,
                            struct invisibility_change *change, struct refusal *refusal)
{
    const struct inflight_message *found = inflight_of(acks, handle);
    if (change->invisible_ms < 0 || change->invisible_ms > INVISIBLE_MAX_MS)
        return refuse(refusal, RES_INVALID_PARAMETER, "invisibleTime must be 0 to %lld",
                      INVISIBLE_MAX_MS);
    if (!found)
        return refuse(refusal, RES_NO_MESSAGE,
                      "the message has been acknowledged, or has a newer receipt handle");
    struct inflight_message popped = *found;
    int64_t now_ms = wall_ms();
    popped.visible_ms = now_ms + change->invisible_ms;
    if (handle->mark != ORDERED_MARK)
        popped.pop_ms = MAX_OF(now_ms, popped.pop_ms + 1);
    else
        change->invisible_ms = popped.visible_ms - popped.pop_ms;
    change->pop_ms = popped.pop_ms;
    inflight_put(acks->sources->inflight, handle->position, handle->offset, popped);
    acks->released(acks->arg, handle->position);
    return progress_flush(acks->sources->progress, refusal);
}

static void handle_change(void *module, struct request *request)
{
    const struct acks *acks = module;
    struct handle handle;
    if (!need_handle(acks, request, &handle))
        return;
    struct invisibility_change *change = NEW(struct invisibility_change);
    struct refusal refusal;
    change->invisible_ms = frame_int(&request->frame, "invisibleTime", -1);
    change->mark = handle.mark;
    bool ok = change_inflight(acks, &handle, change, &refusal);
    change->request = request_keep(request);
    if (ok)
        journal_when_applied(acks->sources->metadata->journal, answer_change, change);
    else
        answer_change(change, &refusal);
}

const struct request_type receipt_requests[] = {
    {REQ_ACK_MESSAGE, "ack", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_ack},
    {REQ_BATCH_ACK_MESSAGE, "batch ack", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_batch_ack},
    {REQ_CHANGE_MESSAGE_INVISIBLETIME, "change invisible time", NEEDS_SUB, REQUEST_MASTER_ONLY,
     handle_change},
    {0},
};
