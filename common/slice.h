/* common/slice.h: bytes that stay in place until released, exactly once, from any thread. */
#pragma once

#include "common/bytes.h"

struct slice {
    struct bytes bytes;
    void (*release)(void *owner); /* NULL where nothing is pinned. */
    void *owner;
};

static inline void slice_release(struct slice *slice)
{
    if (slice->release)
        slice->release(slice->owner);
    *slice = (struct slice){0};
}
