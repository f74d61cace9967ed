/* common/grpc/call.h: one decoded request of a gRPC client, and its answer. On the Telemetry
 * stream, each message is a call of its own.
 *
 * Threads:   the server's loop, from the handler on.
 * Ownership: a handler takes its call and ends it exactly once, now or later, by grpc_finish,
 *            grpc_reply or grpc_refuse. All that the call names lasts until then, unless the
 *            handler drops the request. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "common/buffer.h"
#include "common/forward_id.h"
#include "common/grpc/schema.h"
#include "common/net/address.h"

struct grpc_call;
struct grpc_peer;
struct http2_stream;
struct request;

/* Memory that is freed all at once. */
struct arena {
    uint8_t *next;
    size_t left;
    void *chunks;
    size_t chunk_bytes;
};

/* Gives an empty arena the room that a buffer has left. */
void arena_start_after(struct arena *arena, const struct buffer *used);

struct grpc_call {
    const struct grpc_method *method;
    void *request;        /* Of the method's type. */
    struct bytes message; /* The same, encoded. */
    struct bytes client_id;
    struct bytes language;
    struct bytes version;
    struct bytes account; /* Authenticated, or absent. */
    struct host origin;
    bool uses_tls;          /* As the client says, so a hint and no proof. */
    int64_t deadline_ms;    /* By the steady clock, or 0. */
    struct grpc_peer *peer; /* NULL if another server has passed the call on. */
    bool is_forwarded;      /* By a replica, to its master. */
    bool is_made_by_slave;  /* In the client's name. */
    struct forward_id forward_id;
    struct buffer answer; /* Messages, each behind its prefix. */

    /* The rest is the transport's. */
    void (*give_back)(struct grpc_call *call);
    struct bytes authorization;
    struct bytes date;
    struct request *relayed;
    enum grpc_status ends_stream; /* Of Telemetry, unless it is OK. */
    size_t block_bytes;   /* Of the allocation that it starts, if that may go to the pool. */
    struct arena lasting; /* The rest of that allocation. It takes no chunks. */
    struct buffer input;  /* The message's memory, if the call owns it. The arena starts in it. */
    bool keeps_request;
    struct arena arena;
    atomic_bool is_cancelled;
    size_t counted_bytes;
    size_t charged_bytes;
    atomic_size_t *all_waiting_bytes;
    struct http2_stream *stream;
    LIST_ENTRY(grpc_call) of_stream;
    STAILQ_ENTRY(grpc_call) held_link;
};

/* Zeroed memory that lasts as long as the request. */
void *grpc_allocate(struct grpc_call *call, size_t size);
/* The same, for as long as the call. */
void *grpc_allocate_lasting(struct grpc_call *call, size_t size);
/* Says that request and message are no longer needed. Hundreds of sends wait for one fsync, and if
 * each kept its memory, the next one's would never be in the processor's cache. */
void grpc_drop_request(struct grpc_call *call);
struct bytes grpc_copy(struct grpc_call *call, struct bytes bytes);
/* Protobuf's strings must be UTF-8, so other bytes become U+FFFD. */
ProtobufCBinaryData grpc_text(struct grpc_call *call, struct bytes text);
Pb__Status *grpc_status_new(struct grpc_call *call, enum status_code code, const char *text);
/* Counts what a handler holds for it against the limits on waiting calls. */
void grpc_charge(struct grpc_call *call, size_t bytes);
/* Whether the client has given up on it, or has gone. */
bool grpc_is_cancelled(const struct grpc_call *call);

/* Adds a message behind its prefix. */
void grpc_encode(struct buffer *out, const ProtobufCMessage *message);
/* Sends the answer so far. The Telemetry stream stays open, and any other ends. */
void grpc_finish(struct grpc_call *call);
void grpc_reply(struct grpc_call *call, const ProtobufCMessage *response);
void grpc_reply_ok(struct grpc_call *call);
/* Ends the Telemetry stream too. */
void grpc_refuse(struct grpc_call *call, enum status_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For transports, on any thread. Decodes the message into request, in memory that is bounded by its
 * size. */
bool grpc_call_decode(struct grpc_call *call);
/* Frees the call, which starts an allocation. */
void grpc_call_free(struct grpc_call *call);
