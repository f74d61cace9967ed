#include "common/settings/properties.h"

#include "common/unicode.h"

static const char escape_letters[] = "tnrf";
static const char escape_meanings[] = "\t\n\r\f";

struct properties_reader {
    struct bytes rest;
    size_t line;
    struct buffer entry; /* One logical line, still escaped. */
    struct buffer key;
    struct buffer value;
};

static const char *const blanks[] = {
    " ",        "\t",           "\f",           "\r",           "\n",
    "\xc2\xa0", "\xe2\x80\x8b", "\xe2\x80\xaf", "\xe3\x80\x80", "\xef\xbb\xbf",
};

static size_t blank_at_start(struct bytes text)
{
    for (size_t i = 0; i < COUNT_OF(blanks); i++)
        if (bytes_start_with(text, bytes_of(blanks[i])))
            return strlen(blanks[i]);
    return 0;
}

static size_t blank_at_end(struct bytes text)
{
    for (size_t size = 1; size <= MIN_OF(text.size, 3); size++)
        if (blank_at_start(bytes_after(text, text.size - size)) == size)
            return size;
    return 0;
}

static struct bytes skip_blanks(struct bytes text)
{
    for (size_t size; (size = blank_at_start(text));)
        text = bytes_after(text, size);
    return text;
}

struct bytes properties_file_trim(struct bytes text)
{
    text = skip_blanks(text);
    for (size_t size; (size = blank_at_end(text));)
        text.size -= size;
    return text;
}

static struct bytes next_line(struct properties_reader *reader)
{
    struct bytes line = {reader->rest.data, 0};
    while (line.size < reader->rest.size && line.data[line.size] != '\n' &&
           line.data[line.size] != '\r')
        line.size++;
    struct bytes rest = bytes_after(reader->rest, line.size);
    reader->rest = bytes_after(rest, bytes_start_with(rest, BYTES("\r\n")) ? 2 : rest.size > 0);
    reader->line++;
    return skip_blanks(line);
}

static bool continues(struct bytes line)
{
    size_t count = 0;
    while (count < line.size && line.data[line.size - 1 - count] == '\\')
        count++;
    return count % 2;
}

/* The line is left out of the error, as it may hold a secret. */
static bool check_encoding(const struct properties_reader *reader, struct bytes line,
                           struct error *err)
{
    if (line.size && memchr(line.data, '\0', line.size))
        return error_set(err, "line %zu: it has a NUL byte, as UTF-16 does; save the file as UTF-8",
                         reader->line);
    for (uint32_t code_point; line.size;)
        if (!utf8_next(&line, &code_point))
            return error_set(err, "line %zu: the byte 0x%02X is not UTF-8; save the file as UTF-8",
                             reader->line, code_point);
    return true;
}

static bool join_lines(struct properties_reader *reader, struct bytes line, struct error *err)
{
    reader->entry.size = 0;
    for (; check_encoding(reader, line, err); line = next_line(reader)) {
        bool more = continues(line);
        buffer_add(&reader->entry, (struct bytes){line.data, line.size - more});
        if (!more)
            return true;
    }
    return false;
}

static bool unescape(struct bytes text, struct buffer *out, struct error *err)
{
    out->size = 0;
    while (text.size) {
        if (bytes_start_with(text, BYTES("\\u"))) {
            if (!utf8_add_escape(out, &text))
                return error_set(err, "\\u needs four hex digits; write a backslash as \\\\");
            continue;
        }
        bool escaped = text.data[0] == '\\' && text.size > 1;
        uint8_t byte = text.data[escaped];
        const char *letter = escaped && byte ? strchr(escape_letters, byte) : NULL;
        buffer_add_byte(out, letter ? (uint8_t)escape_meanings[letter - escape_letters] : byte);
        text = bytes_after(text, 1 + (size_t)escaped);
    }
    if (out->size && memchr(out->data, '\0', out->size))
        return error_set(err, "a NUL character cannot be in a setting");
    return true;
}

static bool starts_with_separator(struct bytes text)
{
    return text.size && (text.data[0] == '=' || text.data[0] == ':');
}

static bool split_entry(struct properties_reader *reader, struct error *err)
{
    struct bytes entry = buffer_bytes(&reader->entry);
    struct bytes rest = entry;
    while (rest.size && !starts_with_separator(rest) && !blank_at_start(rest))
        rest = bytes_after(rest, rest.data[0] == '\\' && rest.size > 1 ? 2 : 1);
    if (!unescape((struct bytes){entry.data, entry.size - rest.size}, &reader->key, err))
        return false;
    rest = skip_blanks(rest);
    if (starts_with_separator(rest))
        rest = skip_blanks(bytes_after(rest, 1));
    return unescape(rest, &reader->value, err) ||
           error_context(err, "%.*s", BYTES_ARG(buffer_bytes(&reader->key)));
}

static bool read_entries(struct properties_reader *reader, properties_visitor *visit, void *context,
                         struct error *err)
{
    while (reader->rest.size) {
        struct bytes line = next_line(reader);
        if (line.size == 0 || line.data[0] == '#' || line.data[0] == '!')
            continue;
        size_t first_line = reader->line;
        if (!join_lines(reader, line, err))
            return false;
        if (reader->entry.size == 0)
            continue;
        if (!split_entry(reader, err) || !visit(context, buffer_bytes(&reader->key),
                                                buffer_bytes(&reader->value), first_line, err))
            return error_context(err, "line %zu", first_line);
    }
    return true;
}

bool properties_file_parse(struct bytes text, properties_visitor *visit, void *context,
                           struct error *err)
{
    struct properties_reader reader = {.rest = text};
    bool ok = read_entries(&reader, visit, context, err);
    buffer_free(&reader.entry);
    buffer_free(&reader.key);
    buffer_free(&reader.value);
    return ok;
}

void properties_file_add(struct buffer *out, const char *key, struct bytes value)
{
    buffer_printf(out, "%s=", key);
    for (size_t i = 0; i < value.size; i++) {
        uint8_t byte = value.data[i];
        const char *meaning = byte ? strchr(escape_meanings, byte) : NULL;
        if (meaning || byte == '\\')
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, meaning ? (uint8_t)escape_letters[meaning - escape_meanings] : byte);
    }
    buffer_add_byte(out, '\n');
}
