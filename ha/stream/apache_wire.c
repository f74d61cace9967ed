#include "ha/stream/apache_wire.h"

#include <inttypes.h>

#include "store/log/scan.h"

void apache_put_report(struct buffer *out, uint64_t end)
{
    store_be64(buffer_reserve(out, APACHE_REPORT_BYTES), end);
    out->size += APACHE_REPORT_BYTES;
}

void apache_put_header(struct buffer *out, uint64_t offset, uint32_t size)
{
    uint8_t *at = buffer_reserve(out, APACHE_HEADER_BYTES);
    store_be64(at, offset);
    store_be32(at + 8, size);
    out->size += APACHE_HEADER_BYTES;
}

bool apache_take(struct apache_stream *stream, struct bytes *input, uint64_t *offset,
                 struct bytes *data, struct error *err)
{
    *offset = stream->offset;
    *data = (struct bytes){input->data, MIN_OF(input->size, stream->left)};
    if (stream->left > 0) {
        stream->offset += data->size;
        stream->left -= (uint32_t)data->size;
        *input = bytes_after(*input, data->size);
    } else if (input->size >= APACHE_HEADER_BYTES) {
        *stream = (struct apache_stream){load_be64(input->data), load_be32(input->data + 8)};
        *input = bytes_after(*input, APACHE_HEADER_BYTES);
        if (stream->offset > INT64_MAX || stream->left > INT32_MAX)
            return error_set(err, "it sent a frame with a negative offset or size");
    }
    return true;
}

bool apache_frame_end(struct bytes log, uint64_t offset, uint64_t segment_bytes, uint64_t *end,
                      struct error *err)
{
    size_t whole = 0, size;
    enum unit_status status;
    while ((status = unit_check(bytes_after(log, whole), offset + whole, segment_bytes, &size,
                                err)) == UNIT_WHOLE)
        whole += size;
    *end = offset + (whole ? whole : size);
    return whole > 0 || status == UNIT_SHORT ||
           error_context(err, "the log is damaged at offset %" PRIu64, offset);
}

struct bytes apache_last_record(struct bytes log, uint64_t offset)
{
    for (size_t at = log.size; at-- > 0;) {
        struct bytes rest = bytes_after(log, at);
        if (!record_starts_at(rest, offset + at))
            continue;
        struct bytes after = bytes_after(rest, load_be32(rest.data));
        if (after.size == 0 || (record_is_blank(after) && load_be32(after.data) == after.size))
            return (struct bytes){rest.data, rest.size - after.size};
        break;
    }
    return NO_BYTES;
}
