#include "cli/bench/sent_messages.h"

#include "common/memory.h"
#include "common/random.h"

/* Bodies are windows on one random block: no two alike, and no cost but the copy. */
#define NOISE_WINDOWS (256u << 10)
/* Other producers may leave gaps in our offsets, but not this large. */
#define GAP_MAX_ENTRIES (1u << 26)

void bodies_init(struct bodies *bodies, size_t size)
{
    bodies->size = size;
    bodies->noise = allocate(NOISE_WINDOWS + size);
    uint64_t state = random_id();
    for (size_t i = 0; i < NOISE_WINDOWS + size; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        bodies->noise[i] = (uint8_t)(state >> 56);
    }
}

void bodies_free(struct bodies *bodies)
{
    free(bodies->noise);
}

static struct bytes noise_of(const struct bodies *bodies, uint64_t number)
{
    return (struct bytes){bodies->noise + number * 1031 % NOISE_WINDOWS,
                          bodies->size - BODY_HEAD_BYTES};
}

void body_write(const struct bodies *bodies, uint64_t number, int64_t due_ns, uint8_t *out)
{
    struct bytes noise = noise_of(bodies, number);
    store_be64(out, number);
    store_be64(out + 8, (uint64_t)due_ns);
    memcpy(out + BODY_HEAD_BYTES, noise.data, noise.size);
}

bool body_matches(const struct bodies *bodies, uint64_t number, struct bytes body)
{
    return body.size == bodies->size && load_be64(body.data) == number &&
           bytes_equal(bytes_after(body, BODY_HEAD_BYTES), noise_of(bodies, number));
}

bool body_due_ns(const struct bodies *bodies, struct bytes body, int64_t *due_ns)
{
    if (body.size != bodies->size || !body_matches(bodies, load_be64(body.data), body))
        return false;
    *due_ns = (int64_t)load_be64(body.data + 8);
    return true;
}

uint64_t sent_messages_end_offset(const struct sent_messages *sent_messages)
{
    return sent_messages->first_offset + sent_messages->entries.size / sizeof(uint32_t);
}

/* Holds the number plus one, or 0 where nothing was acknowledged. */
static uint8_t *entry_at(const struct sent_messages *sent_messages, uint64_t queue_offset)
{
    return sent_messages->entries.data +
           (queue_offset - sent_messages->first_offset) * sizeof(uint32_t);
}

bool sent_messages_note(struct sent_messages *sent_messages, uint64_t queue_offset, uint64_t number)
{
    uint64_t end = sent_messages_end_offset(sent_messages);
    if (queue_offset < sent_messages->first_offset || queue_offset > end + GAP_MAX_ENTRIES)
        return false;
    if (queue_offset >= end) {
        size_t extra = (queue_offset + 1 - end) * sizeof(uint32_t);
        memset(buffer_reserve(&sent_messages->entries, extra), 0, extra);
        sent_messages->entries.size += extra;
    } else if (load_be32(entry_at(sent_messages, queue_offset)) != 0) {
        return false;
    }
    store_be32(entry_at(sent_messages, queue_offset), (uint32_t)number + 1);
    return true;
}

bool sent_messages_find(const struct sent_messages *sent_messages, uint64_t queue_offset,
                        uint64_t *number)
{
    if (queue_offset < sent_messages->first_offset ||
        queue_offset >= sent_messages_end_offset(sent_messages))
        return false;
    uint32_t entry = load_be32(entry_at(sent_messages, queue_offset));
    *number = (uint64_t)entry - 1;
    return entry != 0;
}

void number_set_add(struct number_set *set, uint64_t number)
{
    while (set->bits.size <= number / 8)
        buffer_add_byte(&set->bits, 0);
    set->bits.data[number / 8] |= (uint8_t)(1u << number % 8);
}

bool number_set_take(struct number_set *set, uint64_t number)
{
    if (number / 8 >= set->bits.size || !(set->bits.data[number / 8] >> number % 8 & 1))
        return false;
    set->bits.data[number / 8] ^= (uint8_t)(1u << number % 8);
    return true;
}
