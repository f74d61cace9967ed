/* node/broker/session.h: a client's connection, as far as the broker needs it: is it still there,
 * and how to push something to it.
 *
 * Ownership: the adapter embeds a session in its own state. It calls broker_session_closed when the
 *            client has gone, and keeps the session in place until every operation of that client
 *            has been answered. A push borrows its arguments until it returns. */
#pragma once

#include "common/net/address.h"
#include "node/broker/reason.h"
#include "store/record.h"

struct send;
struct client_session;

/* The place of a half message, which stays the same on every replica. */
struct half_id {
    uint64_t queue_offset;
    uint64_t offset;
};

struct session_type {
    bool (*is_open)(const struct client_session *session);
    /* The group's members or subscriptions have changed. */
    void (*push_rebalance)(struct client_session *session, struct bytes group);
    /* Asks for the decision on a message, which is given as its producer sent it. */
    void (*push_transaction_check)(struct client_session *session, struct half_id half,
                                   const struct record *message);
    /* The answer to a request that this client sent as a message. done runs once the client has
     * taken it or failed to. */
    void (*push_reply)(struct client_session *session, const struct send *reply, done_callback done,
                       void *arg);
};

struct client_session {
    const struct session_type *type;
    struct host host;
    bool is_side_channel; /* Its client asks here, and pulls over another connection. */
};

/* A table's key for a session: its address in memory. It borrows the variable that holds it. */
#define SESSION_KEY(session) ((struct bytes){(const uint8_t *)&(session), sizeof(void *)})

static inline bool session_is_open(const struct client_session *session)
{
    return session->type->is_open(session);
}
