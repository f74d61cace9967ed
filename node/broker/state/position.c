#include "node/broker/state/position.h"

#include "common/json.h"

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

struct position need_position(struct field_reader *reader)
{
    struct position position;
    position.topic = need_text(reader, "topic");
    position.group = need_text(reader, "consumerGroup");
    position.queue_id = (int32_t)need_int(reader, "queueId", INT32_MIN, INT32_MAX);
    return position;
}

void write_message_queue(struct buffer *out, struct bytes broker_name, struct bytes topic,
                         int32_t queue_id)
{
    json_open_object(out);
    json_put_text_field(out, "brokerName", broker_name);
    json_put_int_field(out, "queueId", queue_id);
    json_put_text_field(out, "topic", topic);
    json_close_object(out);
}
