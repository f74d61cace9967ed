#include "store/archive/chunk_cache.h"

/* A look-up by log offset may visit them all. */
#define MAX_CHUNKS 4096

void chunk_cache_init(struct chunk_cache *cache)
{
    *cache = (struct chunk_cache){0};
    TAILQ_INIT(&cache->by_use);
}

static struct chunk *chunk_in(const struct sorted_entry *entry)
{
    struct chunk *chunk;
    memcpy(&chunk, sorted_value(entry).data, sizeof(struct chunk *));
    return chunk;
}

static void drop(struct chunk_cache *cache, struct chunk *chunk)
{
    if (chunk->is_listed)
        sorted_remove(&cache->by_queue, chunk->key);
    TAILQ_REMOVE(&cache->by_use, chunk, link);
    cache->count--;
    cache->bytes -= chunk->bytes;
    cache->reading_ahead -= chunk->read_ahead_from != 0;
    if (cache->last == chunk)
        cache->last = NULL;
    chunk_release(chunk);
}

static void shrink_to(struct chunk_cache *cache, size_t count, size_t bytes)
{
    for (struct chunk *chunk = TAILQ_FIRST(&cache->by_use), *next;
         chunk && (cache->count > count || cache->bytes > bytes); chunk = next) {
        next = TAILQ_NEXT(chunk, link);
        drop(cache, chunk);
    }
}

void chunk_cache_clear(struct chunk_cache *cache)
{
    shrink_to(cache, 0, 0);
    sorted_clear(&cache->by_queue);
}

void chunk_cache_add(struct chunk_cache *cache, struct chunk *chunk, bool by_queue)
{
    shrink_to(cache, MAX_CHUNKS - 1, CHUNK_CACHE_BYTES - MIN_OF(chunk->bytes, CHUNK_CACHE_BYTES));
    if (by_queue) {
        const struct sorted_entry *same = sorted_get(&cache->by_queue.view, chunk->key);
        if (same)
            drop(cache, chunk_in(same));
        struct bytes pointer = {(const uint8_t *)&chunk, sizeof(struct chunk *)};
        sorted_put(&cache->by_queue, sorted_entry_new(chunk->key, pointer, 0));
    }
    chunk->is_listed = by_queue;
    TAILQ_INSERT_TAIL(&cache->by_use, chunk, link);
    cache->count++;
    cache->bytes += chunk->bytes;
    cache->reading_ahead += chunk->read_ahead_from != 0;
}

struct chunk *chunk_cache_at(struct chunk_cache *cache, struct queue_place place, uint64_t offset)
{
    struct row_key key = {0};
    row_key_add(&key, place.queue);
    store_be64(key.data + key.size, offset + 1);
    key.size += 8;
    const struct sorted_view *view = &cache->by_queue.view;
    struct sorted_cursor cursor = sorted_seek(view, row_key_bytes(&key));
    for (const struct sorted_entry *entry; (entry = sorted_next(view, &cursor)) &&
                                           bytes_start_with(sorted_key(entry), place.queue);) {
        struct chunk *chunk = chunk_in(entry);
        /* Those of a topic that was deleted since are left to age. */
        if (chunk->entries[0].offset >= place.log_from)
            return chunk->first <= offset ? chunk : NULL;
    }
    return NULL;
}

void chunk_cache_use(struct chunk_cache *cache, struct chunk *chunk)
{
    TAILQ_REMOVE(&cache->by_use, chunk, link);
    TAILQ_INSERT_TAIL(&cache->by_use, chunk, link);
    cache->last = chunk;
}

void chunk_cache_demote(struct chunk_cache *cache, struct chunk *chunk)
{
    TAILQ_REMOVE(&cache->by_use, chunk, link);
    TAILQ_INSERT_HEAD(&cache->by_use, chunk, link);
}

static bool holds(const struct chunk *chunk, uint64_t log_offset, uint32_t *index)
{
    uint32_t low = 0, high = chunk->count - 1;
    if (log_offset < chunk->entries[0].offset || log_offset > chunk->entries[high].offset)
        return false;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (chunk->entries[middle].offset < log_offset)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    return chunk->entries[low].offset == log_offset && !entry_is_filler(chunk->entries[low]);
}

struct chunk *chunk_cache_with_record(struct chunk_cache *cache, uint64_t log_offset,
                                      uint32_t *index)
{
    if (cache->last && holds(cache->last, log_offset, index))
        return cache->last;
    struct chunk *chunk;
    TAILQ_FOREACH (chunk, &cache->by_use, link)
        if (holds(chunk, log_offset, index))
            return chunk;
    return NULL;
}
