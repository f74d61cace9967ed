#include "common/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define UNCACHED_BYTES 2048
#define PREFAULTED_MIN_BYTES ((size_t)1 << 20)

/* glibc sets small blocks aside in "fast bins", and merges them all when a large one is next
 * allocated or freed. */
void memory_free_promptly(void)
{
#ifdef M_MXFAST
    (void)mallopt(M_MXFAST, 0);
#endif
}

/* glibc sorts freed blocks into its bins only as it looks for one that it has not cached. It stops
 * at an exact fit, so the size differs from the last call's. */
void memory_sort_freed(void)
{
    static _Thread_local size_t calls;
    void *volatile block = malloc(UNCACHED_BYTES + calls++ % 64 * 16);
    free(block);
}

void memory_prefault(void *memory, size_t size)
{
#ifdef MADV_POPULATE_WRITE
    if (size < PREFAULTED_MIN_BYTES)
        return;
    size_t into_page = (uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
    (void)madvise((char *)memory - into_page, size + into_page, MADV_POPULATE_WRITE);
#else
    (void)memory, (void)size;
#endif
}

static void *or_abort(void *memory)
{
    if (memory)
        return memory;
    (void)fputs("gantry: out of memory\n", stderr);
    abort();
}

void *allocate(size_t size)
{
    return or_abort(malloc(size ? size : 1));
}

void *allocate_zeroed(size_t count, size_t size)
{
    return or_abort(count && size ? calloc(count, size) : calloc(1, 1));
}

void *reallocate(void *old, size_t count, size_t size)
{
    return or_abort(count && size ? reallocarray(old, count, size) : realloc(old, 1));
}

char *text_duplicate(const char *text)
{
    return or_abort(strdup(text));
}

char *text_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_abort(size < 0 ? NULL : text);
}
