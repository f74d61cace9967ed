/* ha/apache/broker.h: what one of Apache RocketMQ's brokers says of itself on its client port.
 * It does no I/O. */
#pragma once

#include "ha/decide/message.h"

struct apache_broker {
    /* Names, segment size, addresses, the retained log, and the copies that its SEND_OK needs. */
    struct hello hello;
    char version[16]; /* Such as 5.5.0. */
    bool is_master;
    int64_t broker_id;
    const char *unsupported; /* What keeps it from classic replication, or NULL. */
};

/* From the answers to REQ_GET_BROKER_CONFIG and REQ_GET_BROKER_RUNTIME_INFO. */
bool apache_broker_read(const char *address, struct bytes settings, struct bytes runtime,
                        struct apache_broker *broker, struct error *err);
bool apache_broker_is_4x(const struct apache_broker *broker);
/* Apache's brokers have no id of their own, so each goes by one made from its address. */
uint64_t apache_node_id(const char *address);
