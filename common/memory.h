/* common/memory.h: allocation that ends the process rather than fail. Bound any size that comes
 * from outside before asking for it. */
#pragma once

#include <stdlib.h>

#define CACHE_LINE_BYTES 64

/* For a server, before it starts: makes each free pay its own way, so that no later call pays for
 * millions of them. */
void memory_free_promptly(void);
/* Call it often, or one later step pays for all the blocks that many steps have freed. */
void memory_sort_freed(void);
/* For memory that is about to be written whole. One call costs less than a fault for each page. */
void memory_prefault(void *memory, size_t size);

void *allocate(size_t size);
void *allocate_zeroed(size_t count, size_t size);
void *reallocate(void *old, size_t count, size_t size);
char *text_duplicate(const char *text);
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define NEW(type) ((type *)allocate_zeroed(1, sizeof(type)))
