#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <libdeflate.h>
#include <lz4frame.h>
#include <zstd.h>

#include "common/inflate.h"
#include "common/memory.h"

#define ROOM_BYTES (1 << 20)

enum {
    OLD_ZLIB = 0x001,
    LZ4 = 0x101,
    ZSTD = 0x201,
    ZLIB = 0x301
};

static const int32_t flags[] = {OLD_ZLIB, LZ4, ZSTD, ZLIB};
static uint8_t packed[ROOM_BYTES];

static struct bytes compress_as(int32_t flag, const uint8_t *body, size_t size)
{
    if (flag == LZ4)
        return (struct bytes){packed, LZ4F_compressFrame(packed, ROOM_BYTES, body, size, NULL)};
    if (flag == ZSTD)
        return (struct bytes){packed, ZSTD_compress(packed, ROOM_BYTES, body, size, 1)};
    struct libdeflate_compressor *state = libdeflate_alloc_compressor(1);
    size = libdeflate_zlib_compress(state, body, size, packed, ROOM_BYTES);
    libdeflate_free_compressor(state);
    return (struct bytes){packed, size};
}

static void every_codec_gives_the_body_back_unless_it_is_cut(void **state)
{
    (void)state;
    static uint8_t body[300000];
    for (size_t i = 0; i < sizeof body; i++)
        body[i] = (uint8_t)(i % 251);
    const size_t sizes[] = {1, 65535, 65536, 65537, sizeof body};
    struct buffer out = {0};
    struct error err;

    for (size_t f = 0; f < COUNT_OF(flags); f++) {
        for (size_t s = 0; s < COUNT_OF(sizes); s++) {
            struct bytes input = compress_as(flags[f], body, sizes[s]);
            assert_true(inflate_body(flags[f], input, &out, &err));
            assert_true(bytes_equal(buffer_bytes(&out), (struct bytes){body, sizes[s]}));
            input.size -= 2;
            assert_false(inflate_body(flags[f], input, &out, &err));
            assert_non_null(strstr(err.text, "damaged"));
        }
    }
    buffer_free(&out);
}

static void an_unknown_codec_or_a_huge_body_is_refused(void **state)
{
    (void)state;
    struct buffer out = {0};
    struct error err;
    assert_false(inflate_body(0x501, BYTES("x"), &out, &err));
    assert_non_null(strstr(err.text, "unknown codec 5"));

    uint8_t *zeros = allocate_zeroed(INFLATED_MAX_BYTES + 1, 1);
    assert_false(inflate_body(ZSTD, compress_as(ZSTD, zeros, INFLATED_MAX_BYTES + 1), &out, &err));
    assert_non_null(strstr(err.text, "more than 64 MiB"));
    free(zeros);
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_codec_gives_the_body_back_unless_it_is_cut),
        cmocka_unit_test(an_unknown_codec_or_a_huge_body_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
