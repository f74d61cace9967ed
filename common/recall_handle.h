/* common/recall_handle.h: what the answer to a timer send gives the producer, in Apache's form. */
#pragma once

#include "common/buffer.h"

struct recall_handle {
    struct bytes topic;
    struct bytes broker_name;
    int64_t due_ms;
    struct bytes unique_key;
    /* The broker's mark of its last move of timers to another group, or 0. It is a further word,
     * which Apache's clients pass over. */
    int64_t last_move;
};
void recall_handle_write(const struct recall_handle *handle, struct buffer *out);
/* The handle borrows from room. */
bool recall_handle_read(struct bytes encoded, struct buffer *room, struct recall_handle *handle);
