#include "common/base64.h"

#include <openssl/evp.h>

void base64_encode(struct bytes raw, struct buffer *out)
{
    uint8_t *room = buffer_reserve(out, raw.size / 3 * 4 + 5);
    out->size += (size_t)EVP_EncodeBlock(room, raw.data, (int)raw.size);
}

bool base64_decode(struct bytes text, struct buffer *out)
{
    uint8_t *room = buffer_reserve(out, text.size);
    if (text.size == 0)
        return true;
    int size = text.size % 4 ? -1 : EVP_DecodeBlock(room, text.data, (int)text.size);
    /* OpenSSL counts the padding as bytes. */
    for (size_t i = 1; size > 0 && i <= 2 && text.data[text.size - i] == '='; i++)
        size--;
    out->size += (size_t)MAX_OF(size, 0);
    return size >= 0;
}
