/* common/remoting/frame.h: one frame of Apache RocketMQ's remoting protocol. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define FRAME_MAX_BYTES (16u << 20)
#define FRAME_HEADER_MAX_BYTES (1u << 20)
/* The length word, and the word with the header's type and length. */
#define FRAME_PREFIX_BYTES 8
#define FRAME_MAX_FIELDS 64
/* The MQVersion ordinal that we report: 5.3.3. */
#define REMOTING_VERSION 479

enum frame_flag {
    FRAME_RESPONSE = 1,
    FRAME_ONEWAY = 2
};

struct field {
    struct bytes key;
    struct bytes value;
};

/* Borrows every byte it names. */
struct frame {
    int code;
    int language;
    int version;
    int32_t opaque;
    int flags;
    bool binary;
    struct bytes remark;
    struct bytes body;
    size_t field_count;
    struct field *fields;
};

/* NO_BYTES when absent. */
static inline struct bytes frame_field(const struct frame *frame, const char *key)
{
    struct bytes wanted = bytes_of(key);
    for (size_t i = 0; i < frame->field_count; i++)
        if (bytes_equal(frame->fields[i].key, wanted))
            return frame->fields[i].value;
    return NO_BYTES;
}

/* The fallback when absent or unreadable. */
int64_t frame_int(const struct frame *frame, const char *key, int64_t fallback);
bool frame_bool(const struct frame *frame, const char *key, bool fallback);
const char *language_name(int language);

/* Reads a frame's fields and keeps the first problem, so that a handler checks once. */
struct field_reader {
    const struct frame *frame;
    const char *bad_key; /* NULL while all is well. */
    const char *problem; /* Follows the key in a sentence, such as "is missing". */
};
struct bytes need_text(struct field_reader *reader, const char *key);
int64_t need_int(struct field_reader *reader, const char *key, int64_t min, int64_t max);
/* May be absent, but not unreadable or out of range. */
int64_t optional_int(struct field_reader *reader, const char *key, int64_t min, int64_t max,
                     int64_t fallback);

/* The fields of an outgoing frame. A zeroed one is empty. Borrows text; do not copy it. */
struct fields {
    size_t count;
    struct field items[FRAME_MAX_FIELDS / 2];
    char numbers[FRAME_MAX_FIELDS / 2][DECIMAL_MAX_BYTES];
};

static inline void fields_add(struct fields *fields, const char *key, struct bytes value)
{
    INVARIANT(fields->count < COUNT_OF(fields->items));
    fields->items[fields->count++] = (struct field){bytes_of(key), value};
}

static inline void fields_add_int(struct fields *fields, const char *key, int64_t value)
{
    INVARIANT(fields->count < COUNT_OF(fields->items));
    char *digits = fields->numbers[fields->count];
    fields_add(fields, key, (struct bytes){(uint8_t *)digits, format_decimal(digits, value)});
}

/* Decodes the frame at the start of data, unescaping in place. Sets *used to 0 while it is
 * incomplete, and then leaves data as it was. */
bool frame_decode(uint8_t *data, size_t size, struct frame *frame,
                  struct field room[FRAME_MAX_FIELDS], size_t *used, struct error *err);
void frame_encode(struct buffer *out, const struct frame *frame);
/* Everything but the body, for a caller that sends body_size bytes next. */
void frame_encode_header(struct buffer *out, const struct frame *frame, size_t body_size);
/* As frame_encode, for a caller that sends extra_size more bytes of body next. False, with nothing
 * written, if the frame would pass FRAME_MAX_BYTES. */
bool frame_encode_within_limit(struct buffer *out, const struct frame *frame, size_t extra_size);
/* What frame_copy allocates besides the struct. */
size_t frame_copy_size(const struct frame *frame);
/* One allocation that owns every byte, for the caller to free. It starts with struct_size bytes,
 * the size of a frame or of a struct whose first member is one. */
struct frame *frame_copy(const struct frame *frame, size_t struct_size);
/* The same, into the caller's room of frame_copy_size bytes, aligned for a field. */
void frame_copy_to(const struct frame *frame, struct frame *copy, void *room);
