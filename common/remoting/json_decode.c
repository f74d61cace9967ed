/* Scans a JSON header where it lies. An unescaped string is never longer than its escaped form, so
 * it is written over it. */
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "common/json.h"
#include "common/remoting/header.h"

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (uint8_t)(byte))

/* Every step takes the position, and returns the position after what it read, or NULL for bad
 * input. That keeps the position in a register. */

static inline uint8_t *skip_space(uint8_t *at, const uint8_t *end)
{
    while (at < end && *at <= ' ')
        at++;
    return at;
}

static inline uint8_t *expect(uint8_t *at, const uint8_t *end, char wanted)
{
    if (at < end && *at == (uint8_t)wanted)
        return at + 1;
    at = skip_space(at, end);
    return at < end && *at == (uint8_t)wanted ? at + 1 : NULL;
}

/* The next quote or backslash, or end. Looks at many bytes at a time. */
static inline uint8_t *find_special(uint8_t *at, const uint8_t *end)
{
#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i block = _mm_loadu_si128((const void *)at);
        int hits = _mm_movemask_epi8(_mm_or_si128(_mm_cmpeq_epi8(block, _mm_set1_epi8('"')),
                                                  _mm_cmpeq_epi8(block, _mm_set1_epi8('\\'))));
        if (hits)
            return at + __builtin_ctz((unsigned)hits);
    }
#endif
    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t quotes = word ^ EACH_BYTE('"');
        uint64_t slashes = word ^ EACH_BYTE('\\');
        uint64_t hits = ((quotes - EACH_BYTE(1)) | (slashes - EACH_BYTE(1))) & ~word;
        hits &= EACH_BYTE(0x80);
        if (hits)
            return at + __builtin_ctzll(hits) / 8;
    }
    while (at < end && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* The value of \uXXXX, or -1. */
static int32_t read_code_unit(const uint8_t *at, const uint8_t *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int letter = at[i] | 0x20;
        if (at[i] >= '0' && at[i] <= '9')
            unit = unit * 16 + (at[i] - '0');
        else if (letter >= 'a' && letter <= 'f')
            unit = unit * 16 + (letter - 'a' + 10);
        else
            return -1;
    }
    return unit;
}

static uint8_t *put_utf8(uint8_t *to, uint32_t point)
{
    if (point < 0x80) {
        *to = (uint8_t)point;
        return to + 1;
    }
    int tail = 1 + (point >= 0x800) + (point >= 0x10000);
    *to++ = (uint8_t)((0xff80U >> tail) | (point >> (6 * tail)));
    while (tail-- > 0)
        *to++ = (uint8_t)(0x80 | ((point >> (6 * tail)) & 0x3f));
    return to;
}

static uint8_t *unescape_one(uint8_t *at, const uint8_t *end, uint8_t **to)
{
    static const uint8_t plain[256] = {
        ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
    };
    /* The separators of a message's properties. */
    if (end - at >= 6 && memcmp(at + 1, "u000", 4) == 0 && at[5] >= '0' && at[5] <= '9') {
        *(*to)++ = (uint8_t)(at[5] - '0');
        return at + 6;
    }
    if (end - at >= 2 && plain[at[1]]) {
        *(*to)++ = plain[at[1]];
        return at + 2;
    }
    int32_t point = read_code_unit(at, end);
    if (point < 0)
        return NULL;
    at += 6;
    if (point >= 0xd800 && point <= 0xdfff) {
        int32_t low = point < 0xdc00 ? read_code_unit(at, end) : -1;
        bool paired = low >= 0xdc00 && low <= 0xdfff;
        /* Java too writes half a pair as a question mark. */
        point = paired ? 0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00) : '?';
        at += paired ? 6 : 0;
    }
    *to = put_utf8(*to, (uint32_t)point);
    return at;
}

static uint8_t *unescape_rest(uint8_t *at, const uint8_t *end, struct bytes *text)
{
    uint8_t *to = at;
    while (at < end && *at == '\\') {
        at = unescape_one(at, end, &to);
        if (!at)
            return NULL;
        size_t run = (size_t)(find_special(at, end) - at);
        memmove(to, at, run);
        to += run;
        at += run;
    }
    text->size = (size_t)(to - text->data);
    return at < end ? at + 1 : NULL;
}

/* Starts after the opening quote. */
static inline uint8_t *read_string(uint8_t *at, const uint8_t *end, struct bytes *text)
{
    /* Many values are one digit, and a branch that is predicted costs less than the search. */
    bool one_digit = end - at >= 2 && at[1] == '"' && at[0] >= '0' && at[0] <= '9';
    uint8_t *stop = one_digit ? at + 1 : find_special(at, end);
    *text = (struct bytes){at, (size_t)(stop - at)};
    return stop < end && *stop == '"' ? stop + 1 : unescape_rest(stop, end, text);
}

static uint8_t *skip_nested(uint8_t *at, const uint8_t *end)
{
    struct bytes ignored;
    for (int depth = 0; at && at < end && depth <= JSON_MAX_DEPTH;) {
        uint8_t byte = *at++;
        if (byte == '"')
            at = read_string(at, end, &ignored);
        else if (byte == '{' || byte == '[')
            depth++;
        else if ((byte == '}' || byte == ']') && --depth == 0)
            return at;
    }
    return NULL;
}

static inline bool is_in_word(uint8_t byte)
{
    return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') ||
           byte == '-' || byte == '+' || byte == '.';
}

/* A number or boolean reads as its text; null, an object or an array as absent. */
static uint8_t *read_unquoted(uint8_t *at, const uint8_t *end, struct bytes *text)
{
    *text = NO_BYTES;
    if (at < end && (*at == '{' || *at == '['))
        return skip_nested(at, end);
    const uint8_t *start = at;
    while (at < end && is_in_word(*at))
        at++;
    struct bytes word = {start, (size_t)(at - start)};
    if (!bytes_equal(word, BYTES("null")))
        *text = word;
    return word.size > 0 ? at : NULL;
}

static inline uint8_t *read_value(uint8_t *at, const uint8_t *end, struct bytes *text)
{
    uint8_t *string = expect(at, end, '"');
    return string ? read_string(string, end, text) : read_unquoted(skip_space(at, end), end, text);
}

static inline uint8_t *read_key(uint8_t *at, const uint8_t *end, struct bytes *key)
{
    /* A send's keys are single letters. */
    if (end - at >= 4 && at[0] == '"' && at[1] >= 'a' && at[2] == '"' && at[3] == ':') {
        *key = (struct bytes){at + 1, 1};
        return at + 4;
    }
    at = expect(at, end, '"');
    at = at ? read_string(at, end, key) : NULL;
    return at ? expect(at, end, ':') : NULL;
}

/* Starts after the opening brace. */
static uint8_t *read_fields(uint8_t *at, const uint8_t *end, struct frame *frame)
{
    uint8_t *closed = expect(at, end, '}');
    while (!closed) {
        if (frame->field_count == FRAME_MAX_FIELDS) {
            frame->field_count++;
            return NULL;
        }
        /* Read into its place: copying it there so soon after would stall the processor. */
        struct field *field = &frame->fields[frame->field_count];
        at = read_key(at, end, &field->key);
        at = at ? read_value(at, end, &field->value) : NULL;
        if (!at)
            return NULL;
        frame->field_count += field->value.data != NULL;
        uint8_t *next = expect(at, end, ',');
        if (!next)
            return expect(at, end, '}');
        at = next;
    }
    return closed;
}

static bool to_int32(struct bytes text, int32_t *out)
{
    int64_t value = 0;
    if (text.data && (!bytes_to_int(text, &value) || value < INT32_MIN || value > INT32_MAX))
        return false;
    *out = (int32_t)value;
    return true;
}

static bool set_member(struct frame *frame, struct bytes key, struct bytes value)
{
    if (bytes_equal(key, BYTES("code")))
        return to_int32(value, &frame->code);
    if (bytes_equal(key, BYTES("flag")))
        return to_int32(value, &frame->flags);
    if (bytes_equal(key, BYTES("opaque")))
        return to_int32(value, &frame->opaque);
    if (bytes_equal(key, BYTES("version")))
        return to_int32(value, &frame->version);
    if (bytes_equal(key, BYTES("language")))
        frame->language = language_by_name(value);
    else if (bytes_equal(key, BYTES("remark")))
        frame->remark = value;
    return true;
}

static uint8_t *read_member(uint8_t *at, const uint8_t *end, struct frame *frame)
{
    struct bytes key;
    struct bytes value;
    at = read_key(at, end, &key);
    if (!at)
        return NULL;
    uint8_t *fields = bytes_equal(key, BYTES("extFields")) ? expect(at, end, '{') : NULL;
    if (fields)
        return read_fields(fields, end, frame);
    at = read_value(at, end, &value);
    return at && set_member(frame, key, value) ? at : NULL;
}

static uint8_t *read_header(uint8_t *at, const uint8_t *end, struct frame *frame)
{
    for (at = expect(at, end, '{'); at;) {
        at = read_member(at, end, frame);
        if (!at)
            break;
        uint8_t *next = expect(at, end, ',');
        if (!next)
            return expect(at, end, '}');
        at = next;
    }
    return NULL;
}

bool json_header_decode(uint8_t *data, size_t size, struct frame *frame, struct error *err)
{
    const uint8_t *end = data + size;
    uint8_t *at = read_header(data, end, frame);
    if (at && skip_space(at, end) == end)
        return true;
    if (frame->field_count > FRAME_MAX_FIELDS)
        return error_set(err, "a frame's header has more than %d fields", FRAME_MAX_FIELDS);
    return error_set(err, "a frame's JSON header is malformed");
}
