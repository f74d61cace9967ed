/* common/net/connection.h: a TCP connection with its own buffers, written once a loop pass.
 *
 * Threads:   the loop's thread only.
 * Ownership: a connection lives until connection_close, which its owner calls exactly once, from
 *            a callback or not, also after closed. No callback runs after it, or from inside any
 *            function here. Output to a broken connection is dropped. */
#pragma once

#include "common/buffer.h"
#include "common/net/address.h"
#include "common/net/loop.h"
#include "common/slice.h"

struct connection;

struct connection_events {
    /* Gets all unread input, which it may alter, and returns how many bytes it used. */
    size_t (*received)(void *arg, uint8_t *data, size_t size);
    /* system_code is 0 for a plain end of stream, ECONNREFUSED for a closed port, EPROTO for a
     * failure of TLS, ENOBUFS for a connection that held too much, and so on. */
    void (*closed)(void *arg, const struct error *why);
    void (*connected)(void *arg); /* Optional. */
    void (*drained)(void *arg);   /* Optional: all output has reached the kernel. */
};

/* Resolves names off the loop, and uses TLS if the process does. Output may be queued at once. Any
 * failure arrives as closed. */
struct connection *connection_dial(struct loop *loop, const char *address, int64_t timeout_ms,
                                   const struct connection_events *events, void *arg);
void connection_set_events(struct connection *connection, const struct connection_events *events,
                           void *arg);
/* Hands the kernel what output it takes without waiting, then closes. */
void connection_close(struct connection *connection);
const struct host *connection_remote(const struct connection *connection);
/* This end. All zero while it dials, and once it has moved or broken. */
struct host connection_local(const struct connection *connection);
/* Whether the other side showed a member's certificate. Settled before any input is delivered. */
bool connection_is_certified(const struct connection *connection);

/* The buffer to append output to, valid until the next call on this connection. */
struct buffer *connection_output(struct connection *connection);
/* Takes the slice. A small one may be copied, and released before this returns. */
void connection_send_slice(struct connection *connection, struct slice slice);
/* Sends a file's bytes by sendfile. Takes the pin, which keeps fd open. */
void connection_send_file(struct connection *connection, int fd, uint64_t offset, size_t size,
                          struct slice pin);
size_t connection_unsent_bytes(const struct connection *connection);
/* While paused nothing is read or delivered, so the sender feels it. */
void connection_pause(struct connection *connection, bool paused);

/* The calls below are for an accepted connection, from the listener's callback, in this order. */

/* Applies tls.server.mode. Unless that is disabled, output waits for the other side's first byte.
 * With members_only, TLS needs a member's certificate if there is a trust file to check it by. */
void connection_accept_tls(struct connection *connection, bool members_only);

/* Chooses "h2" from what a TLS client offers, without which gRPC clients leave. */
void connection_offer_http2(struct connection *connection);

struct budget;
struct loop_channel;
struct network_loops;
struct input_batch;

/* How input divides into frames. Called from any thread. */
struct framing {
    /* The size of the frame that starts here, from at least BUDGET_FREE_BYTES of it. */
    size_t (*measure)(const uint8_t *data);
    /* Turns the first frame into an item, through input_batch_add. Returns the bytes used, or 0. */
    size_t (*decode)(uint8_t *data, size_t size, struct input_batch *out);
};
/* Room for an item, which stays in place until the owner has used it. size is a multiple of 8. */
void *input_batch_add(struct input_batch *input_batch, size_t size);

/* Counts its buffers against the budget, and closes it if it sits on them. */
void connection_limit(struct connection *connection, struct budget *budget,
                      const struct framing *framing);
/* Whether so much of a limited connection's output is unsent that the owner should pause it. */
bool connection_is_backed_up(const struct connection *connection);
/* Has a network loop do a limited connection's reads, writes, TLS and decoding. received then gets
 * whole items in place of bytes, and drained is told only after a pause. */
void connection_move(struct connection *connection, struct network_loops *loops);

/* In place of all those: ends this connection, and gives its socket to a new one on a network loop,
 * where accepted runs as a listener's does. */
void connection_hand_over(struct connection *connection, struct loop_channel *channel,
                          void (*accepted)(void *arg, struct connection *connection), void *arg);

/* Until it is moved. The system gives the lowest free one, so it tells how many are in use. */
int connection_descriptor(const struct connection *connection);

/* accepted must call connection_set_events or connection_close. */
struct listener;
struct listener *listener_open(struct loop *loop, const char *bind_name, uint16_t port,
                               void (*accepted)(void *arg, struct connection *connection),
                               void *arg, struct error *err);
/* The port in use, which the system chose if 0 was asked for. */
uint16_t listener_port(const struct listener *listener);
void listener_close(struct listener *listener);
