/* cli/bench/grpc/channel.h: one HTTP/2 connection that makes gRPC calls, with an SDK's headers. A
 * broken connection fails the run. */
#pragma once

#include "cli/bench/bench.h"
#include "common/grpc/schema.h"

/* Gets the answer's messages, or else a failure. Both are borrowed. */
typedef void (*channel_callback)(void *arg, struct bytes messages, const struct error *failure);

struct channel;
/* Calls may start at once. connected is optional. */
struct channel *channel_open(struct bench *bench, const char *address, void (*connected)(void *arg),
                             void *arg);
/* Not from a callback. Unanswered calls get no callback. */
void channel_close(struct channel *channel);
/* A Telemetry call gets its callback at the first message, and stays open. */
void channel_call(struct channel *channel, const char *method, const ProtobufCMessage *request,
                  channel_callback done, void *arg);

/* Takes the next message off the front, for protobuf_c_message_free_unpacked. */
void *channel_next_message(struct bytes *messages, const ProtobufCMessageDescriptor *type,
                           struct error *err);
bool check_status(const Pb__Status *status, struct error *err);
