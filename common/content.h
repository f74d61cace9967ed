/* common/content.h: bytes that are produced as they are written, so that a large file or answer can
 * be captured cheaply on the loop, made on a worker, and never be in memory whole. */
#pragma once

#include "common/buffer.h"

/* Writers add to the buffer, and call stream_spill now and then. */
struct stream {
    struct buffer buffer;
    bool (*drain)(void *arg, struct bytes piece); /* NULL keeps everything in the buffer. */
    void *arg;
    bool has_stopped;
};

/* Drains the buffer if it has grown large. False once nothing more is wanted. */
bool stream_spill(struct stream *stream);
void stream_add(struct stream *stream, struct bytes bytes);

/* Embed it as the first member. */
struct content {
    /* On any thread, any number of times, always with the same result. */
    void (*write)(const struct content *content, struct stream *out);
    /* On the thread that made it. */
    void (*free)(struct content *content);
    size_t size; /* Only where the maker promises it. */
};

/* Takes the buffer, and leaves it empty. Has its size. */
struct content *content_of_buffer(struct buffer *buffer);
/* Borrows the bytes. Has its size. */
struct content *content_of_bytes(struct bytes bytes);
/* One after the other. Takes both, and has its size if they have. */
struct content *content_join(struct content *first, struct content *second);
/* Takes NULL. */
void content_free(struct content *content);
/* Hands it all to drain in pieces. False if drain has returned false. */
bool content_drain(const struct content *content, bool (*drain)(void *arg, struct bytes piece),
                   void *arg);
void content_append(const struct content *content, struct buffer *out);
