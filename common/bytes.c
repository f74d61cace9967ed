#include "common/bytes.h"

#include "common/memory.h"

static bool is_space(uint8_t byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static uint8_t to_lower(uint8_t byte)
{
    return byte >= 'A' && byte <= 'Z' ? (uint8_t)(byte + ('a' - 'A')) : byte;
}

struct bytes bytes_trim(struct bytes text)
{
    while (text.size && is_space(text.data[0]))
        text = bytes_after(text, 1);
    while (text.size && is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

bool bytes_equal_ignoring_case(struct bytes a, struct bytes b)
{
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if (to_lower(a.data[i]) != to_lower(b.data[i]))
            return false;
    return true;
}

bool bytes_split(struct bytes *rest, char separator, struct bytes *part)
{
    if (rest->size == 0)
        return false;
    const uint8_t *found = memchr(rest->data, separator, rest->size);
    *part = (struct bytes){rest->data, found ? (size_t)(found - rest->data) : rest->size};
    *rest = bytes_after(*rest, MIN_OF(part->size + 1, rest->size));
    return true;
}

/* So many cannot overflow. */
#define SAFE_DIGITS 18

bool bytes_to_int(struct bytes text, int64_t *value)
{
    bool negative = text.size && text.data[0] == '-';
    if (negative || (text.size && text.data[0] == '+'))
        text = bytes_after(text, 1);
    if (text.size == 0)
        return false;

    if (text.size <= SAFE_DIGITS) {
        int64_t sum = 0;
        for (size_t i = 0; i < text.size; i++) {
            unsigned digit = text.data[i] - (unsigned)'0';
            if (digit > 9)
                return false;
            sum = sum * 10 + digit;
        }
        *value = negative ? -sum : sum;
        return true;
    }

    /* Summed below zero, where there is room for INT64_MIN. */
    int64_t sum = 0;
    for (size_t i = 0; i < text.size; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_sub_overflow(sum, digit, &sum))
            return false;
    }
    if (!negative && sum == INT64_MIN)
        return false;
    *value = negative ? sum : -sum;
    return true;
}

char *bytes_duplicate(struct bytes text)
{
    char *copy = allocate(text.size + 1);
    if (text.size)
        memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return copy;
}

size_t format_decimal(char out[DECIMAL_MAX_BYTES], int64_t value)
{
    char digits[DECIMAL_MAX_BYTES];
    size_t start = sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        digits[--start] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        digits[--start] = '-';
    memcpy(out, digits + start, sizeof digits - start);
    return sizeof digits - start;
}
