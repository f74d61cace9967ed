/* Open addressing with linear probing, about half full at most. */
#include "node/broker/send/digest_index.h"

#include "common/error.h"
#include "common/memory.h"
#include "common/random.h"

struct digest_slot {
    uint64_t hash;
    void *thing; /* NULL in a free slot. */
};

static uint64_t hash_of(const struct digest_index *index, const uint8_t *digest)
{
    return load_be64(digest) * index->salt;
}

static size_t home_of(const struct digest_index *index, uint64_t hash)
{
    return hash >> (64 - index->slot_bits);
}

static size_t wrap(const struct digest_index *index, size_t at)
{
    return at & (((size_t)1 << index->slot_bits) - 1);
}

void digest_index_init(struct digest_index *index, size_t limit)
{
    *index = (struct digest_index){.slot_bits = 2, .salt = random_id() << 1 | 1};
    while ((size_t)1 << index->slot_bits < 2 * limit)
        index->slot_bits++;
    index->slots = allocate_zeroed((size_t)1 << index->slot_bits, sizeof *index->slots);
}

void digest_index_free(struct digest_index *index)
{
    free(index->slots);
}

void *digest_index_find(const struct digest_index *index, const uint8_t *digest)
{
    uint64_t hash = hash_of(index, digest);
    for (size_t at = home_of(index, hash); index->slots[at].thing; at = wrap(index, at + 1)) {
        const struct digest_slot *slot = &index->slots[at];
        if (slot->hash == hash && memcmp(slot->thing, digest, DIGEST_BYTES) == 0)
            return slot->thing;
    }
    return NULL;
}

void digest_index_prefetch(const struct digest_index *index, const uint8_t *digest)
{
    size_t home = home_of(index, hash_of(index, digest));
    __builtin_prefetch(&index->slots[home], 1);
    __builtin_prefetch(&index->slots[wrap(index, home + 3)], 1);
}

void digest_index_add(struct digest_index *index, void *thing)
{
    index->count++;
    INVARIANT(index->count < (size_t)1 << index->slot_bits); /* A search ends at a free slot. */
    uint64_t hash = hash_of(index, thing);
    size_t at = home_of(index, hash);
    while (index->slots[at].thing)
        at = wrap(index, at + 1);
    index->slots[at] = (struct digest_slot){hash, thing};
}

void digest_index_remove(struct digest_index *index, const void *thing)
{
    struct digest_slot *slots = index->slots;
    size_t gap = home_of(index, hash_of(index, thing));
    for (; slots[gap].thing != thing; gap = wrap(index, gap + 1))
        INVARIANT(slots[gap].thing);
    /* A search would stop at the gap, so whatever lies beyond it and belongs before it moves up. */
    for (size_t at = wrap(index, gap + 1); slots[at].thing; at = wrap(index, at + 1)) {
        if (wrap(index, at - home_of(index, slots[at].hash)) >= wrap(index, at - gap)) {
            slots[gap] = slots[at];
            gap = at;
        }
    }
    slots[gap].thing = NULL;
    index->count--;
}
