#include "common/content.h"

#include "common/memory.h"

#define PIECE_BYTES ((size_t)256 << 10)

struct buffered_content {
    struct content content;
    struct bytes bytes;
    void *owned; /* NULL where they are borrowed. */
};

struct joined_content {
    struct content content;
    struct content *first;
    struct content *second;
};

static void drain_first(struct stream *stream, size_t size)
{
    if (size && !stream->has_stopped)
        stream->has_stopped =
            !stream->drain(stream->arg, (struct bytes){stream->buffer.data, size});
    if (size)
        buffer_consume(&stream->buffer, size);
}

/* The last byte stays, as the JSON writer looks at it to place commas. */
bool stream_spill(struct stream *stream)
{
    if (stream->drain && stream->buffer.size > PIECE_BYTES)
        drain_first(stream, stream->buffer.size - 1);
    return !stream->has_stopped;
}

void stream_add(struct stream *stream, struct bytes bytes)
{
    while (bytes.size && stream_spill(stream)) {
        size_t size = MIN_OF(bytes.size, PIECE_BYTES);
        buffer_add(&stream->buffer, (struct bytes){bytes.data, size});
        bytes = bytes_after(bytes, size);
    }
}

static void write_buffered(const struct content *content, struct stream *out)
{
    stream_add(out, ((const struct buffered_content *)content)->bytes);
}

static void free_buffered(struct content *content)
{
    free(((struct buffered_content *)content)->owned);
    free(content);
}

static struct content *buffered_new(struct bytes bytes, void *owned)
{
    struct buffered_content *buffered = NEW(struct buffered_content);
    *buffered =
        (struct buffered_content){{write_buffered, free_buffered, bytes.size}, bytes, owned};
    return &buffered->content;
}

struct content *content_of_buffer(struct buffer *buffer)
{
    struct content *content = buffered_new(buffer_bytes(buffer), buffer->data);
    *buffer = (struct buffer){0};
    return content;
}

struct content *content_of_bytes(struct bytes bytes)
{
    return buffered_new(bytes, NULL);
}

static void write_joined(const struct content *content, struct stream *out)
{
    const struct joined_content *joined = (const struct joined_content *)content;
    joined->first->write(joined->first, out);
    joined->second->write(joined->second, out);
}

static void free_joined(struct content *content)
{
    struct joined_content *joined = (struct joined_content *)content;
    content_free(joined->first);
    content_free(joined->second);
    free(joined);
}

struct content *content_join(struct content *first, struct content *second)
{
    struct joined_content *joined = NEW(struct joined_content);
    *joined = (struct joined_content){
        {write_joined, free_joined, first->size + second->size}, first, second};
    return &joined->content;
}

void content_free(struct content *content)
{
    if (content)
        content->free(content);
}

bool content_drain(const struct content *content, bool (*drain)(void *arg, struct bytes piece),
                   void *arg)
{
    struct stream stream = {.drain = drain, .arg = arg};
    content->write(content, &stream);
    drain_first(&stream, stream.buffer.size);
    buffer_free(&stream.buffer);
    return !stream.has_stopped;
}

void content_append(const struct content *content, struct buffer *out)
{
    struct stream stream = {.buffer = *out};
    content->write(content, &stream);
    *out = stream.buffer;
}
