/* node/grpc/delivery.h: from a stored record to a message as an SDK reads it. */
#pragma once

#include "common/grpc/call.h"
#include "store/record.h"

struct body_digester;
struct body_digester *body_digester_new(void);
void body_digester_free(struct body_digester *digester);

/* A message and the parts that it points to. Do not copy it. */
struct delivered_message {
    Pb__Message message;
    Pb__Resource topic;
    Pb__SystemProperties system;
    Pb__Digest digest;
    Pb__DeadLetterQueue dead_letter;
    Pb__Time born, stored, due;
    char checksum[40];
    char offset_id[MESSAGE_ID_MAX_BYTES];
    char born_host[ADDRESS_MAX_BYTES];
    char store_host[ADDRESS_MAX_BYTES];
    struct buffer inflated;
};

/* An answer must fit a remoting frame, since a replica may be forwarding it. */
#define DELIVERED_MAX_BYTES (14u << 20)

/* Borrows from the record and from the call, whose language decides whether a body is inflated. */
void delivered_message_init(struct delivered_message *out, struct grpc_call *call,
                            struct body_digester *digester, const struct record *record);
void delivered_message_release(struct delivered_message *delivered);
