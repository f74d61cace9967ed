/* nghttp2's memory, from the pool. It takes about ten blocks for each call. */
#include <stdalign.h>

#include "common/grpc/http2/state.h"
#include "common/grpc/pool.h"

/* nghttp2 frees without a size, so one precedes each block. */
struct block_head {
    alignas(max_align_t) size_t size; /* With this head. */
};

static void *take(size_t size, void *arg)
{
    (void)arg;
    size = pool_round(sizeof(struct block_head) + size);
    struct block_head *head = pool_take(size);
    head->size = size;
    return head + 1;
}

static void give(void *block, void *arg)
{
    (void)arg;
    if (!block)
        return;
    struct block_head *head = (struct block_head *)block - 1;
    pool_give(head, head->size);
}

static void *take_zeroed(size_t count, size_t size, void *arg)
{
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total))
        return NULL;
    return memset(take(total, arg), 0, total);
}

static void *resize(void *old, size_t size, void *arg)
{
    void *block = take(size, arg);
    if (old) {
        const struct block_head *head = (struct block_head *)old - 1;
        memcpy(block, old, MIN_OF(size, head->size - sizeof *head));
    }
    give(old, arg);
    return block;
}

nghttp2_mem http2_allocator(void)
{
    return (nghttp2_mem){NULL, take, give, take_zeroed, resize};
}
