/* Sends whose producer says what kind of message it is, and leaves the queue to the broker. */
#include "node/broker/modules.h"
#include "store/properties.h"

/* Lamping and Veach's jump hash with Guava's constants, so that a message group keeps the queue
 * that Apache's proxy gave it. */
static int32_t queue_of_group(struct bytes group, int32_t queues)
{
    uint64_t state = (uint64_t)(int64_t)java_hash(group);
    int32_t queue = 0;
    for (;;) {
        state = state * UINT64_C(2862933555777941757) + 1;
        double next = (queue + 1) / ((double)((state >> 33) + 1) / 0x1p31);
        if (next >= queues)
            return queue;
        queue = (int32_t)next;
    }
}

bool broker_send_typed(struct broker *broker, const struct caller *caller, struct send *send,
                       struct sent_kind kind, struct refusal *refusal)
{
    const struct topic *topic = topics_find(broker->metadata.topics, send->topic);
    if (topic && !topic_type_accepts(topic->message_type, kind.type))
        return authorize_topic(broker->access, caller, send->topic, RIGHT_PUB, refusal) &&
               refuse(refusal, REASON_WRONG_MESSAGE_TYPE,
                      "topic %.*s has " MESSAGE_TYPE_ATTRIBUTE " %s, and takes no %s message",
                      BYTES_ARG(send->topic), message_type_name(topic->message_type),
                      message_type_name(kind.type));
    int32_t queues = topic ? MAX_OF(topic->write_queues, 1) : 1;
    if (kind.group.size > 0)
        send->queue_id = queue_of_group(kind.group, queues);
    else if (kind.type == MESSAGE_PRIORITY)
        send->queue_id = MIN_OF(kind.priority, queues - 1);
    return broker_send(broker, caller, send, refusal);
}
