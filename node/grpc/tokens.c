#include "node/grpc/tokens.h"

#define FLAG_ORDERED 1
#define FLAG_RETRY 2

static struct bytes join(const int64_t *numbers, size_t count, char room[TOKEN_MAX_BYTES])
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += format_decimal(room + size, numbers[i]);
        room[size++] = '-';
    }
    return (struct bytes){(uint8_t *)room, size - 1};
}

static bool split(struct bytes text, int64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct bytes digits;
        if (!bytes_split(&text, '-', &digits) || !bytes_to_int(digits, &numbers[i]))
            return false;
    }
    return text.size == 0;
}

struct bytes format_delivery_token(const struct delivery_token *token, char room[TOKEN_MAX_BYTES])
{
    const struct receipt_handle *handle = &token->handle;
    int64_t flags = (handle->ordered ? FLAG_ORDERED : 0) | (token->is_retry ? FLAG_RETRY : 0);
    const int64_t numbers[] = {handle->position.queue_id, (int64_t)handle->queue_offset,
                               handle->pop_ms, flags, (int64_t)token->log_offset};
    return join(numbers, COUNT_OF(numbers), room);
}

bool parse_delivery_token(struct bytes text, struct delivery_token *token)
{
    int64_t numbers[5];
    if (!split(text, numbers, COUNT_OF(numbers)) || numbers[0] >= TOPIC_MAX_QUEUES)
        return false;
    *token = (struct delivery_token){{.position.queue_id = (int32_t)numbers[0],
                                      .queue_offset = (uint64_t)numbers[1],
                                      .pop_ms = numbers[2],
                                      .ordered = (numbers[3] & FLAG_ORDERED) != 0},
                                     (uint64_t)numbers[4],
                                     (numbers[3] & FLAG_RETRY) != 0};
    return true;
}

ProtobufCBinaryData format_transaction_id(struct grpc_call *call, struct half_id half,
                                          const char *broker_name)
{
    struct bytes name = bytes_of(broker_name);
    char *room = grpc_allocate(call, TOKEN_MAX_BYTES + name.size);
    const int64_t numbers[] = {(int64_t)half.queue_offset, (int64_t)half.offset};
    size_t size = join(numbers, COUNT_OF(numbers), room).size;
    room[size++] = '@';
    memcpy(room + size, name.data, name.size);
    return grpc_text(call, (struct bytes){(uint8_t *)room, size + name.size});
}

bool parse_transaction_id(struct bytes text, struct half_id *half)
{
    int64_t numbers[2];
    struct bytes place;
    if (!bytes_split(&text, '@', &place) || !split(place, numbers, COUNT_OF(numbers)))
        return false;
    *half = (struct half_id){(uint64_t)numbers[0], (uint64_t)numbers[1]};
    return true;
}
