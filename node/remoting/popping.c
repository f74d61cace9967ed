/* POP, and what a consumer does with the receipt handles that it gets. */
#include "common/base64.h"
#include "common/memory.h"
#include "node/remoting/handlers.h"

/* The reviveQid in the handles of ordered pops. */
#define ORDERED_MARK 999
#define BITS_MAX_BYTES (1 << 20)

/* Lists each queue as "0 queue offset", in all with its later offsets behind commas. The 0 says
 * that no retry topic is involved. */
static void list_offsets(const struct pop_result *result, bool all, struct buffer *out)
{
    for (size_t i = 0; i < result->count; i++) {
        const struct popped_message *message = &result->messages[i];
        unsigned long long offset = message->queue_offset;
        if (i == 0 || message->queue_id != message[-1].queue_id)
            buffer_printf(out, "%s0 %d %llu", i ? ";" : "", message->queue_id, offset);
        else if (all)
            buffer_printf(out, ",%llu", offset);
    }
}

static void answer_pop(void *request, const struct pop_result *result,
                       const struct refusal *refusal)
{
    struct fields fields = {0};
    fields_add_int(&fields, "popTime", result->pop_ms);
    fields_add_int(&fields, "invisibleTime", result->invisible_ms);
    fields_add_int(&fields, "reviveQid", result->ordered ? ORDERED_MARK : 0);
    fields_add_int(&fields, "restNum", (int64_t)result->remaining);
    struct buffer starts = {0};
    struct buffer offsets = {0};
    if (!refusal) {
        list_offsets(result, false, &starts);
        list_offsets(result, true, &offsets);
        fields_add(&fields, "startOffsetInfo", buffer_bytes(&starts));
        fields_add(&fields, "msgOffsetInfo", buffer_bytes(&offsets));
    }
    struct frame response = {.code = refusal ? code_of_reason(refusal->reason) : RES_SUCCESS,
                             .remark = bytes_of(refusal ? refusal->why.text : "FOUND"),
                             .body = result->records,
                             .fields = fields.items,
                             .field_count = fields.count};
    reply_frame(request_defer(request), &response, NULL, 0);
    buffer_free(&starts);
    buffer_free(&offsets);
}

static void charge_pop(void *request, size_t bytes)
{
    request_charge(request, bytes);
}

void handle_pop(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    request = request_keep(request);
    const struct frame *frame = &request->frame;
    struct field_reader reader = {frame};
    struct pop_request pop = {.position = need_position(&reader),
                              .filter = {frame_field(frame, "expType"), frame_field(frame, "exp")},
                              .ordered = frame_bool(frame, "order", false),
                              .attempt_id = frame_field(frame, "attemptId")};
    pop.max_messages = (size_t)need_int(&reader, "maxMsgNums", 1, POP_MAX_MESSAGES);
    pop.invisible_ms = need_int(&reader, "invisibleTime", 0, INVISIBLE_MAX_MS);
    pop.from_start = optional_int(&reader, "initMode", 0, 1, 1) == 0;
    pop.wait_ms = optional_int(&reader, "pollTime", INT64_MIN, INT64_MAX, 0);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(remoting, request);
    broker_pop(remoting->broker, &caller, &pop,
               (struct pop_listener){answer_pop, charge_pop, request});
}

static void answer_peek(void *request, const struct pop_result *result,
                        const struct refusal *refusal)
{
    if (refusal && refusal->reason != REASON_POP_EMPTY) {
        reply_refusal(request, refusal);
        return;
    }
    /* Java reads a pop's header, in which none of these may be missing. */
    struct fields fields = {0};
    fields_add_int(&fields, "popTime", 0);
    fields_add_int(&fields, "invisibleTime", 0);
    fields_add_int(&fields, "reviveQid", 0);
    fields_add_int(&fields, "restNum", (int64_t)result->remaining);
    reply(request, refusal ? RES_PULL_NOT_FOUND : RES_SUCCESS, &fields, result->records);
}

void handle_peek(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    request = request_keep(request);
    struct field_reader reader = {&request->frame};
    struct pop_request pop = {.position = need_position(&reader), .only_peeks = true};
    int64_t wanted = need_int(&reader, "maxMsgNums", 1, INT32_MAX);
    pop.max_messages = (size_t)MIN_OF(wanted, POP_MAX_MESSAGES);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(remoting, request);
    broker_pop(remoting->broker, &caller, &pop,
               (struct pop_listener){answer_peek, charge_pop, request});
}

static void answer_notification(void *request, const struct pop_result *result,
                                const struct refusal *refusal)
{
    bool is_full = refusal && refusal->reason == REASON_POP_LIMIT;
    if (refusal && !is_full && refusal->reason != REASON_POP_EMPTY) {
        reply_refusal(request, refusal);
        return;
    }
    struct fields fields = {0};
    fields_add(&fields, "hasMsg", bytes_of(result->count ? "true" : "false"));
    fields_add(&fields, "pollingFull", bytes_of(is_full ? "true" : "false"));
    reply(request, RES_SUCCESS, &fields, NO_BYTES);
}

/* Waits until a pop would find something. */
void handle_notification(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    request = request_keep(request);
    const struct frame *frame = &request->frame;
    struct field_reader reader = {frame};
    struct pop_request pop = {.position = need_position(&reader),
                              .max_messages = 1,
                              .ordered = frame_bool(frame, "order", false),
                              .attempt_id = frame_field(frame, "attemptId"),
                              .only_peeks = true};
    pop.wait_ms = optional_int(&reader, "pollTime", INT64_MIN, INT64_MAX, 0);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(remoting, request);
    broker_pop(remoting->broker, &caller, &pop,
               (struct pop_listener){answer_notification, charge_pop, request});
}

void handle_polling_info(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    struct field_reader reader = {&request->frame};
    struct position position = need_position(&reader);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(remoting, request);
    struct refusal refusal;
    size_t count = 0;
    if (!broker_count_waiting_pops(remoting->broker, &caller, position, &count, &refusal)) {
        reply_refusal(request, &refusal);
        return;
    }
    struct fields fields = {0};
    fields_add_int(&fields, "pollingNum", (int64_t)count);
    reply(request, RES_SUCCESS, &fields, NO_BYTES);
}

/* extraInfo is "startOffset popTime invisibleTime reviveQid retry brokerName queueId offset". */
static bool read_extra_info(const struct frame *frame, int64_t *pop_ms, int64_t *mark)
{
    struct bytes rest = frame_field(frame, "extraInfo");
    struct bytes words[4] = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        bytes_split(&rest, ' ', &words[i]);
    return bytes_to_int(words[1], pop_ms) && bytes_to_int(words[3], mark);
}

/* False after it has answered. */
static bool need_handle(struct request *request, struct receipt_handle *handle)
{
    struct field_reader reader = {&request->frame};
    handle->position = need_position(&reader);
    handle->queue_offset = (uint64_t)need_int(&reader, "offset", 0, INT64_MAX);
    need_text(&reader, "extraInfo");
    if (reply_if_bad_fields(request, &reader))
        return false;
    int64_t mark = 0;
    if (!read_extra_info(&request->frame, &handle->pop_ms, &mark)) {
        reply_error(request, RES_INVALID_PARAMETER, "extraInfo is not a receipt handle");
        return false;
    }
    handle->ordered = mark == ORDERED_MARK;
    return true;
}

void handle_ack(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    request = request_keep(request);
    struct caller caller = caller_of(remoting, request);
    struct receipt_handle handle;
    if (need_handle(request, &handle))
        broker_ack(remoting->broker, &caller, &handle, reply_with_status, request);
}

/* Leaves the set empty if its bits are unreadable. */
static bool read_ack_set(const struct json *given, struct ack_set *set, struct buffer *bits)
{
    set->first = (struct receipt_handle){.position = {json_text_field(given, "t"),
                                                      json_text_field(given, "c"),
                                                      (int32_t)json_int_field(given, "q", 0)},
                                         .queue_offset = (uint64_t)json_int_field(given, "so", 0),
                                         .pop_ms = json_int_field(given, "pt", 0),
                                         .ordered = json_int_field(given, "rq", 0) == ORDERED_MARK};
    struct bytes text = json_text_field(given, "b");
    if (text.size == 0 || text.size > BITS_MAX_BYTES || !base64_decode(text, bits))
        return false;
    set->bits = buffer_bytes(bits);
    return true;
}

static void answer_unreadable_set(void *request, const struct refusal *refusal)
{
    if (refusal)
        reply_refusal(request, refusal);
    else
        reply_error(request, RES_INVALID_PARAMETER,
                    "a set of offsets is not base64 of up to %d bytes", BITS_MAX_BYTES);
}

void handle_batch_ack(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    const struct json *body = need_json_body(request);
    if (!body)
        return;
    const struct json *acks = json_field(body, "acks");
    size_t room = json_count(acks) + 1;
    struct ack_set *sets = allocate_zeroed(room, sizeof *sets);
    struct buffer *bits = allocate_zeroed(room, sizeof *bits);
    size_t count = 0;
    bool readable = true;
    JSON_FOREACH (given, acks) {
        readable &= read_ack_set(given, &sets[count], &bits[count]);
        count++;
    }
    request = request_keep(request);
    struct caller caller = caller_of(remoting, request);
    broker_ack_sets(remoting->broker, &caller, sets, count,
                    readable ? reply_with_status : answer_unreadable_set, request);
    while (count > 0)
        buffer_free(&bits[--count]);
    free(bits);
    free(sets);
    json_free(body);
}

static void answer_change(void *arg, struct invisibility now, const struct refusal *refusal)
{
    struct request *request = arg;
    int64_t old_pop_ms = 0;
    int64_t mark = 0;
    (void)read_extra_info(&request->frame, &old_pop_ms, &mark);
    struct fields fields = {0};
    fields_add_int(&fields, "popTime", now.pop_ms);
    fields_add_int(&fields, "invisibleTime", now.invisible_ms);
    fields_add_int(&fields, "reviveQid", mark);
    /* Java reads these fields before it looks at the code. */
    struct frame response = {.code = refusal ? code_of_reason(refusal->reason) : RES_SUCCESS,
                             .remark = bytes_of(refusal ? refusal->why.text : NULL),
                             .fields = fields.items,
                             .field_count = fields.count};
    reply_frame(request_defer(request), &response, NULL, 0);
}

void handle_change_invisibility(void *module, struct request *request)
{
    const struct remoting *remoting = module;
    request = request_keep(request);
    struct caller caller = caller_of(remoting, request);
    struct receipt_handle handle;
    if (need_handle(request, &handle))
        broker_change_invisibility(remoting->broker, &caller, &handle,
                                   frame_int(&request->frame, "invisibleTime", -1), answer_change,
                                   request);
}
