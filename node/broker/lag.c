#include "node/broker/lag.h"

#include "node/broker/pop/pop.h"
#include "node/broker/state/names.h"
#include "store/read.h"

static uint64_t clamp(int64_t offset, uint64_t low, uint64_t high)
{
    return MIN_OF(MAX_OF((uint64_t)MAX_OF(offset, 0), low), high);
}

struct queue_lag lag_of(const struct broker *broker, struct position position)
{
    struct queue *queue =
        store_find_queue(broker->journal->store, position.topic, position.queue_id);
    uint64_t end = queue_max_offset(queue);
    uint64_t start =
        clamp(offsets_get(broker->metadata.offsets, position), queue_min_offset(queue), end);
    struct queue_lag lag = {.messages = end - start, .oldest = start, .next = start};
    /* A reset voids what is in flight, though that is only dropped at the next pull or pop. */
    if (start == end || progress_awaits_reset(broker->progress, position))
        return lag;

    const struct inflight *inflight = pops_inflight(broker->pops);
    const struct inflight_queue *popped = inflight_in_queue(inflight, position);
    int64_t pulled = popped ? NO_OFFSET : clients_pulled_to(broker->clients, position);
    if (pulled != NO_OFFSET) {
        lag.next = clamp(pulled, start, end);
        lag.in_flight = lag.next - start;
        return lag;
    }
    lag.next = clamp(inflight_cursor(inflight, position), start, end);
    lag.is_popped = lag.next > start;
    lag.oldest = popped ? clamp((int64_t)inflight_queue_lowest(popped), start, lag.next) : lag.next;
    lag.in_flight = popped ? MIN_OF(inflight_queue_count(popped), lag.next - lag.oldest) : 0;
    lag.messages = end - lag.next + lag.in_flight;
    return lag;
}

uint64_t lag_dead_letters(const struct broker *broker, struct bytes group)
{
    uint8_t room[RETRY_TOPIC_MAX_BYTES];
    if (group.size > GROUP_MAX_BYTES)
        return 0;
    struct position mark = {group_topic(DEAD_LETTER_PREFIX, group, room),
                            BYTES(DEAD_LETTER_MARK_GROUP)};
    const struct topic *topic = topics_find(broker->metadata.topics, mark.topic);
    uint64_t count = 0;
    for (; topic && mark.queue_id < MAX_OF(topic->read_queues, topic->write_queues);
         mark.queue_id++)
        count += lag_of(broker, mark).messages;
    return count;
}
