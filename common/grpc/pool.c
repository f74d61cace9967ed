#include "common/grpc/pool.h"

#include "common/clock.h"
#include "common/memory.h"

#define TRIM_EVERY_MS 1000
#define KEPT_MAX_BYTES (POOL_IS_OFF ? 0 : 4u << 20)
#define NOT_KEPT 0
#define LARGE_LIST (POOL_SMALL_MAX_BYTES / POOL_STEP_BYTES + 1)

struct free_block {
    struct free_block *next;
};

static _Thread_local struct {
    struct free_block *lists[LARGE_LIST + 1];
    size_t room; /* For more blocks, in bytes. */
    size_t users;
    int64_t trimmed_ms;
} pool;

static size_t list_for(size_t size)
{
    if (size <= POOL_SMALL_MAX_BYTES && size % POOL_STEP_BYTES == 0)
        return size / POOL_STEP_BYTES;
    return size == POOL_LARGE_BYTES ? LARGE_LIST : NOT_KEPT;
}

static void empty_lists(void)
{
    for (size_t i = 0; i <= LARGE_LIST; i++) {
        for (struct free_block *block; (block = pool.lists[i]);) {
            pool.lists[i] = block->next;
            free(block);
        }
    }
    pool.room = pool.users > 0 ? KEPT_MAX_BYTES : 0;
}

void pool_join(void)
{
    if (pool.users++ == 0)
        pool.room = KEPT_MAX_BYTES;
}

void pool_leave(void)
{
    if (--pool.users == 0)
        empty_lists();
}

void pool_trim(void)
{
    int64_t now_ms = steady_ms();
    if (now_ms - pool.trimmed_ms < TRIM_EVERY_MS)
        return;
    pool.trimmed_ms = now_ms;
    empty_lists();
}

void *pool_take(size_t size)
{
    struct free_block **list = &pool.lists[list_for(size)];
    struct free_block *block = *list;
    if (!block)
        return allocate(size);
    *list = block->next;
    /* A prefetch of NULL walks the page tables each time, which is slow in a virtual machine. */
    __builtin_prefetch(*list ? *list : block, 1);
    pool.room += size;
    return block;
}

void pool_give(void *block, size_t size)
{
    size_t index = list_for(size);
    if (!block)
        return;
    if (index == NOT_KEPT || size > pool.room) {
        free(block);
        return;
    }
    struct free_block *kept = block;
    kept->next = pool.lists[index];
    pool.lists[index] = kept;
    pool.room -= size;
}
