#include "node/remoting/forwarding.h"

#include "common/audit.h"
#include "common/memory.h"
#include "common/remoting/origin.h"
#include "common/remoting/quota_requests.h"
#include "node/remoting/replies.h"
#include "node/remoting/throttling.h"

/* Longer than any long poll. A change of master ends the call sooner. */
#define FORWARD_TIMEOUT_MS 65000
/* Marks the answer of a node that did nothing with a forwarded request. */
#define NOT_MASTER "gantryNotMaster"

struct forwarding {
    struct loop *loop;
    struct server *server;
    struct admission *admission;
    struct client *master;
};

struct forwarded_request {
    struct waiting_call call;
    struct forwarding *forwarding;
    struct request *request;
    bool pauses_sender;
};

static struct forwarded_request *forwarded_of(struct waiting_call *call)
{
    return CONTAINER_OF(call, struct forwarded_request, call);
}

static struct request *unwrap(struct forwarded_request *forwarded)
{
    struct request *request = forwarded->request;
    if (forwarded->pauses_sender)
        peer_resume(request->to.peer);
    free(forwarded);
    return request;
}

static void turn_away(struct request *request, const struct refusal *refusal)
{
    bool may_try_another = refusal->reason != REASON_OVERLOADED && request_was_forwarded(request);
    struct field mark = {BYTES(NOT_MASTER), BYTES("true")};
    struct frame response = {.code = code_of_reason(refusal->reason),
                             .remark = bytes_of(refusal->why.text),
                             .fields = &mark,
                             .field_count = may_try_another};
    reply_frame(request_defer(request), &response, NULL, 0);
}

static void refuse_held(struct waiting_call *call, const struct refusal *refusal)
{
    turn_away(unwrap(forwarded_of(call)), refusal);
}

static bool gate(void *arg, struct request *request);

/* Nobody would read its refusal. The master paused before it gave that, so this does not spin. */
static void retry_one_way(struct forwarded_request *forwarded)
{
    struct forwarding *forwarding = forwarded->forwarding;
    struct request *request = unwrap(forwarded);
    if (gate(forwarding, request))
        request->type->handle(request->module, request);
}

static void answered(void *arg, const struct frame *response, const struct error *err)
{
    struct forwarded_request *forwarded = arg;
    struct admission *admission = forwarded->forwarding->admission;
    bool was_served = response && !frame_field(response, NOT_MASTER).data;
    if (!was_served && admission_retry(admission, &forwarded->call))
        return;
    admission_finish(admission, &forwarded->call);
    if (response) /* The node that has answered audits it. */
        audit_cancel(forwarded->request->to.audit);
    if (response && must_pass_quotas(forwarded->request) &&
        frame_field(response, FIELD_OVER_QUOTA).data)
        retry_one_way(forwarded);
    else if (response)
        reply_frame(request_defer(unwrap(forwarded)), response, NULL, 0);
    else
        reply_error(unwrap(forwarded), RES_SERVICE_NOT_AVAILABLE,
                    "this node is not the master, and could not reach it: %s", err->text);
}

/* The frame with this id, if it is one, and with room in fields for one more. */
static struct frame number_frame(struct frame frame, struct forward_id id,
                                 struct field fields[FRAME_MAX_FIELDS + 1],
                                 char room[FORWARD_ID_MAX_BYTES])
{
    size_t count = 0;
    for (size_t i = 0; i < frame.field_count; i++)
        if (!id.relay || !bytes_equal(frame.fields[i].key, BYTES(FORWARD_ID)))
            fields[count++] = frame.fields[i];
    if (id.relay)
        fields[count++] = (struct field){BYTES(FORWARD_ID), format_forward_id(id, room)};
    frame.fields = fields;
    frame.field_count = count;
    return frame;
}

static void serve_here(struct waiting_call *call, struct forward_id id)
{
    struct request *request = unwrap(forwarded_of(call));
    struct field fields[FRAME_MAX_FIELDS + 1];
    char digits[FORWARD_ID_MAX_BYTES];
    struct request copy = *request;
    copy.frame = number_frame(request->frame, id, fields, digits);
    copy.has_forwarding_fields = frame_has_forwarding_fields(&copy.frame);
    copy.kept = false;
    /* The copy is answered in its place, and each answer lets go of the peer. */
    peer_pin(copy.to.peer);
    copy.type->handle(copy.module, &copy);
    peer_unpin(request_defer(request).peer);
}

static void forward(struct waiting_call *call, struct forward_id id)
{
    struct forwarded_request *forwarded = forwarded_of(call);
    const struct request *request = forwarded->request;
    struct field fields[FRAME_MAX_FIELDS + 1];
    char digits[FORWARD_ID_MAX_BYTES];
    char origin[FORWARDED_FOR_MAX_BYTES];
    struct frame frame = number_frame(request->frame, id, fields, digits);
    fields[frame.field_count++] =
        (struct field){BYTES(FORWARDED_FOR), format_origin(peer_host(request->to.peer), origin)};
    /* Always ask for an answer, so that one-way requests are bounded and tried again too. */
    frame.flags &= ~FRAME_ONEWAY;
    client_call_frame(forwarded->forwarding->master, &frame, FORWARD_TIMEOUT_MS, answered,
                      forwarded);
}

static void take(struct forwarding *forwarding, struct request *request, unsigned traits)
{
    static const struct waiting_call_type type = {serve_here, refuse_held, forward};
    size_t *share = forwarding_share_of(request);
    struct refusal refusal;
    bool may_be_one_way = must_pass_quotas(request);
    if (!may_be_one_way && !admission_check_share(share, &refusal)) {
        turn_away(request, &refusal);
        return;
    }
    struct forwarded_request *forwarded = NEW(struct forwarded_request);
    forwarded->call = (struct waiting_call){&type, traits, request->frame.body.size, share};
    for (size_t i = 0; i < request->frame.field_count; i++)
        forwarded->call.bytes += request->frame.fields[i].value.size;
    forwarded->forwarding = forwarding;
    forwarded->request = request_keep(request);
    /* The master cannot slow a sender through a connection that all clients share. */
    forwarded->pauses_sender = share && (may_be_one_way || *share > ADMISSION_SHARE_MAX_BYTES / 4);
    if (forwarded->pauses_sender)
        peer_pause(forwarded->request->to.peer);
    admission_wait(forwarding->admission, &forwarded->call);
}

static unsigned traits_of(const struct request_type *type)
{
    return (type->flags & REQUEST_MASTER_ONLY ? CALL_MASTER_ONLY : 0) |
           (type->flags & REQUEST_MASTER_FIRST ? CALL_MASTER_FIRST : 0) |
           (type->flags & REQUEST_ALWAYS_FORWARDED ? CALL_ALWAYS_FORWARDED : 0) |
           (type->flags & REQUEST_APPENDS ? CALL_APPENDS : 0) |
           (type->needs == NEEDS_PUB ? CALL_FROM_PRODUCER | CALL_FROM_CLIENT : 0) |
           (type->needs == NEEDS_SUB ? CALL_FROM_CLIENT : 0);
}

static bool gate(void *arg, struct request *request)
{
    struct forwarding *forwarding = arg;
    bool is_forwarded = request_was_forwarded(request);
    if (is_forwarded && reply_unless_member(request))
        return false;
    unsigned traits = traits_of(request->type) | (is_forwarded ? CALL_WAS_FORWARDED : 0);
    /* No client's signature covers the number, and made-up ones would push out the true ones. */
    if (!is_forwarded && traits & CALL_APPENDS && request_forward_id(request).data) {
        reply_error(request, RES_NO_PERMISSION,
                    "no permission: only a node that forwards a request may give it " FORWARD_ID);
        return false;
    }
    struct refusal refusal;
    enum admission_verdict verdict = admission_check(forwarding->admission, traits, &refusal);
    if (verdict == ADMISSION_SERVE)
        return true;
    if (verdict == ADMISSION_REFUSE)
        turn_away(request, &refusal);
    else if (request->frame.field_count > FRAME_MAX_FIELDS - FORWARDING_FIELDS)
        reply_error(request, RES_INVALID_PARAMETER,
                    "a request with over %d fields is not forwarded",
                    FRAME_MAX_FIELDS - FORWARDING_FIELDS);
    else
        take(forwarding, request, traits);
    return false;
}

static void master_changed(void *arg, const char *address)
{
    struct forwarding *forwarding = arg;
    client_point_at(&forwarding->master, forwarding->loop, address);
}

static void hold_appends(void *arg, bool held)
{
    server_hold_appends(((struct forwarding *)arg)->server, held);
}

struct forwarding *forwarding_new(struct loop *loop, struct server *server,
                                  struct admission *admission)
{
    struct forwarding *forwarding = NEW(struct forwarding);
    *forwarding = (struct forwarding){loop, server, admission};
    server_add_gate(server, gate, forwarding);
    admission_watch(admission,
                    (struct admission_watcher){master_changed, hold_appends, forwarding});
    return forwarding;
}

void forwarding_free(struct forwarding *forwarding)
{
    INVARIANT(!forwarding->master);
    free(forwarding);
}
