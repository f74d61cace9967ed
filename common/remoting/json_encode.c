/* Writes a JSON header into room reserved once for the worst case. */
#include "common/remoting/header.h"

#define ESCAPE_MAX_BYTES 6
/* The keys, four numbers, a language and the punctuation. */
#define FIXED_MAX_BYTES 256

static inline uint8_t *put(uint8_t *to, struct bytes text)
{
    memcpy(to, text.data, text.size);
    return to + text.size;
}

static inline uint8_t *put_number(uint8_t *to, int value)
{
    if (value < 0 || value > 9)
        return to + format_decimal((char *)to, value);
    *to = (uint8_t)('0' + value);
    return to + 1;
}

static inline bool word_needs_escape(uint64_t word)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t control = word - ones * ' ';
    uint64_t quote = (word ^ (ones * '"')) - ones;
    uint64_t slash = (word ^ (ones * '\\')) - ones;
    return ((control | quote | slash) & ~word & (ones * 0x80)) != 0;
}

/* Copies it in words, of which the last may overlap the one before. False if it needs an escape,
 * or is too short for that. */
static inline bool copy_if_plain(uint8_t *to, struct bytes text)
{
    if (text.size < sizeof(uint32_t))
        return false;
    if (text.size < sizeof(uint64_t)) {
        uint32_t head, tail;
        memcpy(&head, text.data, sizeof head);
        memcpy(&tail, text.data + text.size - sizeof tail, sizeof tail);
        memcpy(to, &head, sizeof head);
        memcpy(to + text.size - sizeof tail, &tail, sizeof tail);
        return !word_needs_escape((uint64_t)head << 32 | tail);
    }
    for (size_t i = 0; i < text.size; i += sizeof(uint64_t)) {
        uint64_t word;
        size_t at = MIN_OF(i, text.size - sizeof word);
        memcpy(&word, text.data + at, sizeof word);
        if (word_needs_escape(word))
            return false;
        memcpy(to + at, &word, sizeof word);
    }
    return true;
}

static uint8_t *put_escaped(uint8_t *to, struct bytes text)
{
    static const char hex[] = "0123456789abcdef";
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte < ' ') {
            to = put(to, BYTES("\\u00"));
            *to++ = (uint8_t)hex[byte >> 4];
            byte = (uint8_t)hex[byte & 15];
        } else if (byte == '"' || byte == '\\') {
            *to++ = '\\';
        }
        *to++ = byte;
    }
    return to;
}

static inline uint8_t *put_string(uint8_t *to, struct bytes text)
{
    *to++ = '"';
    to = copy_if_plain(to, text) ? to + text.size : put_escaped(to, text);
    *to++ = '"';
    return to;
}

static size_t worst_size(const struct frame *frame)
{
    size_t text = frame->remark.size;
    for (size_t i = 0; i < frame->field_count; i++)
        text += frame->fields[i].key.size + frame->fields[i].value.size + 1;
    return FIXED_MAX_BYTES + text * ESCAPE_MAX_BYTES;
}

void json_header_encode(struct buffer *out, const struct frame *frame)
{
    uint8_t *to = buffer_reserve(out, worst_size(frame));
    to = put_number(put(to, BYTES("{\"code\":")), frame->code);
    /* Even when empty: Apache's handlers fail on a request without the map. */
    to = put(to, BYTES(",\"extFields\":{"));
    for (size_t i = 0; i < frame->field_count; i++) {
        if (i > 0)
            *to++ = ',';
        to = put_string(to, frame->fields[i].key);
        *to++ = ':';
        to = put_string(to, frame->fields[i].value);
    }
    to = put_number(put(to, BYTES("},\"flag\":")), frame->flags);
    to = put(put(to, BYTES(",\"language\":\"")), bytes_of(language_name(frame->language)));
    to = put_number(put(to, BYTES("\",\"opaque\":")), frame->opaque);
    if (frame->remark.size > 0)
        to = put_string(put(to, BYTES(",\"remark\":")), frame->remark);
    to = put_number(put(to, BYTES(",\"version\":")), frame->version);
    *to++ = '}';
    out->size = (size_t)(to - out->data);
}
