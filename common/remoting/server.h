/* common/remoting/server.h: accepts clients and dispatches their requests by a table.
 *
 * Threads:   handlers and everything here run on the server's loop.
 * Ownership: a handler takes its request and finishes it exactly once, by one reply_* call, now or
 *            later. The frame's bytes last until the handler returns; to finish later it takes
 *            request_keep or request_defer. A reply to a one-way request or a closed peer only
 *            cleans up. */
#pragma once

#include "common/auth/login.h"
#include "common/auth/permission.h"
#include "common/net/address.h"
#include "common/net/loop.h"
#include "common/remoting/client.h"
#include "common/remoting/codes.h"
#include "common/remoting/frame.h"
#include "common/remoting/misread.h"
#include "common/slice.h"

struct audit_entry;
struct connection;
struct server;
struct server_settings;
struct peer;
struct request;

enum request_flag {
    /* The gate refuses or forwards it on a node that is not master. */
    REQUEST_MASTER_ONLY = 1,
    /* Appends to the log, so it waits on its socket while the server holds appends. */
    REQUEST_APPENDS = 2,
    /* With OWN_GROUPS_FIELD any account may make it, and the handler leaves out others' groups. */
    REQUEST_LISTS_GROUPS = 4,
    /* Acts as part of the cluster, so it needs a certificate wherever TLS demands members. */
    REQUEST_MEMBERS_ONLY = 0x80,
};

struct request_type {
    int code;
    const char *name; /* NULL ends a table. */
    enum permission needs;
    unsigned flags;
    void (*handle)(void *module, struct request *request);
};

/* All that a later reply needs. It pins the peer until that reply. */
struct reply_to {
    struct peer *peer;
    int32_t opaque;
    bool binary;
    bool oneway;
    enum refusal_style refusal_style;
    struct audit_entry *audit; /* NULL unless the request is a change. The reply ends it. */
};

struct request {
    struct frame frame;
    struct reply_to to;
    const struct request_type *type;
    void *module;
    bool is_authenticated;      /* The gate has checked the account that its AccessKey names. */
    bool has_forwarding_fields; /* False spares the usual request several searches. */
    bool kept;
    size_t charged_bytes; /* Set once kept. */
};

struct server *server_new(struct loop *loop);
/* Before it listens. Without this it has the default limits and no network loops. */
void server_configure(struct server *server, const struct server_settings *settings);
/* May be called for several ports. */
bool server_listen(struct server *server, const char *bind_name, uint16_t port, struct error *err);
/* The first listener's port, which the system chose if 0 was asked for. */
uint16_t server_port(const struct server *server);
/* A peer that neither sends nor is sent anything for this long is closed. 120 s unless set. */
void server_set_idle_limit(struct server *server, int64_t limit_ms);
/* Closes listeners and peers, calling the close watchers. Late replies stay safe. */
void server_close(struct server *server);
/* Not from a handler. */
void server_free(struct server *server);
/* A code with no row is answered RES_REQUEST_CODE_NOT_SUPPORTED. */
void server_add_handlers(struct server *server, const struct request_type *rows, void *module);
/* From now on such a code is answered RES_SERVICE_NOT_AVAILABLE. why outlives the server. */
void server_refuse_others(struct server *server, const char *why);
/* Gates run in order before every handler. One that returns false has taken the request. */
void server_add_gate(struct server *server, bool (*gate)(void *arg, struct request *request),
                     void *arg);
void server_watch_closes(struct server *server, void (*closed)(void *arg, struct peer *peer),
                         void *arg);
/* Back-pressure: while held, a peer whose next request appends is not read. */
void server_hold_appends(struct server *server, bool held);
/* Guests count too. */
size_t server_peer_count(const struct server *server);
size_t server_guest_count(const struct server *server);
/* The remedy while it turns new clients away, or else NULL. */
const char *server_why_full(const struct server *server);

/* What another protocol's port shares with a server that has been configured. */
struct server_resources {
    struct loop *loop;
    struct budget *budget;
    struct network_loops *network_loops; /* May be NULL. */
    int64_t idle_limit_ms;
    const char *balancer_addresses; /* May be NULL. */
};
struct server_resources server_resources(const struct server *server);
/* Counts a connection to such a port, or closes it and returns false if there is no room. */
bool server_admit_guest(struct server *server, struct connection *connection);
/* fault is logged, unless it is NULL. */
void server_drop_guest(struct server *server, const struct host *host, const char *fault);

/* A copy that outlives the handler and is freed by its reply. A kept request returns itself. */
struct request *request_keep(struct request *request);
/* Counts what a kept request holds besides its copy against the limits of waiting.h. */
void request_charge(struct request *request, size_t bytes);
/* Ends the request's bytes, and leaves the duty to reply with the result. */
struct reply_to request_defer(struct request *request);

/* fields may be NULL. */
void reply(struct request *request, int code, const struct fields *fields, struct bytes body);
void reply_ok(struct request *request);
void reply_error(struct request *request, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* If the reader met a bad field, answers with its name and returns true. */
bool reply_if_bad_fields(struct request *request, const struct field_reader *reader);
/* Likewise, if TLS demands members and the sender has not shown that it is one. */
bool reply_unless_member(struct request *request);
/* The general form. Takes code, remark, fields and body from response; the slices, which it
 * releases, follow that body. */
void reply_frame(struct reply_to to, const struct frame *response, struct slice *slices,
                 size_t slice_count);

/* A peer is valid until its close watchers return, or while pinned. */
void peer_pin(struct peer *peer);
void peer_unpin(struct peer *peer);
/* Its requests are not read until each pause has been resumed. A pause pins it. */
void peer_pause(struct peer *peer);
void peer_resume(struct peer *peer);
/* Until its next request, it is among the first to be closed when the server is full. */
void peer_make_expendable(struct peer *peer);
bool peer_is_open(const struct peer *peer);
const struct host *peer_host(const struct peer *peer);
/* The address of this machine that it connected to. */
const struct host *peer_local_host(const struct peer *peer);
struct peer_login *peer_login(struct peer *peer);
/* A place for the state of whoever serves it. NULL at first, and freed with the peer. */
void **peer_attachment(struct peer *peer);
/* Requests from the server to a client. */
void peer_notify(struct peer *peer, int code, const struct fields *fields, struct bytes body);
void peer_call(struct peer *peer, int code, const struct fields *fields, struct bytes body,
               int64_t timeout_ms, response_callback done, void *arg);
