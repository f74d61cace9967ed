/* store/checkpoint/spool.h: keeps a large snapshot off the heap while it is sent or loaded, as the
 * state that it stands for is there too. A small one stays on the heap, and so does one for which
 * the disk has too little room: a full disk must not stop a reseed.
 *
 * Threads: on the store's worker, as it waits for the disk.
 * Crash:   the file has no name, so nothing is left of it. */
#pragma once

#include "store/internal.h"
#include "store/replicate.h"

#define SPOOL_MIN_BYTES ((size_t)1 << 20)

/* The content must have its size. */
struct spooled spool_content(struct store *store, const struct content *content);
/* Takes the buffer, and leaves it empty. */
struct spooled spool_buffer(struct store *store, struct buffer *buffer);
