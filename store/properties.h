/* store/properties.h: a message's properties: name 0x01 value 0x02, the last 0x02 optional. */
#pragma once

#include "common/buffer.h"

#define PROPERTY_NAME_END 0x01
#define PROPERTY_PAIR_END 0x02

/* Takes the next pair off *rest, skipping malformed ones as clients do. */
static inline bool properties_next(struct bytes *rest, struct bytes *name, struct bytes *value)
{
    while (rest->size > 0) {
        const uint8_t *start = rest->data;
        const uint8_t *end = memchr(start, PROPERTY_PAIR_END, rest->size);
        size_t size = end ? (size_t)(end - start) : rest->size;
        const uint8_t *middle = memchr(start, PROPERTY_NAME_END, size);
        *rest = bytes_after(*rest, size + (end != NULL));
        if (!middle || middle == start || middle == start + size - 1)
            continue;
        *name = (struct bytes){start, (size_t)(middle - start)};
        *value = (struct bytes){middle + 1, size - name->size - 1};
        return true;
    }
    return false;
}

/* NO_BYTES when absent. */
struct bytes properties_get(struct bytes properties, struct bytes name);
int64_t properties_get_int(struct bytes properties, struct bytes name, int64_t fallback);
/* Appends a pair, after the separator that the last one may lack. */
void properties_add(struct buffer *out, struct bytes name, struct bytes value);
void properties_add_int(struct buffer *out, struct bytes name, int64_t value);
/* Appends all but those named. The list ends with NULL. */
void properties_copy_without(struct buffer *out, struct bytes properties, const char *const *names);

/* Java's String.hashCode of UTF-8 text. */
int32_t java_hash(struct bytes text);
/* The hash of a longer text, given that of its start. */
int32_t java_hash_more(int32_t so_far, struct bytes text);
