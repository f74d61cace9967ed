/* cli/messages/sender.h: sends messages to a topic's queues, in order within each queue.
 *
 * A queue has one batch on the wire while the next fills. Two would not be safe: Apache's broker
 * handles a connection's requests on several threads, and any broker may refuse the first and take
 * the second. */
#pragma once

#include "admin/client/remote.h"

struct sender_options {
    const char *topic;
    struct bytes properties; /* For every message. */
    int64_t queue;           /* Counted through the groups in order of name. */
    bool spread;             /* Over all queues in turn. */
    int64_t retry_ms;
};

struct sender;

/* Finds the route. The options must outlive the sender. */
struct sender *sender_new(struct remote *remote, const struct sender_options *options,
                          struct error *err);
/* After remote_free, which ends the calls that point to it. */
void sender_free(struct sender *sender);

/* Copies the body. line is for error texts. */
void sender_add(struct sender *sender, struct bytes body, int64_t line);
bool sender_has_room(const struct sender *sender);
bool sender_is_idle(const struct sender *sender);
/* Sends what can go, and waits a short while for answers. Once it has failed, nothing is under way
 * and it must not be called again. */
bool sender_step(struct sender *sender, struct error *err);
/* Messages that got SEND_OK. */
int64_t sender_acknowledged(const struct sender *sender);
