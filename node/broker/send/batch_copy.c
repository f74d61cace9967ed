#include "node/broker/send/batch_copy.h"

#include "common/memory.h"

/* The body and the properties follow it. */
struct copied_message {
    uint64_t offset;
    uint64_t queue_offset;
    uint32_t body_size;
    uint32_t properties_size;
};

void batch_copy_fill(struct batch_copy *copy, const struct send *send)
{
    const struct record *first = send->records;
    copy->first = (struct record){
        .offset = first->offset, .store_ms = first->store_ms, .store_host = first->store_host};
    copy->last_offset = send->records[send->count - 1].offset;
    size_t least = send->count * sizeof(struct copied_message) + send->properties.size;
    memory_prefault(buffer_reserve(&copy->messages, least + send->body_bytes), least);
    for (size_t i = 0; i < send->count; i++) {
        const struct record *record = &send->records[i];
        struct copied_message message = {record->offset, record->queue_offset,
                                         (uint32_t)record->body.size,
                                         (uint32_t)record->properties.size};
        buffer_add(&copy->messages, (struct bytes){(const uint8_t *)&message, sizeof message});
        buffer_add(&copy->messages, record->body);
        buffer_add(&copy->messages, record->properties);
    }
}

size_t batch_copy_take(struct batch_copy *copy, struct record *records, size_t room)
{
    size_t count = 0;
    for (; count < room && copy->taken_bytes < copy->messages.size; count++) {
        const uint8_t *at = copy->messages.data + copy->taken_bytes;
        struct copied_message message;
        memcpy(&message, at, sizeof message);
        at += sizeof message;
        records[count] = copy->first;
        records[count].offset = message.offset;
        records[count].queue_offset = message.queue_offset;
        records[count].body = (struct bytes){at, message.body_size};
        records[count].properties = (struct bytes){at + message.body_size, message.properties_size};
        copy->taken_bytes += sizeof message + message.body_size + message.properties_size;
    }
    return count;
}

bool batch_copy_covers(const struct batch_copy *copy, uint64_t offset)
{
    return copy->messages.size && offset >= copy->first.offset && offset <= copy->last_offset;
}

void batch_copy_clear(struct batch_copy *copy)
{
    buffer_free(&copy->messages);
    *copy = (struct batch_copy){0};
}
