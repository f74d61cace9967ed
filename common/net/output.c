#include "common/net/output.h"

#include <errno.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/memory.h"

/* The kernel takes longer over each piece of a write than copying this much does. Only the start
 * of an output is copied, so that a slow reader holds little memory. */
#define COPIED_SLICE_BYTES 512
#define COPIED_OUTPUT_BYTES (16u << 10)

struct piece {
    size_t position; /* It goes out once this many of the output's own bytes have. */
    size_t size;     /* Unsent. */
    uint64_t offset; /* Of the first unsent byte, in the slice or the file. */
    int fd;          /* -1 for a slice. */
    struct slice slice;
};

struct gathered {
    struct iovec parts[IOV_MAX];
    size_t count;
    size_t size;
    bool more; /* Something follows that this write cannot carry. */
};

static struct piece *first_piece(const struct output *output)
{
    return output->pieces.data ? (struct piece *)(void *)output->pieces.data + output->pieces_sent
                               : NULL;
}

static size_t piece_count(const struct output *output)
{
    return output->pieces.size / sizeof(struct piece) - output->pieces_sent;
}

static void add_piece(struct output *output, struct spares *spares, struct piece piece)
{
    if (piece.size == 0) {
        slice_release(&piece.slice);
        return;
    }
    piece.position = output->own.size;
    spares_lend(spares, &output->pieces);
    buffer_add(&output->pieces, (struct bytes){(const uint8_t *)&piece, sizeof piece});
    output->piece_bytes += piece.size;
}

void output_add_slice(struct output *output, struct spares *spares, struct slice slice)
{
    if (slice.bytes.size <= COPIED_SLICE_BYTES && output->own.size < COPIED_OUTPUT_BYTES) {
        spares_lend(spares, &output->own);
        buffer_add(&output->own, slice.bytes);
        slice_release(&slice);
        return;
    }
    add_piece(output, spares, (struct piece){.size = slice.bytes.size, .fd = -1, .slice = slice});
}

void output_add_file(struct output *output, struct spares *spares, int fd, uint64_t offset,
                     size_t size, struct slice pin)
{
    add_piece(output, spares,
              (struct piece){.size = size, .offset = offset, .fd = fd, .slice = pin});
}

void output_append(struct output *output, struct spares *spares, struct output *more)
{
    if (output_unsent_bytes(output) == 0) {
        output_clear(output, spares);
        *output = *more;
        *more = (struct output){0};
        return;
    }
    for (size_t i = 0; i < piece_count(more); i++)
        first_piece(more)[i].position += output->own.size;
    buffer_add(&output->pieces, buffer_bytes(&more->pieces));
    buffer_add(&output->own, buffer_bytes(&more->own));
    output->piece_bytes += more->piece_bytes;
    more->pieces.size = 0;
    output_clear(more, spares);
}

static void gather_range(struct gathered *gathered, const uint8_t *data, size_t start, size_t end)
{
    if (start == end)
        return;
    gathered->size += end - start;
    struct iovec *last = gathered->count > 0 ? &gathered->parts[gathered->count - 1] : NULL;
    if (last && (const uint8_t *)last->iov_base + last->iov_len == data + start)
        last->iov_len += end - start;
    else
        gathered->parts[gathered->count++] = (struct iovec){(void *)(data + start), end - start};
}

/* What is in memory before the next file range, stopping once it has enough. */
static void gather(const struct output *output, size_t enough, struct gathered *gathered)
{
    gathered->count = 0;
    gathered->size = 0;
    gathered->more = true;
    size_t position = output->own_sent;
    const struct piece *piece = first_piece(output);
    for (size_t left = piece_count(output); left > 0; left--, piece++) {
        gather_range(gathered, output->own.data, position, piece->position);
        position = piece->position;
        if (piece->fd >= 0 || gathered->count + 2 > COUNT_OF(gathered->parts) ||
            gathered->size >= enough)
            return;
        gather_range(gathered, piece->slice.bytes.data, piece->offset, piece->offset + piece->size);
    }
    gather_range(gathered, output->own.data, position, output->own.size);
    gathered->more = false;
}

int output_peek(const struct output *output, uint8_t *room, size_t size, struct bytes *out)
{
    struct gathered gathered;
    gather(output, size, &gathered);
    if (gathered.count == 0) {
        const struct piece *piece = first_piece(output);
        ssize_t got = pread(piece->fd, room, MIN_OF(size, piece->size), (off_t)piece->offset);
        *out = (struct bytes){room, got > 0 ? (size_t)got : 0};
        return got > 0 ? 0 : got == 0 ? ENODATA : errno;
    }
    if (gathered.count == 1 || gathered.parts[0].iov_len >= size) {
        *out = (struct bytes){gathered.parts[0].iov_base, MIN_OF(size, gathered.parts[0].iov_len)};
        return 0;
    }
    *out = (struct bytes){room, 0};
    for (size_t i = 0; i < gathered.count; i++) {
        size_t part = MIN_OF(gathered.parts[i].iov_len, size - out->size);
        memcpy(room + out->size, gathered.parts[i].iov_base, part);
        out->size += part;
    }
    return 0;
}

void output_mark_sent(struct output *output, size_t sent)
{
    while (sent > 0) {
        struct piece *piece = piece_count(output) > 0 ? first_piece(output) : NULL;
        size_t own = MIN_OF(sent, (piece ? piece->position : output->own.size) - output->own_sent);
        output->own_sent += own;
        sent -= own;
        if (!piece)
            return;
        size_t borrowed = MIN_OF(sent, piece->size);
        piece->offset += borrowed;
        piece->size -= borrowed;
        output->piece_bytes -= borrowed;
        sent -= borrowed;
        if (piece->size == 0) {
            output->pieces_sent++;
            slice_release(&piece->slice);
        }
    }
}

/* The budget counts what a buffer holds, and the pages of what has been sent would stay resident.
 */
static void give_back_room(struct buffer *buffer)
{
    if (buffer->capacity - buffer->size <= OUTPUT_ROOM_BYTES)
        return;
    buffer->capacity = buffer->size + OUTPUT_ROOM_BYTES;
    buffer->data = reallocate(buffer->data, buffer->capacity, 1);
}

void output_compact(struct output *output)
{
    if (output->pieces_sent > piece_count(output)) {
        buffer_consume(&output->pieces, output->pieces_sent * sizeof(struct piece));
        output->pieces_sent = 0;
    }
    if (output->own_sent > output->own.size / 2) {
        for (size_t i = 0; i < piece_count(output); i++)
            first_piece(output)[i].position -= output->own_sent;
        buffer_consume(&output->own, output->own_sent);
        output->own_sent = 0;
        give_back_room(&output->own);
    }
}

static ssize_t send_file_range(const struct piece *piece, int socket_fd)
{
    off_t offset = (off_t)piece->offset;
    ssize_t sent = sendfile(socket_fd, piece->fd, &offset, piece->size);
    if (sent != 0)
        return sent;
    errno = ENODATA; /* The file is shorter than promised. */
    return -1;
}

static int send_once(struct output *output, int socket_fd)
{
    struct gathered gathered;
    gather(output, SIZE_MAX, &gathered);
    int flags = MSG_NOSIGNAL | (gathered.more ? MSG_MORE : 0);
    ssize_t sent;
    if (gathered.count == 0)
        sent = send_file_range(first_piece(output), socket_fd);
    else if (gathered.count == 1)
        sent = send(socket_fd, gathered.parts[0].iov_base, gathered.size, flags);
    else
        sent = sendmsg(socket_fd,
                       &(struct msghdr){.msg_iov = gathered.parts, .msg_iovlen = gathered.count},
                       flags);
    if (sent < 0)
        return errno == EINTR ? 0 : errno;
    output_mark_sent(output, (size_t)sent);
    return (size_t)sent < gathered.size ? EAGAIN : 0;
}

int output_send(struct output *output, int socket_fd)
{
    int code = 0;
    while (code == 0 && output_unsent_bytes(output) > 0)
        code = send_once(output, socket_fd);
    if (code == EAGAIN)
        output_compact(output);
    return code;
}

void output_clear(struct output *output, struct spares *spares)
{
    for (size_t i = 0; i < piece_count(output); i++)
        slice_release(&first_piece(output)[i].slice);
    spares_take_back(spares, &output->pieces);
    spares_take_back(spares, &output->own);
    *output = (struct output){0};
}
