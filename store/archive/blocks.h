/* store/archive/blocks.h: decoded blocks, and a bounded cache of them. Any thread may call. */
#pragma once

#include <sys/queue.h>

#include "store/archive/object.h"

struct block_name {
    uint64_t log_first;
    uint64_t attempt;
    uint32_t period_s;
    uint32_t number;
};

struct archive_block {
    _Atomic size_t references;
    struct block_name name;
    TAILQ_ENTRY(archive_block) link;
    size_t size;
    uint8_t data[];
};
/* With one reference. */
struct archive_block *block_new(const struct object_id *id, uint32_t number, size_t size);
/* Takes NULL. */
void block_release(struct archive_block *block);

struct block_cache;

struct block_cache *block_cache_new(size_t max_bytes);
void block_cache_free(struct block_cache *cache);
/* These two take NULL for no cache. The caller releases what it gets, and what it has put. */
struct archive_block *block_cache_get(struct block_cache *cache, const struct object_id *id,
                                      uint32_t number);
void block_cache_put(struct block_cache *cache, struct archive_block *block);
void block_cache_clear(struct block_cache *cache);
