/* cli/bench/sent_messages.h: what was sent, and where it was acknowledged. A body follows from its
 * message's number, so four bytes a message are enough to check all of it later. */
#pragma once

#include "common/buffer.h"

/* The message's number and the time it was due. Random bytes follow. */
#define BODY_HEAD_BYTES 16
#define SENT_MESSAGES_MAX_MESSAGES (UINT32_MAX - 1)

struct bodies {
    size_t size;
    uint8_t *noise;
};

void bodies_init(struct bodies *bodies, size_t size);
void bodies_free(struct bodies *bodies);
void body_write(const struct bodies *bodies, uint64_t number, int64_t due_ns, uint8_t *out);
bool body_matches(const struct bodies *bodies, uint64_t number, struct bytes body);
/* False for a body that this run did not make. */
bool body_due_ns(const struct bodies *bodies, struct bytes body, int64_t *due_ns);

/* One queue's acknowledgements. Zeroed but for first_offset, it is empty. */
struct sent_messages {
    uint64_t first_offset;
    struct buffer entries;
};

/* False if the offset is taken, or is nowhere near the queue's end. */
bool sent_messages_note(struct sent_messages *sent_messages, uint64_t queue_offset,
                        uint64_t number);
bool sent_messages_find(const struct sent_messages *sent_messages, uint64_t queue_offset,
                        uint64_t *number);
uint64_t sent_messages_end_offset(const struct sent_messages *sent_messages);

/* Numbers of messages, at one bit each. Zeroed, it is empty. */
struct number_set {
    struct buffer bits;
};

void number_set_add(struct number_set *set, uint64_t number);
/* False if the number was not in the set. */
bool number_set_take(struct number_set *set, uint64_t number);
