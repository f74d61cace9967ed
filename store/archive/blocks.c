#include "store/archive/blocks.h"

#include <pthread.h>

#include "common/memory.h"
#include "common/table.h"

/* What a cached block costs besides its bytes. */
#define OVERHEAD_BYTES 160

struct block_cache {
    pthread_mutex_t lock;
    struct table by_name;
    TAILQ_HEAD(, archive_block) by_use; /* Least recently used first. */
    size_t bytes;
    size_t max_bytes;
};

struct archive_block *block_new(const struct object_id *id, uint32_t number, size_t size)
{
    struct archive_block *block = allocate(sizeof *block + size);
    block->references = 1;
    block->name = (struct block_name){id->log_first, id->attempt, id->period_s, number};
    block->size = size;
    return block;
}

void block_release(struct archive_block *block)
{
    if (block && --block->references == 0)
        free(block);
}

static struct bytes key_of(const struct block_name *name)
{
    return (struct bytes){(const uint8_t *)name, sizeof *name};
}

struct block_cache *block_cache_new(size_t max_bytes)
{
    struct block_cache *cache = NEW(struct block_cache);
    pthread_mutex_init(&cache->lock, NULL);
    TAILQ_INIT(&cache->by_use);
    cache->max_bytes = max_bytes;
    return cache;
}

static void shrink_to(struct block_cache *cache, size_t bytes)
{
    for (struct archive_block *block = TAILQ_FIRST(&cache->by_use), *next;
         block && cache->bytes > bytes; block = next) {
        next = TAILQ_NEXT(block, link);
        TAILQ_REMOVE(&cache->by_use, block, link);
        table_remove(&cache->by_name, key_of(&block->name));
        cache->bytes -= block->size + OVERHEAD_BYTES;
        block_release(block);
    }
}

void block_cache_clear(struct block_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    shrink_to(cache, 0);
    table_clear(&cache->by_name, NULL);
    pthread_mutex_unlock(&cache->lock);
}

void block_cache_free(struct block_cache *cache)
{
    block_cache_clear(cache);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

struct archive_block *block_cache_get(struct block_cache *cache, const struct object_id *id,
                                      uint32_t number)
{
    if (!cache)
        return NULL;
    struct block_name name = {id->log_first, id->attempt, id->period_s, number};
    pthread_mutex_lock(&cache->lock);
    struct archive_block *block = table_get(&cache->by_name, key_of(&name));
    if (block) {
        block->references++;
        TAILQ_REMOVE(&cache->by_use, block, link);
        TAILQ_INSERT_TAIL(&cache->by_use, block, link);
    }
    pthread_mutex_unlock(&cache->lock);
    return block;
}

void block_cache_put(struct block_cache *cache, struct archive_block *block)
{
    if (!cache)
        return;
    pthread_mutex_lock(&cache->lock);
    if (!table_get(&cache->by_name, key_of(&block->name))) {
        block->references++;
        table_put(&cache->by_name, key_of(&block->name), block);
        TAILQ_INSERT_TAIL(&cache->by_use, block, link);
        cache->bytes += block->size + OVERHEAD_BYTES;
        shrink_to(cache, cache->max_bytes);
    }
    pthread_mutex_unlock(&cache->lock);
}
