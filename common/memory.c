#include "common/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* glibc sets small blocks aside in "fast bins", and merges them all when a large one is next
 * allocated or freed. */
void memory_free_promptly(void)
{
#ifdef M_MXFAST
    (void)mallopt(M_MXFAST, 0);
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
