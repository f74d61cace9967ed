#include "node/remoting/throttling.h"

#include "common/memory.h"
#include "common/remoting/origin.h"
#include "common/remoting/quota_requests.h"
#include "node/remoting/handlers.h"
#include "node/remoting/send_frame.h"

struct throttled_send {
    struct turn_waiter waiter;
    void (*serve)(struct request *request);
    struct request *request; /* If its turn is granted. */
    struct reply_to to;      /* Otherwise. */
    char why[];
};

/* The refusal of a one-way request would lose it. A forwarded one has been counted where its client
 * is connected. */
bool admit_connection(void *remoting, struct request *request)
{
    if (!request->is_authenticated || request_was_forwarded(request))
        return true;
    struct caller caller = caller_of(remoting, request);
    struct refusal refusal;
    if (broker_admit_connection(((struct remoting *)remoting)->broker, request->to.peer, &caller,
                                &refusal) ||
        refusal_may_go_unread(&request->frame))
        return true;
    peer_make_expendable(request->to.peer);
    reply_refusal(request, &refusal);
    return false;
}

static struct bytes topic_of_send(const struct frame *frame)
{
    return frame_field(frame, frame->code == REQ_SEND_MESSAGE ? "topic" : "b");
}

/* A consumer sends a retry itself as a last resort, and may take the message as done with. */
bool must_pass_quotas(const struct request *request)
{
    return refusal_may_go_unread(&request->frame) ||
           (request->type->handle == handle_send &&
            bytes_start_with(topic_of_send(&request->frame), BYTES(RETRY_PREFIX)));
}

/* A node that forwards a send must not be paused, and tries it again itself. */
enum send_pace pace_of(const struct request *request)
{
    if (request->to.oneway)
        return PACE_ONE_WAY;
    bool must_wait = (must_pass_quotas(request) || send_restored_at(&request->frame) >= 0) &&
                     !request_was_forwarded(request);
    return must_wait ? PACE_MUST_WAIT : PACE_MAY_WAIT;
}

void refuse_throttled(struct reply_to to, enum reason reason, const char *why)
{
    struct field mark = {BYTES(FIELD_OVER_QUOTA), BYTES("true")};
    struct frame response = {
        .code = code_of_reason(reason), .remark = bytes_of(why), .fields = &mark, .field_count = 1};
    reply_frame(to, &response, NULL, 0);
}

static void end_wait(struct turn_waiter *waiter)
{
    struct throttled_send *send = CONTAINER_OF(waiter, struct throttled_send, waiter);
    if (send->request && waiter->turn.is_late)
        peer_resume(send->request->to.peer);
    if (send->request)
        send->serve(send->request);
    else
        refuse_throttled(send->to, REASON_OVER_QUOTA, send->why);
    free(send);
}

void throttle_send(const struct remoting *remoting, struct request *request,
                   const struct refusal *refusal, void (*serve)(struct request *request))
{
    size_t why_size = strlen(refusal->why.text) + 1;
    struct throttled_send *send = allocate(sizeof *send + why_size);
    *send = (struct throttled_send){{end_wait, remoting->send.turn}, serve};
    memcpy(send->why, refusal->why.text, why_size);
    if (send->waiter.turn.is_granted && send->waiter.turn.is_late)
        peer_pause(request->to.peer);
    if (send->waiter.turn.is_granted)
        send->request = request_keep(request);
    else
        send->to = request_defer(request);
    broker_await_turn(remoting->broker, &send->waiter);
}

static void end_pause(struct turn_waiter *waiter)
{
    struct throttled_send *send = CONTAINER_OF(waiter, struct throttled_send, waiter);
    peer_resume(send->to.peer);
    free(send);
}

void throttle_sender(const struct remoting *remoting, struct peer *peer)
{
    struct throttled_send *send = NEW(struct throttled_send);
    *send = (struct throttled_send){{end_pause, remoting->send.turn}, .to.peer = peer};
    peer_pause(peer);
    broker_await_turn(remoting->broker, &send->waiter);
}

size_t *forwarding_share_of(const struct request *request)
{
    if (request->type->handle != handle_send)
        return NULL;
    const struct remoting *remoting = request->module;
    struct caller caller = caller_of(remoting, request);
    return broker_forwarding_share(remoting->broker, &caller, topic_of_send(&request->frame));
}
