#include "store/properties.h"

struct bytes properties_get(struct bytes properties, struct bytes name)
{
    if (name.size == 0)
        return NO_BYTES;
    /* Clients read the pairs into a map, so the last of a name wins. Going backwards finds it
     * first, and looks at each pair once. */
    const uint8_t *first = properties.data;
    size_t end = properties.size;
    while (end > name.size + 1) {
        const uint8_t *before = memrchr(first, PROPERTY_PAIR_END, end);
        size_t start = before ? (size_t)(before - first) + 1 : 0;
        size_t value_at = start + name.size + 1;
        if (value_at < end && first[value_at - 1] == PROPERTY_NAME_END &&
            memcmp(first + start, name.data, name.size) == 0)
            return (struct bytes){first + value_at, end - value_at};
        if (!before)
            break;
        end = start - 1;
    }
    return NO_BYTES;
}

int64_t properties_get_int(struct bytes properties, struct bytes name, int64_t fallback)
{
    struct bytes text = properties_get(properties, name);
    int64_t value;
    return text.data && bytes_to_int(text, &value) ? value : fallback;
}

void properties_add(struct buffer *out, struct bytes name, struct bytes value)
{
    if (out->size > 0 && out->data[out->size - 1] != PROPERTY_PAIR_END)
        buffer_add_byte(out, PROPERTY_PAIR_END);
    buffer_add(out, name);
    buffer_add_byte(out, PROPERTY_NAME_END);
    buffer_add(out, value);
    buffer_add_byte(out, PROPERTY_PAIR_END);
}

void properties_add_int(struct buffer *out, struct bytes name, int64_t value)
{
    char digits[DECIMAL_MAX_BYTES];
    size_t size = format_decimal(digits, value);
    properties_add(out, name, (struct bytes){(const uint8_t *)digits, size});
}

static bool is_listed(struct bytes name, const char *const *names)
{
    for (; *names; names++)
        if (bytes_equal(name, bytes_of(*names)))
            return true;
    return false;
}

void properties_copy_without(struct buffer *out, struct bytes properties, const char *const *names)
{
    struct bytes name, value;
    while (properties_next(&properties, &name, &value))
        if (!is_listed(name, names))
            properties_add(out, name, value);
}

/* Takes one character that is not ASCII. As in Java, a malformed sequence is one U+FFFD for its
 * longest valid start, and so is an encoded surrogate. */
static uint32_t take_code_point(const uint8_t **at, const uint8_t *end)
{
    const uint32_t replacement = 0xFFFD;
    uint8_t lead = *(*at)++;
    if (lead < 0xC2 || lead > 0xF4)
        return replacement;
    int following = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
    uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xF4 ? 0x8F : 0xBF;
    uint32_t point = lead & (0x3Fu >> following);
    for (; following > 0; following--, low = 0x80, high = 0xBF) {
        if (*at == end || **at < low || **at > high)
            return replacement;
        point = point << 6 | (*(*at)++ & 0x3Fu);
    }
    return point >= 0xD800 && point <= 0xDFFF ? replacement : point;
}

int32_t java_hash_more(int32_t so_far, struct bytes text)
{
    uint32_t hash = (uint32_t)so_far;
    if (text.size == 0)
        return so_far;
    const uint8_t *at = text.data, *end = at + text.size;
    while (at < end) {
        if (end - at >= 4 && !((at[0] | at[1] | at[2] | at[3]) & 0x80)) {
            hash = hash * 923521 + (at[0] * 29791u + at[1] * 961u + at[2] * 31u + at[3]);
            at += 4;
            continue;
        }
        uint32_t point = *at < 0x80 ? *at++ : take_code_point(&at, end);
        if (point > 0xFFFF) {
            hash = hash * 31 + (0xD800 + ((point - 0x10000) >> 10));
            point = 0xDC00 + (point & 0x3FF);
        }
        hash = hash * 31 + point;
    }
    return (int32_t)hash;
}

int32_t java_hash(struct bytes text)
{
    return java_hash_more(0, text);
}
