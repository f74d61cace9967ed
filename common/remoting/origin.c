#include "common/remoting/origin.h"

static const char hex_digits[] = "0123456789abcdef";

struct bytes format_origin(const struct host *host, char room[FORWARDED_FOR_MAX_BYTES])
{
    uint8_t raw[FORWARDED_FOR_MAX_BYTES / 2];
    size_t size = 2 + (host->ipv6 ? 16 : 4);
    store_be16(raw, host->port);
    memcpy(raw + 2, host->ip, sizeof host->ip);
    for (size_t i = 0; i < size; i++) {
        room[2 * i] = hex_digits[raw[i] >> 4];
        room[2 * i + 1] = hex_digits[raw[i] & 15];
    }
    return (struct bytes){(uint8_t *)room, 2 * size};
}

bool parse_origin(struct bytes text, struct host *host)
{
    if (text.size != 12 && text.size != FORWARDED_FOR_MAX_BYTES)
        return false;
    uint8_t raw[FORWARDED_FOR_MAX_BYTES / 2] = {0};
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(hex_digits, text.data[i], 16);
        raw[i / 2] = (uint8_t)(raw[i / 2] << 4 | (digit ? digit - hex_digits : 0));
    }
    *host = (struct host){.ipv6 = text.size == FORWARDED_FOR_MAX_BYTES, .port = load_be16(raw)};
    memcpy(host->ip, raw + 2, sizeof host->ip);
    return true;
}

bool frame_has_forwarding_fields(const struct frame *frame)
{
    for (size_t i = 0; i < frame->field_count; i++) {
        struct bytes key = frame->fields[i].key;
        if (bytes_equal(key, BYTES(FORWARDED_FOR)) || bytes_equal(key, BYTES(FORWARD_ID)))
            return true;
    }
    return false;
}

struct bytes request_forward_id(const struct request *request)
{
    return request->has_forwarding_fields ? frame_field(&request->frame, FORWARD_ID) : NO_BYTES;
}

bool request_was_forwarded(const struct request *request)
{
    return request->has_forwarding_fields &&
           frame_field(&request->frame, FORWARDED_FOR).data != NULL;
}

struct host request_origin(const struct request *request)
{
    struct host host;
    bool is_named = parse_origin(frame_field(&request->frame, FORWARDED_FOR), &host);
    return is_named ? host : *peer_host(request->to.peer);
}

struct bytes format_forward_id(struct forward_id id, char room[FORWARD_ID_MAX_BYTES])
{
    const uint64_t numbers[] = {id.relay, id.number, id.lowest};
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        size += format_decimal(room + size, (int64_t)numbers[i]);
        room[size++] = '.';
    }
    return (struct bytes){(uint8_t *)room, size - 1};
}

struct forward_id parse_forward_id(struct bytes text)
{
    int64_t numbers[3];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct bytes digits;
        if (!bytes_split(&text, '.', &digits) || !bytes_to_int(digits, &numbers[i]) ||
            numbers[i] < 0)
            return (struct forward_id){0};
    }
    return (struct forward_id){(uint64_t)numbers[0], (uint64_t)numbers[1], (uint64_t)numbers[2]};
}
