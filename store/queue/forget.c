/* Gives back the memory of deleted topics, so that topics may come and go without end. */
#include "store/queue/state.h"

static bool is_unused(const struct queues *queues, const struct queue *queue)
{
    bool has_appended = queue->counter_round == queues->counter_round && queue->append_next > 0;
    return queue->extent.next == 0 && queue->floor == 0 && !queue->history && !has_appended &&
           TAILQ_EMPTY(&queue->watchers) && !queue->is_dirty && !queue->is_ripe &&
           !queue->is_changed;
}

static bool may_forget(const struct queues *queues, const struct stored_topic *topic)
{
    const struct queue *queue;
    if (!topic->was_dropped)
        return false;
    SLIST_FOREACH (queue, &topic->queues, topic_link)
        if (!is_unused(queues, queue))
            return false;
    return true;
}

void queues_forget_dropped(struct queues *queues)
{
    /* A drop that waits to be applied lives only in its queues' counters. */
    if (queues->drops_ahead > 0 || !workers_are_idle(queues->writer))
        return;
    struct table forgotten = {0};
    TABLE_FOREACH (at, &queues->topics) {
        struct stored_topic *topic = at.value;
        if (may_forget(queues, topic)) {
            topic->is_forgotten = true;
            table_put(&forgotten, topic->name, table_remove(&queues->topics, topic->name));
        }
    }
    if (forgotten.count == 0)
        return;
    queues->forget_round++;
    upcoming_clear(&queues->upcoming);
    size_t kept = 0;
    for (size_t i = 0; i < queues->all.count; i++) {
        struct queue *queue = queues->all.items[i];
        if (queue->topic->is_forgotten)
            queue_free(queues, queue);
        else
            queues->all.items[kept++] = queue;
    }
    queues->all.count = kept;
    table_clear(&forgotten, topic_free);
}
