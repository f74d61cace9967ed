/* i16 code | u8 language | i16 version | i32 opaque | i32 flag | i32 n, remark | i32 n, fields;
 * a field is i16 n, key | i32 n, value. An empty string means absent. */
#include "common/remoting/header.h"

#define FIXED_BYTES 13

static bool take_counted(struct bytes *rest, size_t width, struct bytes *text)
{
    if (rest->size < width)
        return false;
    size_t size = width == 2 ? load_be16(rest->data) : load_be32(rest->data);
    if (size > rest->size - width)
        return false;
    *text = size > 0 ? (struct bytes){rest->data + width, size} : NO_BYTES;
    *rest = bytes_after(*rest, width + size);
    return true;
}

static bool cut_short(struct error *err)
{
    return error_set(err, "a frame's binary header is cut short");
}

bool binary_header_decode(const uint8_t *data, size_t size, struct frame *frame, struct error *err)
{
    if (size < FIXED_BYTES)
        return cut_short(err);
    frame->code = (int16_t)load_be16(data);
    frame->language = data[2];
    frame->version = (int16_t)load_be16(data + 3);
    frame->opaque = (int32_t)load_be32(data + 5);
    frame->flags = (int32_t)load_be32(data + 9);

    struct bytes rest = {data + FIXED_BYTES, size - FIXED_BYTES};
    struct bytes fields;
    if (!take_counted(&rest, 4, &frame->remark) || !take_counted(&rest, 4, &fields))
        return cut_short(err);
    while (fields.size > 0) {
        struct field field;
        if (!take_counted(&fields, 2, &field.key) || !take_counted(&fields, 4, &field.value))
            return cut_short(err);
        if (!field.key.data || !field.value.data)
            continue;
        if (frame->field_count == FRAME_MAX_FIELDS)
            return error_set(err, "a frame's header has more than %d fields", FRAME_MAX_FIELDS);
        frame->fields[frame->field_count++] = field;
    }
    return true;
}

static void add_count(struct buffer *out, size_t width, size_t count)
{
    uint8_t *to = buffer_reserve(out, width);
    if (width == 2)
        store_be16(to, (uint16_t)count);
    else
        store_be32(to, (uint32_t)count);
    out->size += width;
}

static void add_counted(struct buffer *out, size_t width, struct bytes text)
{
    add_count(out, width, text.size);
    buffer_add(out, text);
}

void binary_header_encode(struct buffer *out, const struct frame *frame)
{
    uint8_t *to = buffer_reserve(out, FIXED_BYTES);
    store_be16(to, (uint16_t)frame->code);
    to[2] = (uint8_t)frame->language;
    store_be16(to + 3, (uint16_t)frame->version);
    store_be32(to + 5, (uint32_t)frame->opaque);
    store_be32(to + 9, (uint32_t)frame->flags);
    out->size += FIXED_BYTES;
    add_counted(out, 4, frame->remark);

    add_count(out, 4, 0);
    size_t start = out->size;
    for (size_t i = 0; i < frame->field_count; i++) {
        add_counted(out, 2, frame->fields[i].key);
        add_counted(out, 4, frame->fields[i].value);
    }
    store_be32(out->data + start - 4, (uint32_t)(out->size - start));
}
