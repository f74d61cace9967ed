/* common/net/spares.h: memory that one loop's connections share, so that a busy connection need
 * not allocate and an idle one holds nothing. Internal to common/net. */
#pragma once

#include "common/buffer.h"

#define READ_ROOM_BYTES (256u << 10)

struct spares {
    uint8_t *read_room;
    uint8_t *sealed_room;
    size_t bytes;
    size_t count;
    struct buffer buffers[256];
};

struct loop;
struct spares *loop_spares(struct loop *loop);

/* READ_ROOM_BYTES, for the length of one read event. */
uint8_t *spares_read_room(struct spares *spares);
/* As large, for what TLS has yet to open or to seal. */
uint8_t *spares_sealed_room(struct spares *spares);
/* Gives memory to a buffer that has none, if any is spare. */
void spares_lend(struct spares *spares, struct buffer *buffer);
/* Leaves the buffer zeroed. */
void spares_take_back(struct spares *spares, struct buffer *buffer);
void spares_free(struct spares *spares);
