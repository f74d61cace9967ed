#include "common/remoting/framing.h"

static size_t measure(const uint8_t *data)
{
    return 4 + (size_t)load_be32(data);
}

static void add_item(struct input_batch *out, const struct frame *frame, bool bad)
{
    size_t alignment = _Alignof(struct decoded);
    size_t size = sizeof(struct decoded) + frame_copy_size(frame);
    size = (size + alignment - 1) / alignment * alignment;
    struct decoded *item = input_batch_add(out, size);
    *item = (struct decoded){.size = size, .bad = bad};
    frame_copy_to(frame, &item->request.frame, item + 1);
}

static size_t decode(uint8_t *data, size_t size, struct input_batch *out)
{
    struct frame frame;
    struct field room[FRAME_MAX_FIELDS];
    size_t used;
    struct error err;
    if (!frame_decode(data, size, &frame, room, &used, &err)) {
        add_item(out, &(struct frame){.remark = bytes_of(err.text)}, true);
        return size;
    }
    if (used > 0)
        add_item(out, &frame, false);
    return used;
}

const struct framing remoting_framing = {measure, decode};
