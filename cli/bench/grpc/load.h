/* cli/bench/grpc/load.h: the load of `gantry bench --grpc`, as a producer and a simple consumer of
 * the 5.x SDKs make it. Setting up and reading back still go by remoting. */
#pragma once

#include "cli/bench/grpc/channel.h"
#include "cli/bench/message.h"

/* Asks the endpoint for the topic's route, and gives each target its gRPC address. */
bool grpc_find_targets(struct bench *bench, struct error *err);

void grpc_send(struct channel *channel, struct send_template *template,
               const struct bench_send *send, int64_t born_ms, channel_callback done, void *arg);
/* Whether the answer to a send or to an ack says OK. */
bool grpc_check_answer(struct bytes messages, const struct error *failure, struct error *err);

/* Receives what the group has not yet acknowledged, and acknowledges each message by a call. */
struct receivers;
struct receivers *receivers_start(struct bench *bench);
bool receivers_done(const struct receivers *receivers);
void receivers_free(struct receivers *receivers);
