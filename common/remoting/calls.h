/* common/remoting/calls.h: the requests that one side of a connection has sent and that await
 * their responses. Internal to common/remoting. */
#pragma once

#include "common/net/connection.h"
#include "common/remoting/client.h"
#include "common/table.h"

struct calls {
    struct loop *loop;
    int32_t last_opaque;
    TAILQ_HEAD(, call) waiting;
    /* The same calls. A slave forwards thousands of long polls, which no answer should walk. */
    struct table by_opaque;
    const char *other_side; /* For errors. */
    callback timed_out;     /* Optional. Runs just before such a call's own callback. */
    void *arg;
};

void calls_init(struct calls *calls, struct loop *loop, const char *other_side);
/* Borrows fields, which may be NULL. */
struct frame outgoing_frame(int code, const struct fields *fields, struct bytes body);
/* done is NULL for a one-way frame. A NULL connection fails the call. */
void calls_send(struct calls *calls, struct connection *connection, const struct frame *request,
                int64_t timeout_ms, response_callback done, void *arg);
/* Ignores a response that comes too late. */
void calls_answer(struct calls *calls, const struct frame *response);
/* Has the loop fail every waiting call, so that no callback runs from in here. */
void calls_fail_soon(struct calls *calls, const struct error *why);
/* Fails calls until none waits, including those that the callbacks add, and frees all memory. */
void calls_fail_now(struct calls *calls, const struct error *why);
