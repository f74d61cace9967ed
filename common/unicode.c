#include "common/unicode.h"

#define REPLACEMENT_CHARACTER 0xfffd
#define ESCAPE_BYTES 6

static bool is_surrogate(uint32_t code_point)
{
    return code_point >= 0xd800 && code_point <= 0xdfff;
}

/* The code point that two UTF-16 units stand for together, or 0. */
static uint32_t join_pair(uint32_t high, uint32_t low)
{
    if ((high & 0xfc00) != 0xd800 || (low & 0xfc00) != 0xdc00)
        return 0;
    return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

bool utf8_next(struct bytes *rest, uint32_t *code_point)
{
    static const uint32_t lowest[] = {0, 0x80, 0x800, 0x10000};
    uint8_t lead = rest->data[0];
    *code_point = lead;
    *rest = bytes_after(*rest, 1);
    if (lead < 0x80)
        return true;
    size_t more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
    if (lead < 0xc0 || lead >= 0xf8 || more > rest->size)
        return false;
    uint32_t value = lead & (0x3fU >> more);
    for (size_t i = 0; i < more; i++) {
        if ((rest->data[i] & 0xc0) != 0x80)
            return false;
        value = value << 6 | (rest->data[i] & 0x3f);
    }
    if (value < lowest[more] || value > 0x10ffff || is_surrogate(value))
        return false;
    *code_point = value;
    *rest = bytes_after(*rest, more);
    return true;
}

bool utf8_is_valid(struct bytes text)
{
    size_t ascii = 0;
    while (ascii < text.size && text.data[ascii] < 0x80)
        ascii++;
    if (ascii == text.size)
        return true;
    for (uint32_t code_point; text.size;)
        if (!utf8_next(&text, &code_point))
            return false;
    return true;
}

void utf8_add(struct buffer *out, uint32_t code_point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    if (is_surrogate(code_point))
        code_point = REPLACEMENT_CHARACTER;
    int more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    buffer_add_byte(out, (uint8_t)(leads[more] | code_point >> (6 * more)));
    while (more--)
        buffer_add_byte(out, (uint8_t)(0x80 | (code_point >> (6 * more) & 0x3f)));
}

static bool read_escape(struct bytes text, uint32_t *unit)
{
    if (text.size < ESCAPE_BYTES || !bytes_start_with(text, BYTES("\\u")))
        return false;
    *unit = 0;
    for (size_t i = 2; i < ESCAPE_BYTES; i++) {
        uint32_t digit = (uint32_t)text.data[i] - '0';
        uint32_t letter = (text.data[i] | 0x20U) - 'a';
        if (digit > 9 && letter > 5)
            return false;
        *unit = *unit << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return true;
}

bool utf8_add_escape(struct buffer *out, struct bytes *rest)
{
    uint32_t unit;
    uint32_t low;
    if (!read_escape(*rest, &unit))
        return false;
    *rest = bytes_after(*rest, ESCAPE_BYTES);
    if (read_escape(*rest, &low) && join_pair(unit, low)) {
        unit = join_pair(unit, low);
        *rest = bytes_after(*rest, ESCAPE_BYTES);
    }
    utf8_add(out, unit);
    return true;
}

struct bytes utf8_skip_bom(struct bytes text)
{
    return bytes_start_with(text, BYTES("\xef\xbb\xbf")) ? bytes_after(text, 3) : text;
}
