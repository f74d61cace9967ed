#include "cli/shared/text.h"

#include <stdio.h>

#include "common/unicode.h"

struct character_range {
    uint32_t first;
    uint32_t last;
};

static bool is_within(uint32_t code_point, const struct character_range *ranges, size_t count)
{
    for (size_t i = 0; i < count && ranges[i].first <= code_point; i++)
        if (code_point <= ranges[i].last)
            return true;
    return false;
}

bool is_safe_to_show(uint32_t code_point)
{
    static const struct character_range unsafe[] = {{0, 0x1F},        {0x7F, 0x9F},
                                                    {0x61C, 0x61C},   {0x200E, 0x200F},
                                                    {0x2028, 0x202E}, {0x2066, 0x2069}};
    return !is_within(code_point, unsafe, COUNT_OF(unsafe));
}

/* wcwidth would need a UTF-8 locale, which servers often lack. */
int display_width(struct bytes utf8)
{
    static const struct character_range wide[] = {
        {0x1100, 0x115F}, {0x2E80, 0xA4CF}, {0xAC00, 0xD7A3},   {0xF900, 0xFAFF},  {0xFE30, 0xFE6F},
        {0xFF00, 0xFF60}, {0xFFE0, 0xFFE6}, {0x1F300, 0x1FAFF}, {0x20000, 0x3FFFD}};
    static const struct character_range joined[] = {
        {0x300, 0x36F}, {0x200B, 0x200D}, {0xFE00, 0xFE0F}};
    int width = 0;
    for (uint32_t code_point; utf8.size;) {
        utf8_next(&utf8, &code_point);
        width += 1 + is_within(code_point, wide, COUNT_OF(wide)) -
                 is_within(code_point, joined, COUNT_OF(joined));
    }
    return width;
}

void add_escaped(struct buffer *out, struct bytes text, size_t max_characters)
{
    static const char plain[] = "\n\r\t\\", letters[] = "nrt\\";
    for (size_t count = 0; text.size && count < max_characters; count++) {
        uint32_t code_point;
        bool valid = utf8_next(&text, &code_point);
        const char *named = code_point < 0x80 ? memchr(plain, (int)code_point, 4) : NULL;
        if (named)
            buffer_printf(out, "\\%c", letters[named - plain]);
        else if (valid && is_safe_to_show(code_point))
            utf8_add(out, code_point);
        else if (!valid || code_point < 0x80)
            buffer_printf(out, "\\x%02x", code_point);
        else
            buffer_printf(out, "\\u%04x", code_point);
    }
    if (text.size)
        buffer_add(out, BYTES("..."));
}

/* Compact JSON has such characters only inside its strings. */
void add_safe_json(struct buffer *out, struct bytes document)
{
    for (uint32_t code_point; document.size;) {
        if (!utf8_next(&document, &code_point))
            code_point = 0xFFFD;
        if (is_safe_to_show(code_point))
            utf8_add(out, code_point);
        else
            buffer_printf(out, "\\u%04x", code_point);
    }
}

void print_document(struct buffer *document)
{
    struct buffer safe = {0};
    add_safe_json(&safe, buffer_bytes(document));
    printf("%.*s\n", BYTES_ARG(buffer_bytes(&safe)));
    buffer_free(&safe);
    buffer_free(document);
}
