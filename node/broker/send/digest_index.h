/* node/broker/send/digest_index.h: finds things by the digest that they begin with. A table would
 * copy each key and read it again to compare it, and those cache misses are most of the cost of a
 * long batch. One thread at a time. It owns none of the things. */
#pragma once

#include "common/bytes.h"

#define DIGEST_BYTES 16

struct digest_index {
    struct digest_slot *slots;
    unsigned slot_bits;
    uint64_t salt; /* Secret, so that clients cannot choose digests that collide. */
    size_t count;
};

/* It never grows, and holds one more than the limit at most. */
void digest_index_init(struct digest_index *index, size_t limit);
void digest_index_free(struct digest_index *index);

/* NULL if nothing has that digest. */
void *digest_index_find(const struct digest_index *index, const uint8_t *digest);
/* Starts to load what any of the other calls will need for that digest. */
void digest_index_prefetch(const struct digest_index *index, const uint8_t *digest);
/* Its digest must be new. */
void digest_index_add(struct digest_index *index, void *thing);
void digest_index_remove(struct digest_index *index, const void *thing);
