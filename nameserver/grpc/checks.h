/* nameserver/grpc/checks.h: Rust's SDK keeps a Telemetry stream only to its access point, so the
 * checks of its transactions must come down that one. As a slave does for its own clients, the
 * nameserver polls the masters with the producer's settings. */
#pragma once

#include "nameserver/grpc/forwarding.h"

struct check_streams {
    struct loop *loop;
    const struct registry *registry;
    struct forwarder *forwarder;
    LIST_HEAD(, check_stream) all;
};

/* Takes a producer's Telemetry call, and sends the answer that it holds so far. */
void check_streams_add(struct check_streams *streams, struct grpc_call *call);
/* After forwarder_free, which ends the polls. */
void check_streams_close(struct check_streams *streams);
