#include "common/inflate.h"

#include <libdeflate.h>
#include <lz4frame.h>
#include <zstd.h>
#include <zstd_errors.h>

#define FIRST_ROOM_BYTES (64u << 10)

enum inflate_attempt {
    INFLATED,
    NEEDS_ROOM,
    DAMAGED
};

/* *size is the room at out, and on success what was used of it. */
typedef enum inflate_attempt (*codec)(struct bytes body, uint8_t *out, size_t *size);

static enum inflate_attempt inflate_zlib(struct bytes body, uint8_t *out, size_t *size)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    INVARIANT(state);
    enum libdeflate_result result =
        libdeflate_zlib_decompress(state, body.data, body.size, out, *size, size);
    libdeflate_free_decompressor(state);
    if (result == LIBDEFLATE_SUCCESS)
        return INFLATED;
    return result == LIBDEFLATE_INSUFFICIENT_SPACE ? NEEDS_ROOM : DAMAGED;
}

static enum inflate_attempt inflate_lz4(struct bytes body, uint8_t *out, size_t *size)
{
    LZ4F_dctx *state;
    LZ4F_errorCode_t created = LZ4F_createDecompressionContext(&state, LZ4F_VERSION);
    INVARIANT(!LZ4F_isError(created));
    size_t room = *size;
    size_t still_wanted = LZ4F_decompress(state, out, size, body.data, &body.size, NULL);
    LZ4F_freeDecompressionContext(state);
    if (still_wanted == 0)
        return INFLATED;
    return !LZ4F_isError(still_wanted) && *size == room ? NEEDS_ROOM : DAMAGED;
}

static enum inflate_attempt inflate_zstd(struct bytes body, uint8_t *out, size_t *size)
{
    *size = ZSTD_decompress(out, *size, body.data, body.size);
    if (!ZSTD_isError(*size))
        return INFLATED;
    return ZSTD_getErrorCode(*size) == ZSTD_error_dstSize_tooSmall ? NEEDS_ROOM : DAMAGED;
}

bool inflate_body(int32_t sys_flag, struct bytes body, struct buffer *out, struct error *err)
{
    /* Clients from before there was a choice leave 0. */
    static const codec codecs[] = {inflate_zlib, inflate_lz4, inflate_zstd, inflate_zlib};
    unsigned number = (unsigned)sys_flag >> 8 & 7;
    if (number >= COUNT_OF(codecs))
        return error_set(err, "its body is compressed with unknown codec %u", number);

    out->size = 0;
    for (size_t room = FIRST_ROOM_BYTES; room <= INFLATED_MAX_BYTES; room *= 4) {
        size_t size = room;
        enum inflate_attempt result = codecs[number](body, buffer_reserve(out, room), &size);
        if (result == DAMAGED)
            return error_set(err, "its compressed body is damaged");
        if (result == INFLATED) {
            out->size = size;
            return true;
        }
    }
    return error_set(err, "its body inflates to more than %u MiB", INFLATED_MAX_BYTES >> 20);
}
