/* common/grpc/pool.h: free lists for the blocks that every call needs. Calls come and go in batches
 * of hundreds, and malloc keeps only seven blocks of a size at hand, and none of 4 KiB.
 *
 * Threads:   any. Each has lists of its own, with up to 4 MiB, while it has a user.
 * Ownership: a block is malloc's, so free and realloc may take it instead of pool_give. */
#pragma once

#include <stddef.h>

/* Blocks are kept if they have this size, or a multiple of the step up to the small maximum. */
#define POOL_LARGE_BYTES 4096
#define POOL_SMALL_MAX_BYTES 1024
#define POOL_STEP_BYTES 64

/* AddressSanitizer sees misuse only of blocks that have their exact size, and are really freed. */
#if defined(__SANITIZE_ADDRESS__)
#define POOL_IS_OFF 1
#elif defined(__has_feature)
#define POOL_IS_OFF __has_feature(address_sanitizer)
#else
#define POOL_IS_OFF 0
#endif

/* Both on the same thread. Its last user to leave frees its lists. */
void pool_join(void);
void pool_leave(void);
/* Frees this thread's lists, at most once a second, so that a burst leaves nothing behind. */
void pool_trim(void);

void *pool_take(size_t size);
/* size is at most what the block was asked for with. The block may be NULL. */
void pool_give(void *block, size_t size);

/* The least size from this one on that is kept, for a small block. */
static inline size_t pool_round(size_t size)
{
    if (POOL_IS_OFF)
        return size;
    return (size + POOL_STEP_BYTES - 1) / POOL_STEP_BYTES * POOL_STEP_BYTES;
}
