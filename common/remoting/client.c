#include "common/remoting/client.h"

#include <errno.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/remoting/calls.h"
#include "common/remoting/codes.h"
#include "common/remoting/signature.h"

#define DIAL_TIMEOUT_MS 5000
/* A time-out after this much silence drops the connection: across a broken network a fresh one
 * recovers sooner than TCP's retries do. */
#define SILENCE_MAX_MS 5000

struct client {
    struct loop *loop;
    char *address;
    struct calls calls;
    struct credentials credentials;
    struct connection *connection;
    bool established;
    int64_t unanswered_since_ms; /* 0 if something has arrived since the last call. */
    callback lost;
    void *lost_arg;
    struct task lost_task;
    bool receiving;
    bool freeing;
    bool freed; /* While receiving, which then frees it. */
};

static void destroy(struct client *client)
{
    credentials_free(&client->credentials);
    free(client->address);
    free(client);
}

static void disconnect(void *arg, const struct error *why)
{
    struct client *client = arg;
    connection_close(client->connection);
    client->connection = NULL;
    client->unanswered_since_ms = 0;
    calls_fail_soon(&client->calls, why);
    if (client->established && client->lost)
        loop_defer(client->loop, &client->lost_task);
    client->established = false;
}

static void tell_of_loss(void *arg)
{
    struct client *client = arg;
    if (client->lost)
        client->lost(client->lost_arg);
}

static void drop_if_silent(void *arg)
{
    struct client *client = arg;
    if (!client->unanswered_since_ms || steady_ms() - client->unanswered_since_ms < SILENCE_MAX_MS)
        return;
    struct error why;
    error_from_errno(&why, ETIMEDOUT, "%s has stopped answering", client->address);
    disconnect(client, &why);
}

static void take_frame(struct client *client, const struct frame *frame)
{
    if (frame->flags & FRAME_RESPONSE) {
        calls_answer(&client->calls, frame);
    } else if (!(frame->flags & FRAME_ONEWAY)) {
        struct frame refusal = outgoing_frame(RES_REQUEST_CODE_NOT_SUPPORTED, NULL, NO_BYTES);
        refusal.flags = FRAME_RESPONSE;
        refusal.opaque = frame->opaque;
        refusal.remark = BYTES("this client answers no requests");
        frame_encode(connection_output(client->connection), &refusal);
    }
}

static size_t received(void *arg, uint8_t *data, size_t size)
{
    struct client *client = arg;
    client->unanswered_since_ms = 0;
    client->receiving = true;
    size_t total = 0;
    while (!client->freed) {
        struct frame frame;
        struct field room[FRAME_MAX_FIELDS];
        size_t used;
        struct error err;
        if (!frame_decode(data + total, size - total, &frame, room, &used, &err)) {
            error_context(&err, "%s does not speak the remoting protocol", client->address);
            disconnect(client, &err);
            break;
        }
        if (used == 0)
            break;
        total += used;
        take_frame(client, &frame);
    }
    client->receiving = false;
    if (client->freed)
        destroy(client);
    return total;
}

static void connected(void *arg)
{
    struct client *client = arg;
    client->established = true;
}

struct client *client_new(struct loop *loop, const char *address)
{
    struct client *client = NEW(struct client);
    client->loop = loop;
    client->address = text_duplicate(address);
    client->lost_task = (struct task){.run = tell_of_loss, .arg = client};
    calls_init(&client->calls, loop, client->address);
    client->calls.timed_out = drop_if_silent;
    client->calls.arg = client;
    return client;
}

void client_free(struct client *client)
{
    if (!client || client->freeing)
        return;
    client->freeing = true;
    struct error why;
    error_from_errno(&why, ECANCELED, "gave up on %s", client->address);
    calls_fail_now(&client->calls, &why);
    connection_close(client->connection);
    loop_cancel(client->loop, &client->lost_task);
    if (client->receiving)
        client->freed = true;
    else
        destroy(client);
}

void client_point_at(struct client **client, struct loop *loop, const char *address)
{
    struct client *old = *client;
    if (old && address && strcmp(old->address, address) == 0)
        return;
    *client = address ? client_new(loop, address) : NULL;
    client_free(old);
}

const char *client_address(const struct client *client)
{
    return client->address;
}

void client_watch_disconnect(struct client *client, callback lost, void *arg)
{
    client->lost = lost;
    client->lost_arg = arg;
}

void client_call_frame(struct client *client, const struct frame *request, int64_t timeout_ms,
                       response_callback done, void *arg)
{
    static const struct connection_events events = {
        .received = received, .closed = disconnect, .connected = connected};
    if (!client->connection)
        client->connection =
            connection_dial(client->loop, client->address, DIAL_TIMEOUT_MS, &events, client);
    if (done && !client->unanswered_since_ms)
        client->unanswered_since_ms = steady_ms();
    struct signed_frame room;
    request = credentials_sign(&client->credentials, request, &room);
    calls_send(&client->calls, client->connection, request, timeout_ms, done, arg);
}

void ignore_answer(void *arg, const struct frame *response, const struct error *err)
{
    (void)arg;
    (void)response;
    (void)err;
}

void client_call(struct client *client, int code, const struct fields *fields, struct bytes body,
                 int64_t timeout_ms, response_callback done, void *arg)
{
    struct frame request = outgoing_frame(code, fields, body);
    client_call_frame(client, &request, timeout_ms, done, arg);
}

struct awaited {
    bool ended;
    struct frame *response;
    struct error *err;
};

static void end_wait(void *arg, const struct frame *response, const struct error *err)
{
    struct awaited *awaited = arg;
    awaited->ended = true;
    if (response)
        awaited->response = frame_copy(response, sizeof *response);
    else
        *awaited->err = *err;
}

struct frame *client_call_and_wait(struct client *client, int code, const struct fields *fields,
                                   struct bytes body, int64_t timeout_ms, struct error *err)
{
    struct loop *loop = client->loop;
    /* Notices a connection that ended while the caller was away from the loop. */
    if (client->connection)
        loop_run_once(loop, 0);
    struct awaited awaited = {.err = err};
    client_call(client, code, fields, body, timeout_ms, end_wait, &awaited);
    while (!awaited.ended)
        loop_run_once(loop, MAX_OF(timeout_ms, 1));
    return awaited.response;
}
