/* node/grpc/tokens.h: receipt handles and transaction ids. Each is decimal numbers that name a
 * place in the log, and no node remembers it, so it is as good after a failover. A
 * transaction id ends with "@" and its replica group, by which a nameserver passes a decision on.
 */
#pragma once

#include "common/grpc/call.h"
#include "node/broker/broker.h"

#define TOKEN_MAX_BYTES (5 * (DECIMAL_MAX_BYTES + 1))

struct delivery_token {
    struct receipt_handle handle; /* Without its topic and group, which each call names. */
    uint64_t log_offset;
    bool is_retry; /* The message is in the group's retry topic, and not in the one it names. */
};

struct bytes format_delivery_token(const struct delivery_token *token, char room[TOKEN_MAX_BYTES]);
bool parse_delivery_token(struct bytes text, struct delivery_token *token);
/* In the call's memory. */
ProtobufCBinaryData format_transaction_id(struct grpc_call *call, struct half_id half,
                                          const char *broker_name);
bool parse_transaction_id(struct bytes text, struct half_id *half);
