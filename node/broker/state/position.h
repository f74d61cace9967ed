/* node/broker/state/position.h: one group's place in one queue, and the key "topic@group@queue"
 * that tables of offsets and locks use for it. */
#pragma once

#include "common/buffer.h"
#include "node/broker/state/names.h"

struct position {
    struct bytes topic;
    struct bytes group;
    int32_t queue_id;
};

struct topic_queue {
    struct bytes topic;
    int32_t queue_id;
};

struct position_key {
    uint8_t text[2 * (RETRY_TOPIC_MAX_BYTES + 1) + DECIMAL_MAX_BYTES];
};

/* Borrows room. Names too long to be valid give NO_BYTES, which no table holds. */
struct bytes position_key(struct position position, struct position_key *room);
/* Borrows key. */
struct position position_of_key(struct bytes key);
