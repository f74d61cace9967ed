#include "common/checksum.h"

#include <libdeflate.h>

#define CRC_BYTES 4

void checksum_append(struct buffer *out, size_t start)
{
    uint32_t crc = libdeflate_crc32(0, out->data + start, out->size - start);
    store_be32(buffer_reserve(out, CRC_BYTES), crc);
    out->size += CRC_BYTES;
}

bool checksum_strip(struct bytes input, struct bytes *content)
{
    *content = (struct bytes){input.data, input.size - MIN_OF(input.size, CRC_BYTES)};
    return content->size > 0 && libdeflate_crc32(0, content->data, content->size) ==
                                    load_be32(input.data + content->size);
}
