#include "common/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/error.h"
#include "common/memory.h"

#define FIRST_CAPACITY 128

void buffer_grow(struct buffer *buffer, size_t extra)
{
    INVARIANT(extra <= SIZE_MAX / 2 - buffer->size);
    size_t needed = buffer->size + extra;
    if (buffer->data && needed <= buffer->capacity)
        return;
    size_t doubled = MAX_OF(buffer->capacity * 2, FIRST_CAPACITY);
    buffer->capacity = MAX_OF(doubled, needed);
    buffer->data = reallocate(buffer->data, buffer->capacity, 1);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_add_decimal(struct buffer *buffer, int64_t value)
{
    char *room = (char *)buffer_reserve(buffer, DECIMAL_MAX_BYTES);
    buffer->size += format_decimal(room, value);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t wanted = 1;;) {
        char *room = (char *)buffer_reserve(buffer, wanted);
        size_t room_size = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        int size = vsnprintf(room, room_size, format, arguments);
        va_end(arguments);
        INVARIANT(size >= 0);
        if ((size_t)size < room_size) {
            buffer->size += (size_t)size;
            return;
        }
        wanted = (size_t)size + 1;
    }
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    INVARIANT(count <= buffer->size);
    buffer->size -= count;
    if (count && buffer->size)
        memmove(buffer->data, buffer->data + count, buffer->size);
}
