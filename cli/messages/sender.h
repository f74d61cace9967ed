/* cli/messages/sender.h: sends messages to a topic's queues, in order within each queue.
 *
 * A queue has one batch on the wire while the next fills. Two would not be safe: Apache's broker
 * handles a connection's requests on several threads, and any broker may refuse the first and take
 * the second. */
#pragma once

#include "admin/client/remote.h"

enum queue_choice {
    TO_ONE_QUEUE,
    TO_QUEUES_IN_TURN,
    TO_OWN_QUEUE,
};

struct sender_options {
    const char *topic;
    enum queue_choice choice;
    int64_t queue; /* The one, counted through the groups in order of name. */
    int64_t retry_ms;
};

struct sender;

/* Finds the route. The options must outlive the sender. */
struct sender *sender_new(struct remote *remote, const struct sender_options *options,
                          struct error *err);
/* After remote_free, which ends the calls that point to it. */
void sender_free(struct sender *sender);

struct outgoing_message {
    struct bytes body;
    struct bytes properties; /* It gets a UNIQ_KEY unless they have one. */
    int64_t line;            /* For error texts, or 0. */
    /* Its own queue. Where the topic has no such queue, another stands for it throughout. */
    struct bytes broker_name;
    int64_t queue;
};

/* Copies the message. */
void sender_add(struct sender *sender, const struct outgoing_message *message);
bool sender_has_room(const struct sender *sender);
bool sender_is_idle(const struct sender *sender);
/* Sends what can go, and waits a short while for answers. Once it has failed, nothing is under way
 * and it must not be called again. */
bool sender_step(struct sender *sender, struct error *err);
/* Messages that got SEND_OK. */
int64_t sender_acknowledged(const struct sender *sender);
