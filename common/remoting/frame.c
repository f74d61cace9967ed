#include "common/remoting/frame.h"

#include <inttypes.h>

#include "common/memory.h"
#include "common/net/tls/tls.h"
#include "common/remoting/header.h"

#define HEADER_SIZE_MASK 0xffffffU

enum header_type {
    HEADER_JSON,
    HEADER_BINARY
};

static const char *const language_names[] = {"JAVA",   "CPP",  "DOTNET", "PYTHON", "DELPHI",
                                             "ERLANG", "RUBY", "OTHER",  "HTTP",   "GO",
                                             "PHP",    "OMS",  "RUST",   "NODE_JS"};

const char *language_name(int language)
{
    bool known = language >= 0 && language < (int)COUNT_OF(language_names);
    return language_names[known ? language : LANGUAGE_OTHER];
}

int language_by_name(struct bytes name)
{
    for (size_t i = 0; i < COUNT_OF(language_names); i++)
        if (bytes_equal(name, bytes_of(language_names[i])))
            return (int)i;
    return LANGUAGE_OTHER;
}

int64_t frame_int(const struct frame *frame, const char *key, int64_t fallback)
{
    int64_t value;
    return bytes_to_int(frame_field(frame, key), &value) ? value : fallback;
}

bool frame_bool(const struct frame *frame, const char *key, bool fallback)
{
    struct bytes text = frame_field(frame, key);
    if (bytes_equal_ignoring_case(text, BYTES("false")))
        return false;
    return bytes_equal_ignoring_case(text, BYTES("true")) || fallback;
}

static void note_problem(struct field_reader *reader, const char *key, const char *problem)
{
    if (reader->bad_key)
        return;
    reader->bad_key = key;
    reader->problem = problem;
}

struct bytes need_text(struct field_reader *reader, const char *key)
{
    struct bytes text = frame_field(reader->frame, key);
    if (!text.data)
        note_problem(reader, key, "is missing");
    return text;
}

static int64_t checked_int(struct field_reader *reader, const char *key, struct bytes text,
                           int64_t min, int64_t max, int64_t fallback)
{
    int64_t value;
    if (!bytes_to_int(text, &value))
        note_problem(reader, key, "is not a whole number");
    else if (value < min || value > max)
        note_problem(reader, key, "is out of range");
    else
        return value;
    return fallback;
}

int64_t need_int(struct field_reader *reader, const char *key, int64_t min, int64_t max)
{
    return checked_int(reader, key, need_text(reader, key), min, max, min);
}

int64_t optional_int(struct field_reader *reader, const char *key, int64_t min, int64_t max,
                     int64_t fallback)
{
    struct bytes text = frame_field(reader->frame, key);
    return text.size > 0 ? checked_int(reader, key, text, min, max, fallback) : fallback;
}

/* Judges by the first bytes alone, so that nothing is buffered for a frame that cannot be good. */
static bool check_prefix(const uint8_t *data, size_t size, struct error *err)
{
    uint32_t length = load_be32(data);
    if (data[0] == TLS_HANDSHAKE_BYTE)
        return error_set(err, "the other side began a TLS handshake, but TLS is disabled here");
    if (length > FRAME_MAX_BYTES &&
        (memcmp(data, "PROX", 4) == 0 || memcmp(data, "\r\n\r\n", 4) == 0))
        return error_set(err, "it sent a PROXY header, but is not in balancerAddresses");
    if (length > FRAME_MAX_BYTES)
        return error_set(err, "a frame claims %" PRIu32 " bytes, and the limit is %u", length,
                         FRAME_MAX_BYTES);
    if (length < 4)
        return error_set(err, "a frame of %" PRIu32 " bytes has no room for a header", length);
    if (size < FRAME_PREFIX_BYTES)
        return true;
    if (data[4] > HEADER_BINARY)
        return error_set(err, "a frame has the unknown header type %u", data[4]);
    uint32_t header_size = load_be32(data + 4) & HEADER_SIZE_MASK;
    if (header_size > length - 4)
        return error_set(err, "a frame's header is longer than the frame");
    if (header_size > FRAME_HEADER_MAX_BYTES)
        return error_set(err, "a frame's header claims %" PRIu32 " bytes, and the limit is %u",
                         header_size, FRAME_HEADER_MAX_BYTES);
    return true;
}

bool frame_decode(uint8_t *data, size_t size, struct frame *frame,
                  struct field room[FRAME_MAX_FIELDS], size_t *used, struct error *err)
{
    *used = 0;
    if (size < 4)
        return true;
    if (!check_prefix(data, size, err))
        return false;
    size_t total = 4 + (size_t)load_be32(data);
    if (size < total)
        return true;

    uint8_t *header = data + FRAME_PREFIX_BYTES;
    size_t header_size = load_be32(data + 4) & HEADER_SIZE_MASK;
    *frame = (struct frame){
        .binary = data[4] == HEADER_BINARY,
        .body = {header + header_size, total - FRAME_PREFIX_BYTES - header_size},
        .fields = room,
    };
    if (frame->binary ? !binary_header_decode(header, header_size, frame, err)
                      : !json_header_decode(header, header_size, frame, err))
        return false;
    *used = total;
    return true;
}

void frame_encode_header(struct buffer *out, const struct frame *frame, size_t body_size)
{
    size_t start = out->size;
    buffer_reserve(out, FRAME_PREFIX_BYTES);
    out->size += FRAME_PREFIX_BYTES;
    if (frame->binary)
        binary_header_encode(out, frame);
    else
        json_header_encode(out, frame);
    size_t header_size = out->size - start - FRAME_PREFIX_BYTES;
    store_be32(out->data + start, (uint32_t)(4 + header_size + body_size));
    store_be32(out->data + start + 4, (uint32_t)header_size);
    out->data[start + 4] = frame->binary ? HEADER_BINARY : HEADER_JSON;
}

void frame_encode(struct buffer *out, const struct frame *frame)
{
    frame_encode_header(out, frame, frame->body.size);
    buffer_add(out, frame->body);
}

bool frame_encode_within_limit(struct buffer *out, const struct frame *frame, size_t extra_size)
{
    size_t start = out->size;
    size_t body_size = frame->body.size + extra_size;
    frame_encode_header(out, frame, body_size);
    /* Java's limit counts the length word too. */
    if (out->size - start + body_size > FRAME_MAX_BYTES) {
        out->size = start;
        return false;
    }
    buffer_add(out, frame->body);
    return true;
}

size_t frame_copy_size(const struct frame *frame)
{
    size_t size = frame->remark.size + frame->body.size;
    for (size_t i = 0; i < frame->field_count; i++)
        size += sizeof(struct field) + frame->fields[i].key.size + frame->fields[i].value.size;
    return size;
}

static struct bytes copy_text(uint8_t **to, struct bytes text)
{
    if (!text.data)
        return NO_BYTES;
    struct bytes copy = {memcpy(*to, text.data, text.size), text.size};
    *to += text.size;
    return copy;
}

void frame_copy_to(const struct frame *frame, struct frame *copy, void *room)
{
    *copy = *frame;
    copy->fields = room;
    uint8_t *to = (uint8_t *)(copy->fields + frame->field_count);
    for (size_t i = 0; i < frame->field_count; i++) {
        copy->fields[i].key = copy_text(&to, frame->fields[i].key);
        copy->fields[i].value = copy_text(&to, frame->fields[i].value);
    }
    copy->remark = copy_text(&to, frame->remark);
    copy->body = copy_text(&to, frame->body);
}

struct frame *frame_copy(const struct frame *frame, size_t struct_size)
{
    INVARIANT(struct_size >= sizeof *frame && struct_size % _Alignof(struct field) == 0);
    struct frame *copy = allocate(struct_size + frame_copy_size(frame));
    frame_copy_to(frame, copy, (uint8_t *)copy + struct_size);
    return copy;
}
