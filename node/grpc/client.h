/* node/grpc/client.h: what the files behind clients.h share. */
#pragma once

#include "node/grpc/clients.h"

struct grpc_client {
    struct client_session session;
    struct grpc_adapter *adapter;
    struct buffer key; /* The next two lie in it. */
    struct bytes account;
    struct bytes id;
    const char *language;
    struct buffer version;
    int64_t heard_ms;
    struct grpc_peer *peer; /* That it was last heard on, or NULL. */
    LIST_ENTRY(grpc_client) of_peer;
    bool is_forgotten; /* And to be freed when its poll ends. */

    /* A producer's. */
    struct table topics;
    struct grpc_call *stream; /* Its Telemetry call, or the poll of the slave that has that. */
    int64_t stream_changed_ms;
    int64_t joined_ms;    /* 0 while it is no member. */
    struct buffer unsent; /* Checks that came between two polls. */
    bool is_polling;      /* From here, at the master. */
};

/* clients.c */
void grpc_client_free(struct grpc_client *client);
/* Fills in who sends it. */
bool grpc_client_join(struct grpc_client *client, struct heartbeat heartbeat,
                      struct refusal *refusal);

/* checks.c */
void checks_push(struct client_session *session, struct half_id half, const struct record *message);
/* Takes a Telemetry call with a producer's settings, once its topics are noted. */
void checks_take_stream(struct grpc_client *client, struct grpc_call *call);
void checks_drop_stream(struct grpc_client *client);
/* Once a second, and after a change of its topics with joined_ms at 0. */
void checks_tend(struct grpc_client *client);
