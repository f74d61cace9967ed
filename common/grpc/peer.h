/* common/grpc/peer.h: what the files behind server.h share. A peer has two sides: its socket and
 * HTTP/2 state, which may be on a network loop, and its place on the server's loop. Calls go from
 * one to the other and back by letter. */
#pragma once

#include "common/grpc/http2/session.h"
#include "common/grpc/server.h"
#include "common/net/connection.h"
#include "common/net/network_loops.h"

struct grpc_server {
    struct server *host;
    struct server_resources resources;
    struct grpc_service service;
    struct http2_limits limits;
    struct listener *listener;
    struct balancers *balancers;
    LIST_HEAD(, grpc_peer) peers;
    atomic_size_t pins; /* The owner's, and one for each peer that is not yet freed. */

    bool holds_appends;
    STAILQ_HEAD(, grpc_call) held;
    struct task release_task;
};

struct peer_socket {
    struct loop_channel *channel; /* NULL on the server's loop. */
    struct loop *loop;
    struct connection *connection; /* NULL once closed. */
    struct http2_session *http2;
    struct task send_task;
    struct timer *timer;
    bool has_called;
    bool is_backed_up;
    int64_t quiet_ms;
    bool is_pinged;
    int64_t unpinged_ms;
};

struct grpc_peer {
    struct grpc_server *server;
    struct host host;
    struct peer_socket socket;

    struct loop_channel *channel; /* NULL if letters to the socket's side are opened at once. */
    bool is_open;
    size_t pins; /* One for each call, and one until the socket's side has closed. */
    struct peer_login login;
    void *attachment;
    LIST_ENTRY(grpc_peer) link;
};

/* peer.c, on the server's loop. */
void grpc_peer_accept(struct grpc_server *server, struct connection *connection);
/* Returns once the socket has closed. */
void grpc_peer_close(struct grpc_peer *peer);

/* server.c */
void grpc_server_take(struct grpc_server *server, struct grpc_call *call);
void grpc_server_unpin(struct grpc_server *server);

/* gate.c: refuses the call, or sets its account and returns true. */
bool grpc_gate_admits(struct access *access, struct peer_login *login, struct grpc_call *call);

/* relay.c: the module is the server. */
extern const struct request_type grpc_relay_requests[];
