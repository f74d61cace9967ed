/* common/bytes.h: a borrowed run of bytes, and big-endian integers. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))

/* Not NUL-terminated. A NULL data pointer means absent, which differs from empty. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

#define BYTES(literal) ((struct bytes){(const uint8_t *)("" literal), sizeof(literal) - 1})
#define NO_BYTES ((struct bytes){NULL, 0})
/* The two arguments of a "%.*s". */
#define BYTES_ARG(b) (int)(b).size, ((b).data ? (const char *)(b).data : "")

static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){(const uint8_t *)text, text ? strlen(text) : 0};
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* As memcmp, and a prefix comes first. */
static inline int bytes_compare(struct bytes a, struct bytes b)
{
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool bytes_start_with(struct bytes text, struct bytes prefix)
{
    return text.size >= prefix.size && bytes_equal((struct bytes){text.data, prefix.size}, prefix);
}

static inline struct bytes bytes_after(struct bytes text, size_t skipped)
{
    return skipped ? (struct bytes){text.data + skipped, text.size - skipped} : text;
}

/* Without ASCII white space at either end. */
struct bytes bytes_trim(struct bytes text);
bool bytes_equal_ignoring_case(struct bytes a, struct bytes b);
/* Moves the text before the next separator from *rest to *part. False once *rest is empty. */
bool bytes_split(struct bytes *rest, char separator, struct bytes *part);
/* The whole text must be one decimal number that fits. */
bool bytes_to_int(struct bytes text, int64_t *value);
/* A NUL-terminated copy for the caller to free. */
char *bytes_duplicate(struct bytes text);

#define DECIMAL_MAX_BYTES 20
/* Writes no NUL. Returns the length. */
size_t format_decimal(char out[DECIMAL_MAX_BYTES], int64_t value);

#define DEFINE_BIG_ENDIAN(bits)                                                                    \
    static inline uint##bits##_t load_be##bits(const uint8_t *at)                                  \
    {                                                                                              \
        uint##bits##_t value;                                                                      \
        memcpy(&value, at, sizeof value);                                                          \
        return be##bits##toh(value);                                                               \
    }                                                                                              \
    static inline void store_be##bits(uint8_t *at, uint##bits##_t value)                           \
    {                                                                                              \
        value = htobe##bits(value);                                                                \
        memcpy(at, &value, sizeof value);                                                          \
    }
DEFINE_BIG_ENDIAN(16)
DEFINE_BIG_ENDIAN(32)
DEFINE_BIG_ENDIAN(64)

/* Whether every byte is from low to high, which is at most 127. It looks at eight at a time: moving
 * the range to either end of ASCII gives any other byte its top bit. */
static inline bool bytes_are_within(struct bytes text, uint8_t low, uint8_t high)
{
    const uint64_t each_byte = UINT64_MAX / 0xff;
    const uint8_t spare = 127 - high;
    uint64_t seen = 0;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= text.size; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        seen |= word | (word - low * each_byte) | (word + spare * each_byte);
    }
    for (; at < text.size; at++)
        seen |= text.data[at] | (uint8_t)(text.data[at] - low) | (uint8_t)(text.data[at] + spare);
    return (seen & 0x80 * each_byte) == 0;
}
