/* common/grpc/http2/session.h: the HTTP/2 state of one client, by nghttp2. It turns bytes into
 * whole decoded calls, and answers into bytes, and it knows no socket.
 *
 * A sender is pushed back by its flow-control window, and not by leaving its socket unread, which
 * would starve pings too. A message larger than a stream's first window waits for a claim on the
 * budget, so that interleaved ones cannot use up the memory before any is whole.
 *
 * Threads:   one loop's: that of the client's socket.
 * Ownership: each call that it hands out comes back by http2_give_back, also after http2_close. */
#pragma once

#include "common/grpc/call.h"
#include "common/net/budget.h"

#define HTTP2_MAX_STREAMS 4096
/* Of any request but a send. */
#define HTTP2_REQUEST_MAX_BYTES (1u << 20)

struct http2_session;

/* What all of a server's sessions share. */
struct http2_limits {
    struct budget *budget;
    size_t send_max_bytes;
    atomic_size_t waiting_bytes; /* Of unanswered calls, apart from appends. */
};

struct http2_events {
    void (*called)(void *arg, struct grpc_call *call);
    /* Asks for http2_send, which must not run from inside this. */
    callback has_output;
    callback ping_answered; /* Needed only by a caller of http2_ping. */
    void *arg;
};

struct http2_session *http2_new(struct loop *loop, struct http2_limits *limits,
                                struct http2_events events);
/* Cancels the calls that are out. No event follows. */
void http2_close(struct http2_session *session);
/* After http2_close, once every call is back. */
void http2_free(struct http2_session *session);

/* These three return false if the connection has to close. */
bool http2_receive(struct http2_session *session, struct bytes input, struct error *why);
/* Adds frames until out has grown by about room. why is empty after an orderly end. */
bool http2_send(struct http2_session *session, struct buffer *out, size_t room, struct error *why);
/* Call it once a second. */
bool http2_check_progress(struct http2_session *session, struct error *why);
/* Does early the part of http2_send that adds frames, and leaves any failure for that to report.
 * Does nothing inside http2_receive. */
void http2_make_frames(struct http2_session *session, struct buffer *out, size_t room);
/* Does nothing while the last ping is unanswered. */
void http2_ping(struct http2_session *session);
/* Has the next http2_send end with a GOAWAY. */
void http2_say_goodbye(struct http2_session *session);

/* Sends the call's answer, and frees it. */
void http2_give_back(struct http2_session *session, struct grpc_call *call);
/* Takes messages for the stream of a call that stays out. */
void http2_push(struct http2_session *session, const struct grpc_call *call,
                struct buffer *messages);
