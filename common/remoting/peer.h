/* common/remoting/peer.h: what the files behind server.h share. Internal to common/remoting. */
#pragma once

#include "common/remoting/calls.h"
#include "common/remoting/server.h"

#define SERVER_MAX_HOOKS 16
/* A power of two, and over twice the number of request types. */
#define ROUTE_SLOTS 512

struct route {
    const struct request_type *type;
    void *module;
};

struct server {
    struct loop *loop;
    struct listener *listeners[SERVER_MAX_HOOKS];
    size_t listener_count;
    const char *balancer_addresses;
    struct balancers *balancers; /* NULL unless it listens, and has such addresses. */
    struct route routes[ROUTE_SLOTS];
    size_t route_count;
    struct access *access; /* These two may be NULL. */
    struct audit *audit;
    const char *refusal; /* For codes with no row, or NULL. */
    struct {
        bool (*admits)(void *arg, struct request *request);
        void *arg;
    } gates[SERVER_MAX_HOOKS];
    size_t gate_count;
    struct {
        void (*closed)(void *arg, struct peer *peer);
        void *arg;
    } watchers[SERVER_MAX_HOOKS];
    size_t watcher_count;

    TAILQ_HEAD(, peer) peers;
    TAILQ_HEAD(, peer) silent_peers; /* Those yet to send a frame, the oldest first. */
    size_t peer_count;
    size_t guest_count;
    size_t max_connections;
    struct budget *budget;
    struct network_loops *network_loops; /* NULL if this loop has the sockets. */
    size_t waiting_bytes;
    size_t pins; /* The owner's, and one for each peer that is not yet freed. */
    bool freed;

    bool holds_appends;
    TAILQ_HEAD(, peer) held_peers; /* The longest waiting first. */
    struct task release_task;

    struct timer *idle_timer;
    int64_t idle_limit_ms;
    int64_t next_warning_ms;
    const char *turned_away_for; /* The remedy, until a client is next let in. */
    size_t turned_away_at;       /* The number of peers then. */
};

struct peer {
    struct server *server;
    struct connection *connection; /* NULL once closed. */
    struct host host;
    struct host local_host;
    size_t pins;
    struct calls calls;
    size_t waiting_bytes;
    /* An append that waits for the server. Decoding altered its bytes, so it waits as a copy. */
    struct request *held;
    size_t held_bytes;
    size_t pauses;
    bool has_spoken;
    bool certified;
    struct peer_login login;
    void *attachment;
    int64_t accepted_ms;
    bool backed_up; /* Too much output is unsent. */
    bool active;    /* Since the last look for idle peers. */
    size_t unsent_when_checked;
    int64_t active_ms;
    TAILQ_ENTRY(peer) link;
    TAILQ_ENTRY(peer) held_link;
    TAILQ_ENTRY(peer) silent_link;
};

void server_unpin(struct server *server);
/* NULL if there is none. Restores a code that a binary header cut to 16 bits. */
const struct route *server_route(const struct server *server, struct frame *frame);
void server_dispatch(struct server *server, struct request *request);
void server_admit(void *server, struct connection *connection);
/* True about once a second, so that clients cannot fill the log. */
bool server_may_warn(struct server *server);

void peer_accept(struct server *server, struct connection *connection);
void peer_close(struct peer *peer);
/* Logs the reason too. */
void peer_close_for(struct peer *peer, const char *reason);
/* Dispatches the held append, and reads on. */
void peer_release(struct peer *peer);
bool peer_is_idle(struct peer *peer, int64_t now_ms);
