/* store/archive/chunk_cache.h: the archived records that the loop can serve at once. The loop's. */
#pragma once

#include "common/sorted_map.h"
#include "store/archive/lookup.h"

#define CHUNK_CACHE_BYTES ((size_t)64 << 20)

struct chunk_cache {
    struct sorted_map by_queue;
    TAILQ_HEAD(, chunk) by_use; /* The next to go is first. */
    size_t count;
    size_t bytes;
    size_t reading_ahead; /* Chunks that will start a read when they are first used. */
    struct chunk *last;   /* A read of entries is followed by reads of their records. */
};

void chunk_cache_init(struct chunk_cache *cache);
void chunk_cache_clear(struct chunk_cache *cache);
/* Takes the reference. It stays at least until the next call. */
void chunk_cache_add(struct chunk_cache *cache, struct chunk *chunk, bool by_queue);
struct chunk *chunk_cache_at(struct chunk_cache *cache, struct queue_place place, uint64_t offset);
void chunk_cache_use(struct chunk_cache *cache, struct chunk *chunk);
/* For one that has been read to its end, so that it goes before those that were read ahead. */
void chunk_cache_demote(struct chunk_cache *cache, struct chunk *chunk);
struct chunk *chunk_cache_with_record(struct chunk_cache *cache, uint64_t log_offset,
                                      uint32_t *index);
