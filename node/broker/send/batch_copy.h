/* node/broker/send/batch_copy.h: the records of a batch that has been appended, for work that goes
 * on in later steps of the loop, when the request's bytes are gone. A zeroed one is empty. */
#pragma once

#include "node/broker/send/send.h"

struct batch_copy {
    struct record first; /* Its bytes are not kept. */
    uint64_t last_offset;
    struct buffer messages;
    size_t taken_bytes;
};

/* The copy must be empty. */
void batch_copy_fill(struct batch_copy *copy, const struct send *send);
/* Gives the next records, as many as fit, and returns their number. They have their places, store
 * time and host, and borrow their bodies and properties from the copy. They have no topic. */
size_t batch_copy_take(struct batch_copy *copy, struct record *records, size_t room);
/* Whether the record at that log offset is one of the batch, taken or not. */
bool batch_copy_covers(const struct batch_copy *copy, uint64_t offset);
void batch_copy_clear(struct batch_copy *copy);
