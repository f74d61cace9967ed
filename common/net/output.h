/* common/net/output.h: what a connection has yet to send: bytes of its own, with borrowed slices
 * and ranges of files between them. A zeroed output is empty. Internal to common/net. */
#pragma once

#include "common/net/spares.h"
#include "common/slice.h"

/* The resident memory that a buffer may have beyond what it holds. */
#define OUTPUT_ROOM_BYTES (128u << 10)

struct output {
    struct buffer own;
    size_t own_sent;
    struct buffer pieces; /* An array of struct piece. */
    size_t pieces_sent;
    size_t piece_bytes;
};

static inline size_t output_unsent_bytes(const struct output *output)
{
    return output->own.size - output->own_sent + output->piece_bytes;
}

static inline size_t output_heap_bytes(const struct output *output)
{
    return output->own.size + output->pieces.size;
}

void output_add_slice(struct output *output, struct spares *spares, struct slice slice);
void output_add_file(struct output *output, struct spares *spares, int fd, uint64_t offset,
                     size_t size, struct slice pin);
/* Moves all of more to the end, and leaves it zeroed. */
void output_append(struct output *output, struct spares *spares, struct output *more);
/* The first unsent bytes, up to size: in place if they lie together, else copied to room.
 * Returns 0 or an errno value. */
int output_peek(const struct output *output, uint8_t *room, size_t size, struct bytes *out);
void output_mark_sent(struct output *output, size_t sent);
/* Keeps a connection that never quite drains from growing for ever. */
void output_compact(struct output *output);
/* Returns 0 once all is sent, EAGAIN if the socket is full, or another errno value. */
int output_send(struct output *output, int socket_fd);
/* Drops what is unsent, and gives the memory back. */
void output_clear(struct output *output, struct spares *spares);
