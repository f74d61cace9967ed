/* common/grpc/http2/state.h: what the files behind session.h share. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "common/grpc/http2/session.h"

enum kept_header {
    HEADER_CLIENT_ID,
    HEADER_LANGUAGE,
    HEADER_VERSION,
    HEADER_DATE,
    HEADER_AUTHORIZATION,
    KEPT_HEADER_COUNT
};

struct http2_stream {
    struct http2_session *session;
    int32_t id;
    const struct grpc_method *method;
    bool is_post;
    bool is_grpc;
    bool is_https;
    const char *header_problem; /* Or NULL. */
    int64_t deadline_ms;

    /* A whole request becomes its call with no copy. */
    struct buffer head;  /* Room for a struct grpc_call, and then the kept headers. */
    struct buffer input; /* The message, behind its prefix. */
    struct {
        uint16_t at;
        uint16_t size;
    } headers[KEPT_HEADER_COUNT];
    bool has_headers;
    size_t message_end; /* 0 until the prefix has come. */
    size_t counted_bytes;
    bool is_large; /* So it is in the session's queue of those. */
    struct claim *claim;
    bool has_window;

    struct buffer output;
    size_t output_sent;
    bool has_responded;
    bool is_ending; /* Trailers follow the output, and further input is dropped. */
    enum grpc_status status;
    const char *status_text;

    LIST_HEAD(, grpc_call) calls;
    LIST_ENTRY(http2_stream) link;
    TAILQ_ENTRY(http2_stream) large_link;
};

struct http2_session {
    struct loop *loop;
    nghttp2_session *nghttp2; /* NULL once closed. */
    struct http2_limits *limits;
    struct http2_events events;
    LIST_HEAD(, http2_stream) streams;
    TAILQ_HEAD(, http2_stream) large_streams;
    struct http2_stream *latest; /* That input came for, or NULL. It saves a look-up a header. */
    int64_t read_ms;             /* When the present input came, or 0 until that is needed. */
    bool is_receiving;           /* nghttp2 must not be asked for frames meanwhile. */
    int send_failure;            /* nghttp2's code, or 0. */
    bool has_called;
    bool awaits_ping_answer;
    const char *violation; /* Of HTTP/2, by the client. */

    size_t partial_bytes; /* Of requests that are not whole, and have no claim. */
    size_t claimed_bytes;
    size_t append_bytes; /* Of appends that are out. */
    size_t waiting_bytes;
    size_t output_bytes;
    size_t withheld_window;
    size_t counted_input; /* What the budget knows of. */
    size_t counted_output;

    size_t received_lately;
    size_t sent_lately;
    int input_stalled_seconds;
    int output_stalled_seconds;
};

/* allocator.c */
nghttp2_mem http2_allocator(void);

/* requests.c */
void requests_set_callbacks(nghttp2_session_callbacks *callbacks);
void request_drop_input(struct http2_stream *stream);
/* Gives large messages their windows, as far as there is memory for them. */
void requests_open_windows(struct http2_session *session);

/* responses.c */
void responses_set_callbacks(nghttp2_session_callbacks *callbacks);
/* text may be NULL. It must last, and need no escapes. */
void response_end(struct http2_stream *stream, enum grpc_status status, const char *text);
/* For a request that is not gRPC. */
void response_refuse_http(struct http2_stream *stream, const char *status);
void response_drop_output(struct http2_stream *stream);
