/* node/grpc/submission.h: from a message as an SDK sends it to the record that remoting would give.
 */
#pragma once

#include "common/grpc/call.h"
#include "node/broker/broker.h"

struct bad_message {
    enum status_code code;
    struct error why;
};

/* The record's bytes last as long as the call. room is scratch memory. */
bool read_submission(struct grpc_call *call, const Pb__Message *message, struct buffer *room,
                     struct record *record, struct sent_kind *kind, struct bad_message *bad);
