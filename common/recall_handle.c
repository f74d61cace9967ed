#include "common/recall_handle.h"

#include "common/base64.h"

#define HANDLE_MAX_BYTES 2048
#define MOVE_WORD " move="

void recall_handle_write(const struct recall_handle *handle, struct buffer *out)
{
    struct buffer text = {0};
    buffer_printf(&text, "v1 %.*s %.*s %lld %.*s", BYTES_ARG(handle->topic),
                  BYTES_ARG(handle->broker_name), (long long)handle->due_ms,
                  BYTES_ARG(handle->unique_key));
    if (handle->last_move)
        buffer_printf(&text, MOVE_WORD "%lld", (long long)handle->last_move);
    size_t start = out->size;
    base64_encode(buffer_bytes(&text), out);
    for (uint8_t *at = out->data + start; at < out->data + out->size; at++)
        *at = *at == '+' ? '-' : *at == '/' ? '_' : *at;
    buffer_free(&text);
}

/* Base64 for URLs, with or without its padding. */
static struct bytes decode(struct bytes encoded, struct buffer *room)
{
    uint8_t standard[HANDLE_MAX_BYTES];
    while (encoded.size > 0 && encoded.data[encoded.size - 1] == '=')
        encoded.size--;
    size_t padded = (encoded.size + 3) / 4 * 4;
    if (padded > sizeof standard)
        return NO_BYTES;
    for (size_t i = 0; i < padded; i++) {
        uint8_t digit = i < encoded.size ? encoded.data[i] : '=';
        standard[i] = digit == '-' ? '+' : digit == '_' ? '/' : digit;
    }
    return base64_decode((struct bytes){standard, padded}, room) ? buffer_bytes(room) : NO_BYTES;
}

bool recall_handle_read(struct bytes encoded, struct buffer *room, struct recall_handle *handle)
{
    struct bytes text = decode(encoded, room);
    struct bytes version, due;
    if (!bytes_split(&text, ' ', &version) || !bytes_equal(version, BYTES("v1")) ||
        !bytes_split(&text, ' ', &handle->topic) ||
        !bytes_split(&text, ' ', &handle->broker_name) || !bytes_split(&text, ' ', &due))
        return false;
    const uint8_t *word = memmem(text.data, text.size, MOVE_WORD, sizeof MOVE_WORD - 1);
    size_t key_size = word ? (size_t)(word - text.data) : text.size;
    handle->last_move = 0;
    if (word &&
        bytes_to_int(bytes_after(text, key_size + sizeof MOVE_WORD - 1), &handle->last_move))
        text.size = key_size;
    handle->unique_key = text;
    /* The key becomes a property's value, so it must not hold their separators. */
    return bytes_to_int(due, &handle->due_ms) && text.size > 0 &&
           !memchr(text.data, 1, text.size) && !memchr(text.data, 2, text.size);
}
