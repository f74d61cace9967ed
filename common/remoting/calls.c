#include "common/remoting/calls.h"

#include <errno.h>
#include <inttypes.h>

#include "common/memory.h"
#include "common/remoting/header.h"

#define UNSENT_MAX_BYTES (64u << 20)

struct call {
    struct calls *calls;
    int code;
    int32_t opaque;
    int64_t timeout_ms;
    struct timer *timer;
    struct error *failure; /* Set once it only waits to be told. */
    response_callback done;
    void *arg;
    TAILQ_ENTRY(call) link;
};

void calls_init(struct calls *calls, struct loop *loop, const char *other_side)
{
    *calls = (struct calls){.loop = loop, .other_side = other_side};
    TAILQ_INIT(&calls->waiting);
}

struct frame outgoing_frame(int code, const struct fields *fields, struct bytes body)
{
    return (struct frame){
        .code = code,
        .language = LANGUAGE_OTHER,
        .version = REMOTING_VERSION,
        .body = body,
        .field_count = fields ? fields->count : 0,
        .fields = fields ? (struct field *)fields->items : NULL,
    };
}

static struct bytes key_of(const int32_t *opaque)
{
    return (struct bytes){(const uint8_t *)opaque, sizeof *opaque};
}

/* The callback may free the list's owner. */
static void finish(struct call *call, const struct frame *response, const struct error *err)
{
    TAILQ_REMOVE(&call->calls->waiting, call, link);
    table_remove(&call->calls->by_opaque, key_of(&call->opaque));
    timer_free(call->timer);
    call->done(call->arg, response, err);
    free(call->failure);
    free(call);
}

static void expire(void *arg)
{
    struct call *call = arg;
    struct calls *calls = call->calls;
    if (call->failure) {
        finish(call, NULL, call->failure);
        return;
    }
    struct error err;
    error_set(&err, "%s did not answer request %d within %" PRId64 " ms", calls->other_side,
              call->code, call->timeout_ms);
    err.system_code = ETIMEDOUT;
    if (calls->timed_out)
        calls->timed_out(calls->arg);
    finish(call, NULL, &err);
}

static void fail_soon(struct call *call, const struct error *why)
{
    if (call->failure)
        return;
    call->failure = allocate(sizeof *why);
    *call->failure = *why;
    timer_once(call->timer, 0);
}

/* Returns 0 or an errno value. */
static int write_request(struct connection *connection, const struct frame *frame)
{
    if (!connection)
        return ENOTCONN;
    if (connection_unsent_bytes(connection) > UNSENT_MAX_BYTES)
        return ENOBUFS;
    return frame_encode_within_limit(connection_output(connection), frame, 0) ? 0 : EMSGSIZE;
}

void calls_send(struct calls *calls, struct connection *connection, const struct frame *request,
                int64_t timeout_ms, response_callback done, void *arg)
{
    calls->last_opaque = calls->last_opaque == INT32_MAX ? 1 : calls->last_opaque + 1;
    struct frame frame = *request;
    frame.opaque = calls->last_opaque;
    frame.flags = done ? 0 : FRAME_ONEWAY;
    int code = write_request(connection, &frame);
    if (!done)
        return;

    struct call *call = allocate(sizeof *call);
    *call = (struct call){.calls = calls,
                          .code = frame.code,
                          .opaque = frame.opaque,
                          .timeout_ms = timeout_ms,
                          .timer = timer_new(calls->loop, expire, call),
                          .done = done,
                          .arg = arg};
    TAILQ_INSERT_TAIL(&calls->waiting, call, link);
    table_put(&calls->by_opaque, key_of(&call->opaque), call);
    timer_once(call->timer, timeout_ms);
    if (code != 0) {
        struct error why;
        error_from_errno(&why, code, "cannot send request %d to %s", frame.code, calls->other_side);
        fail_soon(call, &why);
    }
}

void calls_answer(struct calls *calls, const struct frame *response)
{
    struct call *call = table_get(&calls->by_opaque, key_of(&response->opaque));
    if (call && !call->failure)
        finish(call, response, NULL);
}

void calls_fail_soon(struct calls *calls, const struct error *why)
{
    struct call *call;
    TAILQ_FOREACH (call, &calls->waiting, link)
        fail_soon(call, why);
}

void calls_fail_now(struct calls *calls, const struct error *why)
{
    while (!TAILQ_EMPTY(&calls->waiting))
        finish(TAILQ_FIRST(&calls->waiting), NULL, why);
    table_clear(&calls->by_opaque, NULL);
}
