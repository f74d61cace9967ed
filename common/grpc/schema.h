/* common/grpc/schema.h: the calls of RocketMQ's gRPC service, the structs that are generated from
 * rocketmq.proto, and the names of the numbers in them. Any thread. */
#pragma once

#include <rocketmq.pb-c.h>

#include "common/bytes.h"

enum grpc_method_id {
    GRPC_SEND_MESSAGE,
    GRPC_ACK_MESSAGE,
    GRPC_RECEIVE_MESSAGE,
    GRPC_CHANGE_INVISIBLE_DURATION,
    GRPC_FORWARD_TO_DEAD_LETTERS,
    GRPC_END_TRANSACTION,
    GRPC_RECALL_MESSAGE,
    GRPC_QUERY_ROUTE,
    GRPC_QUERY_ASSIGNMENT,
    GRPC_HEARTBEAT,
    GRPC_NOTIFY_TERMINATION,
    GRPC_TELEMETRY,
    GRPC_SYNC_LITE_SUBSCRIPTION,
    GRPC_METHOD_COUNT
};

struct grpc_method {
    enum grpc_method_id id;
    const char *name;
    const ProtobufCMessageDescriptor *request;
    bool appends; /* So it waits while the server holds appends. */
};
/* NULL for a call that we do not have. */
const struct grpc_method *grpc_method_named(struct bytes name);

/* The code of a response's Status. */
enum status_code {
    CODE_OK = 20000,
    CODE_MULTIPLE_RESULTS = 30000,
    CODE_BAD_REQUEST = 40000,
    CODE_ILLEGAL_TOPIC = 40002,
    CODE_ILLEGAL_GROUP = 40003,
    CODE_ILLEGAL_TAG = 40004,
    CODE_ILLEGAL_KEY = 40005,
    CODE_ILLEGAL_MESSAGE_GROUP = 40006,
    CODE_ILLEGAL_PROPERTY = 40007,
    CODE_INVALID_TRANSACTION_ID = 40008,
    CODE_ILLEGAL_MESSAGE_ID = 40009,
    CODE_ILLEGAL_FILTER = 40010,
    CODE_ILLEGAL_INVISIBLE_TIME = 40011,
    CODE_ILLEGAL_DELIVERY_TIME = 40012,
    CODE_INVALID_RECEIPT_HANDLE = 40013,
    CODE_WRONG_MESSAGE_TYPE = 40014,
    CODE_CLIENT_ID_REQUIRED = 40017,
    CODE_UNAUTHORIZED = 40100,
    CODE_FORBIDDEN = 40300,
    CODE_NOT_FOUND = 40400,
    CODE_MESSAGE_NOT_FOUND = 40401,
    CODE_TOPIC_NOT_FOUND = 40402,
    CODE_GROUP_NOT_FOUND = 40403,
    CODE_BODY_TOO_LARGE = 41301,
    CODE_BODY_EMPTY = 41302,
    CODE_TOO_MANY_REQUESTS = 42900,
    CODE_PROPERTIES_TOO_LARGE = 43101,
    CODE_INTERNAL_ERROR = 50001,
    CODE_HA_NOT_AVAILABLE = 50002,
    CODE_NOT_IMPLEMENTED = 50100,
    CODE_MASTER_PERSISTENCE_TIMEOUT = 50401,
    CODE_SLAVE_PERSISTENCE_TIMEOUT = 50402,
};

/* gRPC's own, in the trailer grpc-status. */
enum grpc_status {
    GRPC_STATUS_OK = 0,
    GRPC_STATUS_INVALID_ARGUMENT = 3,
    GRPC_STATUS_RESOURCE_EXHAUSTED = 8,
    GRPC_STATUS_UNIMPLEMENTED = 12,
    GRPC_STATUS_UNAUTHENTICATED = 16,
};

enum client_type {
    CLIENT_PRODUCER = 1,
    CLIENT_PUSH_CONSUMER = 2,
    CLIENT_SIMPLE_CONSUMER = 3,
    CLIENT_LITE_PUSH_CONSUMER = 5,
    CLIENT_LITE_SIMPLE_CONSUMER = 6,
};

/* An assignment's queue id. Each stands for all queues. The ids from the second downwards mark
 * endpoints that are in no route, and so get no heartbeats. */
#define QUEUE_ID_ALL (-1)
#define QUEUE_ID_FIRST_SPREAD (-2)

/* A flag byte and a length come before each message. */
#define GRPC_PREFIX_BYTES 5

/* Sets an optional field, and marks it present. */
#define PB_SET(message, field, value) ((message).has_##field = true, (message).field = (value))

static inline ProtobufCBinaryData pb_bytes(struct bytes bytes)
{
    return (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}

static inline struct bytes bytes_of_pb(ProtobufCBinaryData data)
{
    return (struct bytes){data.data, data.len};
}

/* Namespaces are ignored, as by Apache's proxy. */
static inline struct bytes resource_name(const Pb__Resource *resource)
{
    return resource ? bytes_of_pb(resource->name) : NO_BYTES;
}

Pb__Resource pb_resource(struct bytes name);
Pb__Time pb_time(int64_t ms);
/* 0 for NULL. A time too far to hold is cut to one that no limit allows. */
int64_t ms_of_pb(const Pb__Time *time);
/* Shared, so never change it. */
Pb__Status *pb_status_ok(void);
