/* common/remoting/client.h: calls to one remoting server. It dials when first used, and again
 * after a failure, and signs as common/auth/credentials.h says. The loop's thread only. */
#pragma once

#include "common/net/loop.h"
#include "common/remoting/frame.h"

struct client;

/* Runs exactly once, never from inside the call that asked. Either response, borrowed for the
 * callback, or err is NULL. */
typedef void (*response_callback)(void *arg, const struct frame *response, const struct error *err);

struct client *client_new(struct loop *loop, const char *address);
/* Fails the calls under way first, with ECANCELED. Safe inside one of its callbacks. */
void client_free(struct client *client);
/* Unless *client has that address already, replaces it, and then frees the old one. Either may be
 * NULL. */
void client_point_at(struct client **client, struct loop *loop, const char *address);
const char *client_address(const struct client *client);
/* Tells when an established connection ends. */
void client_watch_disconnect(struct client *client, callback lost, void *arg);

/* For a request whose answer does not matter. */
void ignore_answer(void *arg, const struct frame *response, const struct error *err);
/* fields may be NULL. */
void client_call(struct client *client, int code, const struct fields *fields, struct bytes body,
                 int64_t timeout_ms, response_callback done, void *arg);
/* Sends the frame as it is, under an opaque of this client's. done is NULL for a one-way frame. */
void client_call_frame(struct client *client, const struct frame *request, int64_t timeout_ms,
                       response_callback done, void *arg);
/* For commands: runs the loop until the response comes. The caller frees it; NULL on failure. */
struct frame *client_call_and_wait(struct client *client, int code, const struct fields *fields,
                                   struct bytes body, int64_t timeout_ms, struct error *err);
