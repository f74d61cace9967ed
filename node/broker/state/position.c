#include "node/broker/state/position.h"

struct bytes position_key(struct position position, struct position_key *room)
{
    const struct bytes names[] = {position.topic, position.group};
    uint8_t *end = room->text;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i].size == 0 || names[i].size > RETRY_TOPIC_MAX_BYTES)
            return NO_BYTES;
        end = mempcpy(end, names[i].data, names[i].size);
        *end++ = '@';
    }
    end += format_decimal((char *)end, position.queue_id);
    return (struct bytes){room->text, (size_t)(end - room->text)};
}

struct position position_of_key(struct bytes key)
{
    struct position position = {0};
    int64_t queue_id = 0;
    bytes_split(&key, '@', &position.topic);
    bytes_split(&key, '@', &position.group);
    bytes_to_int(key, &queue_id);
    position.queue_id = (int32_t)queue_id;
    return position;
}
