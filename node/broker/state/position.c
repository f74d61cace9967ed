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
    struct bytes digits = NO_BYTES;
    bytes_split(&key, '@', &digits);
    bytes_to_int(digits, &queue_id);
    position.queue_id = (int32_t)queue_id;
    return position;
}

bool position_walk_wants(const struct position_walk *walk, struct bytes key)
{
    struct position position = position_of_key(key);
    return (!walk->topic.data || bytes_equal(walk->topic, position.topic)) &&
           (!walk->group.data || bytes_equal(walk->group, position.group));
}

/* With '@' the names begin their keys. With the byte after it, they follow all of those. */
static void aim(struct position_walk *walk, struct bytes topic, struct bytes group, uint8_t end)
{
    walk->next.size = 0;
    buffer_add(&walk->next, topic);
    if (group.data) {
        buffer_add_byte(&walk->next, '@');
        buffer_add(&walk->next, group);
    }
    buffer_add_byte(&walk->next, end);
}

bool position_walk_on(struct position_walk *walk, const struct sorted_view *view, bool by_pair,
                      size_t *budget, void (*visit)(void *arg, struct bytes key), void *arg)
{
    if (walk->next.size == 0 && walk->topic.data)
        aim(walk, walk->topic, NO_BYTES, '@');
    for (; *budget > 0; (*budget)--) {
        struct sorted_cursor cursor = sorted_seek(view, buffer_bytes(&walk->next));
        const struct sorted_entry *entry = sorted_next(view, &cursor);
        struct bytes key = entry ? sorted_key(entry) : NO_BYTES;
        struct position at = position_of_key(key);
        if (!entry || (walk->topic.data && !bytes_equal(walk->topic, at.topic))) {
            walk->next.size = 0;
            return true;
        }
        if (!position_walk_wants(walk, key)) {
            aim(walk, at.topic, walk->group, '@');
            if (bytes_compare(buffer_bytes(&walk->next), key) <= 0)
                aim(walk, at.topic, NO_BYTES, '@' + 1);
        } else {
            visit(arg, key);
            if (by_pair)
                aim(walk, at.topic, at.group, '@' + 1);
            else
                aim(walk, key, NO_BYTES, 0);
        }
    }
    return false;
}
