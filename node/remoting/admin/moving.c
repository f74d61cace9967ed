/* Handing far timers to another replica group, and taking them. Only the first batch of a series is
 * audited, since thousands of them would push all else out. */
#include "common/remoting/moving.h"
#include "common/audit.h"
#include "common/memory.h"
#include "node/broker/modules.h"
#include "node/remoting/admin/admin.h"

#define TARGET_MAX_BYTES 1024

struct move_answer {
    struct send_waiter waiter;
    struct request *request;
    struct move_offer offer;
};

static void answer(struct send_waiter *waiter, const struct refusal *refusal)
{
    static const char *const states[] = {
        [MOVE_OFFERED] = "offered", [MOVE_GOES_ON] = "again", [MOVE_IS_OVER] = "over"};
    struct move_answer *pending = CONTAINER_OF(waiter, struct move_answer, waiter);
    struct move_offer *offer = &pending->offer;
    bool is_offered = offer->state == MOVE_OFFERED;
    struct fields fields = {0};
    fields_add(&fields, "state", bytes_of(states[offer->state]));
    fields_add_int(&fields, "queueEnd", offer->queue_end);
    if (is_offered) {
        fields_add_int(&fields, "series", offer->batch.series);
        fields_add_int(&fields, "end", offer->batch.end);
        fields_add(&fields, "target", buffer_bytes(&offer->target));
    }
    if (!refusal && !offer->starts_series)
        audit_cancel(pending->request->to.audit);
    if (refusal)
        reply_refusal(pending->request, refusal);
    else
        reply(pending->request, RES_SUCCESS, &fields,
              is_offered ? buffer_bytes(&offer->records) : NO_BYTES);
    buffer_free(&offer->target);
    buffer_free(&offer->records);
    free(pending);
}

static struct move_answer *answer_new(struct request *request)
{
    struct move_answer *pending = NEW(struct move_answer);
    pending->waiter.done = answer;
    pending->request = request_keep(request);
    pending->offer.state = MOVE_IS_OVER;
    return pending;
}

static void handle_move(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct field_reader reader = {&request->frame};
    struct move_step step = {.drops_recalls = frame_bool(&request->frame, "dropsRecalls", false)};
    step.taken.series = optional_int(&reader, "series", 0, INT64_MAX, 0);
    step.taken.end = optional_int(&reader, "end", 0, INT64_MAX, 0);
    step.far_ms = need_int(&reader, "farMs", 0, INT32_MAX);
    step.until = need_int(&reader, "until", 0, INT64_MAX);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct move_answer *pending = answer_new(request);
    step.target = frame_field(&pending->request->frame, "target");
    struct refusal refusal;
    bool ok = true;
    if (step.until && admin->settings->drain != DRAIN_CLOSED)
        ok = refuse(&refusal, REASON_BAD_ARGUMENT, "this group is open, so its timers stay");
    else if (step.until && (step.target.size == 0 || step.target.size > TARGET_MAX_BYTES))
        ok = refuse(&refusal, REASON_BAD_ARGUMENT, "the field target is missing or too long");
    if (ok && timer_moves_step(delay_moves_of(admin->delay), &step, &pending->offer, &refusal))
        broker_confirm_send(admin->remoting->broker, &pending->waiter);
    else
        answer(&pending->waiter, &refusal);
}

static void handle_take(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct timer_moves *moves = delay_moves_of(admin->delay);
    struct field_reader reader = {&request->frame};
    struct moved_batch batch = {need_int(&reader, "series", 1, INT64_MAX)};
    batch.end = need_int(&reader, "end", 1, INT64_MAX);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct move_answer *pending = answer_new(request);
    struct refusal refusal;
    pending->offer.starts_series =
        !timer_moves_has_taken(moves, (struct moved_batch){batch.series, 1});
    bool has_room = timer_moves_has_taken(moves, batch) ||
                    (admin->settings->drain == DRAIN_CLOSED
                         ? refuse(&refusal, REASON_BAD_ARGUMENT,
                                  "this group is being drained too; open it with 'gantry broker "
                                  "add'")
                         : journal_admits_sends(admin->journal, &refusal));
    if (has_room && timer_moves_take(moves, batch, pending->request->frame.body, &refusal))
        broker_confirm_send(admin->remoting->broker, &pending->waiter);
    else
        answer(&pending->waiter, &refusal);
}

const struct request_type moving_requests[] = {
    {REQ_MOVE_TIMERS, "move timers", NEEDS_ADMIN, REQUEST_WRITES, handle_move},
    {REQ_TAKE_TIMERS, "take timers", NEEDS_ADMIN, REQUEST_WRITES, handle_take},
    {0},
};
