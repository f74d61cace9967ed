#include "cli/messages/lines.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#define READ_BYTES (256u << 10)
#define UTF8_BOM BYTES("\xEF\xBB\xBF")

static enum line_result too_long(const struct line_reader *reader, struct error *err)
{
    error_set(err, "line %" PRId64 " is longer than %zu bytes", reader->number + 1,
              reader->max_bytes);
    error_hint(err, "split it, or raise --max-line-bytes and the nodes' maxMessageSize");
    return LINE_FAILED;
}

static enum line_result finish_line(struct line_reader *reader, struct bytes *line,
                                    struct error *err)
{
    if (reader->number == 0) {
        if (bytes_start_with(*line, BYTES("\xFF\xFE")) ||
            bytes_start_with(*line, BYTES("\xFE\xFF"))) {
            error_set(err, "the input is UTF-16; pipe it through 'iconv -f UTF-16 -t UTF-8'");
            return LINE_FAILED;
        }
        if (bytes_start_with(*line, UTF8_BOM))
            *line = bytes_after(*line, UTF8_BOM.size);
    }
    if (line->size && line->data[line->size - 1] == '\r')
        line->size--;
    if (line->size > reader->max_bytes)
        return too_long(reader, err);
    if (reader->cr_ends_lines && line->size && memchr(line->data, '\n', line->size)) {
        error_set(err, "line %" PRId64 " holds an LF, though the lines before it end in CR alone",
                  reader->number + 1);
        error_hint(err, "give all lines the same ending");
        return LINE_FAILED;
    }
    reader->inner_crs += line->size && memchr(line->data, '\r', line->size);
    reader->number++;
    return LINE_READ;
}

static bool read_more(struct line_reader *reader, struct error *err)
{
    if (reader->used)
        buffer_consume(&reader->input, reader->used);
    reader->used = 0;
    ssize_t got = read(reader->fd, buffer_reserve(&reader->input, READ_BYTES), READ_BYTES);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN ||
               error_from_errno(err, errno, "cannot read the input");
    reader->input.size += (size_t)got;
    reader->ended = got == 0;
    return true;
}

static const uint8_t *find_line_end(struct line_reader *reader, struct bytes rest, bool is_all)
{
    if (rest.size == 0)
        return NULL;
    const uint8_t *end = reader->cr_ends_lines ? NULL : memchr(rest.data, '\n', rest.size);
    /* No LF has come, and none can come in time to end the first line. */
    reader->cr_ends_lines |= !end && is_all && reader->number == 0;
    return reader->cr_ends_lines ? memchr(rest.data, '\r', rest.size) : end;
}

enum line_result line_read(struct line_reader *reader, bool may_wait, struct bytes *line,
                           struct error *err)
{
    for (;;) {
        struct bytes rest = bytes_after(buffer_bytes(&reader->input), reader->used);
        bool is_too_long = rest.size > reader->max_bytes + UTF8_BOM.size + strlen("\r");
        const uint8_t *newline = find_line_end(reader, rest, reader->ended || is_too_long);
        if (newline || (reader->ended && rest.size)) {
            *line = (struct bytes){rest.data, newline ? (size_t)(newline - rest.data) : rest.size};
            reader->used += line->size + (newline != NULL);
            return finish_line(reader, line, err);
        }
        if (reader->ended)
            return LINE_END;
        if (is_too_long)
            return too_long(reader, err);

        struct pollfd input = {.fd = reader->fd, .events = POLLIN};
        if (poll(&input, 1, may_wait ? -1 : 0) == 0)
            return LINE_WOULD_WAIT;
        if (!read_more(reader, err))
            return LINE_FAILED;
    }
}

enum line_result line_read_whole(struct line_reader *reader, struct bytes *whole, struct error *err)
{
    if (reader->ended)
        return LINE_END;
    while (!reader->ended) {
        (void)poll(&(struct pollfd){.fd = reader->fd, .events = POLLIN}, 1, -1);
        if (!read_more(reader, err))
            return LINE_FAILED;
        if (reader->input.size > reader->max_bytes) {
            error_set(err, "the input is longer than %zu bytes", reader->max_bytes);
            error_hint(err, "raise --max-line-bytes and the nodes' maxMessageSize");
            return LINE_FAILED;
        }
    }
    *whole = buffer_bytes(&reader->input);
    return LINE_READ;
}

void line_reader_free(struct line_reader *reader)
{
    buffer_free(&reader->input);
}
