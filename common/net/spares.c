#include "common/net/spares.h"

#include "common/memory.h"

#define SPARE_MAX_BYTES (128u << 10)
#define ALL_SPARES_MAX_BYTES (2u << 20)

uint8_t *spares_read_room(struct spares *spares)
{
    if (!spares->read_room)
        spares->read_room = allocate(READ_ROOM_BYTES);
    return spares->read_room;
}

uint8_t *spares_sealed_room(struct spares *spares)
{
    if (!spares->sealed_room)
        spares->sealed_room = allocate(READ_ROOM_BYTES);
    return spares->sealed_room;
}

void spares_lend(struct spares *spares, struct buffer *buffer)
{
    if (buffer->data || spares->count == 0)
        return;
    *buffer = spares->buffers[--spares->count];
    spares->bytes -= buffer->capacity;
}

void spares_take_back(struct spares *spares, struct buffer *buffer)
{
    if (!buffer->data)
        return;
    if (buffer->capacity <= SPARE_MAX_BYTES && spares->count < COUNT_OF(spares->buffers) &&
        spares->bytes < ALL_SPARES_MAX_BYTES) {
        spares->buffers[spares->count++] = (struct buffer){buffer->data, 0, buffer->capacity};
        spares->bytes += buffer->capacity;
    } else {
        buffer_free(buffer);
    }
    *buffer = (struct buffer){0};
}

void spares_free(struct spares *spares)
{
    while (spares->count > 0)
        buffer_free(&spares->buffers[--spares->count]);
    free(spares->read_room);
    free(spares->sealed_room);
}
