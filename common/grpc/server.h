/* common/grpc/server.h: a port for gRPC beside a remoting server, whose network loops, memory
 * budget and limit on connections it shares. It authenticates each call and gives it to one
 * handler, which also gets the calls that other servers pass on (relay.h).
 *
 * Threads: the remoting server's loop. */
#pragma once

#include "common/auth/access.h"
#include "common/grpc/call.h"
#include "common/remoting/server.h"

struct grpc_server;

struct grpc_service {
    struct access *access;
    size_t send_max_bytes;
    void (*handle)(void *module, struct grpc_call *call);
    /* Optional. The peer's calls are cancelled by then, and must still be finished. */
    void (*peer_closed)(void *module, struct grpc_peer *peer);
    /* Needed only by a caller of grpc_peer_keep_pinging. */
    void (*ping_answered)(void *module, struct grpc_peer *peer);
    void *module;
};

struct grpc_server *grpc_server_new(struct server *host, struct grpc_service service);
/* setting is grpcServerPort: -1 for no port, and 0 for usual_port or else any that is free. */
bool grpc_server_listen(struct grpc_server *server, const char *bind_name, int64_t setting,
                        uint16_t usual_port, struct error *err);
/* 0 while it does not listen. */
uint16_t grpc_server_port(const struct grpc_server *server);
/* Sends what has been answered, and closes the port and its peers. Late answers stay safe. */
void grpc_server_close(struct grpc_server *server);
/* Before the remoting server is freed, and after it has closed. Takes NULL too. */
void grpc_server_free(struct grpc_server *server);
/* Back-pressure: while held, calls that append wait, and their senders' windows close. */
void grpc_server_hold_appends(struct grpc_server *server, bool held);

/* Sends messages down the stream of a Telemetry call that has a peer and is not finished. */
void grpc_push(struct grpc_call *call, struct bytes messages);
/* Pings an open peer every 5 s from now on. While it answers, it is not closed as idle. */
void grpc_peer_keep_pinging(struct grpc_peer *peer);
/* A place for the state of whoever serves it. NULL at first. */
void **grpc_peer_attachment(struct grpc_peer *peer);
