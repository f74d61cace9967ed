#include "common/memory.h"
#include "store/queue/sizes.h"
#include "store/queue/state.h"

#define SMALL_IDS 1024
#define MAX_FILLED_GAP 65536
#define MAX_QUEUE_OFFSET ((uint64_t)INT64_MAX / ENTRY_BYTES / 2)

struct queues *queues_new(struct loop *loop, const char *folder,
                          const struct store_settings *settings)
{
    struct queues *queues = NEW(struct queues);
    struct error err;
    queues->loop = loop;
    queues->folder = text_duplicate(folder);
    queues->entries_per_file =
        ((uint64_t)settings->queue_file_bytes + ENTRY_BYTES - 1) / ENTRY_BYTES;
    INVARIANT(delay_levels_parse(settings->delay_levels, &queues->levels, &err));
    queues->counter_round = 1;
    STAILQ_INIT(&queues->sync_waiters);
    TAILQ_INIT(&queues->cached_blocks);
    return queues;
}

void topic_free(void *value)
{
    struct stored_topic *topic = value;
    table_clear(&topic->by_other_id, NULL);
    free(topic->by_small_id);
    free(topic->folder);
    free(topic);
}

void queue_free(struct queues *queues, struct queue *queue)
{
    queue_forget_blocks(queues, queue);
    free(queue->tail);
    free(queue->history);
    free(queue);
}

void queues_free(struct queues *queues)
{
    if (!queues)
        return;
    queues_stop_measuring(queues);
    queues_settle(queues);
    for (size_t i = 0; i < queues->all.count; i++)
        queue_free(queues, queues->all.items[i]);
    table_clear(&queues->topics, topic_free);
    table_clear(&queues->unsynced.paths, NULL);
    free(queues->all.items);
    free(queues->changed.items);
    free(queues->dirty.items);
    free(queues->ripe.items);
    free(queues->folder);
    free(queues);
}

void queue_list_add(struct stored_queue_list *list, struct queue *queue)
{
    if (list->count == list->capacity) {
        list->capacity = MAX_OF(16, 2 * list->capacity);
        list->items = reallocate(list->items, list->capacity, sizeof(struct queue *));
    }
    list->items[list->count++] = queue;
}

struct queue_files queue_files_of(const struct queues *queues, const struct queue *queue)
{
    return (struct queue_files){queue->topic->folder, queue->id, queues->entries_per_file};
}

static struct bytes id_key(const int32_t *queue_id)
{
    return (struct bytes){(const uint8_t *)queue_id, sizeof *queue_id};
}

static inline struct queue *find_in_topic(const struct stored_topic *topic, int32_t queue_id)
{
    if ((uint32_t)queue_id < INLINE_QUEUES)
        return topic->first_queues[queue_id];
    if ((uint32_t)queue_id < topic->small_id_count)
        return topic->by_small_id[queue_id];
    return table_get(&topic->by_other_id, id_key(&queue_id));
}

struct queue *queues_find(struct queues *queues, struct bytes topic, int32_t queue_id)
{
    struct stored_topic *found = table_get(&queues->topics, topic);
    return found ? find_in_topic(found, queue_id) : NULL;
}

void queues_prefetch(const struct queues *queues, struct bytes topic)
{
    table_prefetch(&queues->topics, topic);
}

static struct stored_topic *add_topic(struct queues *queues, struct bytes name)
{
    struct stored_topic *topic = allocate_zeroed(1, sizeof *topic + name.size);
    if (name.size > 0)
        memcpy(topic + 1, name.data, name.size);
    topic->name = (struct bytes){(const uint8_t *)(topic + 1), name.size};
    topic->folder = topic_folder_path(queues->folder, name);
    table_put(&queues->topics, name, topic);
    return topic;
}

static struct queue *add_queue(struct queues *queues, struct stored_topic *topic, int32_t queue_id)
{
    struct queue *queue = NEW(struct queue);
    queue->topic = topic;
    queue->id = queue_id;
    queue->files_are_stale = true;
    TAILQ_INIT(&queue->watchers);
    TAILQ_INIT(&queue->blocks);
    SLIST_INSERT_HEAD(&topic->queues, queue, topic_link);
    queue_list_add(&queues->all, queue);

    if ((uint32_t)queue_id < INLINE_QUEUES) {
        topic->first_queues[queue_id] = queue;
        return queue;
    }
    if ((uint32_t)queue_id >= SMALL_IDS) {
        table_put(&topic->by_other_id, id_key(&queue_id), queue);
        return queue;
    }
    if ((size_t)queue_id >= topic->small_id_count) {
        size_t count = ((size_t)queue_id | 7) + 1;
        topic->by_small_id = reallocate(topic->by_small_id, count, sizeof(struct queue *));
        while (topic->small_id_count < count)
            topic->by_small_id[topic->small_id_count++] = NULL;
    }
    topic->by_small_id[queue_id] = queue;
    return queue;
}

struct queue *queues_get(struct queues *queues, struct bytes topic, int32_t queue_id)
{
    struct stored_topic *found = table_get(&queues->topics, topic);
    if (!found)
        found = add_topic(queues, topic);
    struct queue *queue = find_in_topic(found, queue_id);
    return queue ? queue : add_queue(queues, found, queue_id);
}

uint64_t queue_local_min(const struct queue *queue)
{
    return MAX_OF(queue->extent.min, MIN_OF(queue->floor, queue->extent.next));
}

uint64_t queue_min_offset(const struct queue *queue)
{
    if (!queue)
        return 0;
    if (!history_has_messages(queue->history))
        return queue_local_min(queue);
    return MAX_OF(MIN_OF(queue->history->min, queue->extent.min), queue_floor(queue));
}

uint64_t queue_max_offset(const struct queue *queue)
{
    return queue ? queue->extent.next : 0;
}

static void count_from(struct queues *queues, struct queue *queue, uint64_t next)
{
    queue->append_next = next;
    queue->counter_round = queues->counter_round;
}

static struct queue *queue_of_appended(struct queues *queues, const struct record *record)
{
    struct queue *queue = queues_get(queues, record->topic, record->queue_id);
    upcoming_add(&queues->upcoming, record->offset, queue);
    return queue;
}

uint64_t queues_next_offset(const struct queues *queues, const struct queue *queue)
{
    return queue && queue->counter_round == queues->counter_round ? queue->append_next
                                                                  : queue_max_offset(queue);
}

uint64_t queues_take_offset(struct queues *queues, const struct record *record)
{
    if (!record_is_queued(record))
        return 0;
    struct queue *queue = queue_of_appended(queues, record);
    if (queue->counter_round != queues->counter_round)
        count_from(queues, queue, queue->extent.next);
    return queue->append_next++;
}

void queues_note_appended(struct queues *queues, const struct record *record)
{
    if (record_is_queued(record))
        count_from(queues, queue_of_appended(queues, record), record->queue_offset + 1);
}

void queues_note_drop(struct queues *queues, struct bytes topic)
{
    struct stored_topic *found = table_get(&queues->topics, topic);
    struct queue *queue;
    queues->drops_ahead++;
    if (found)
        SLIST_FOREACH (queue, &found->queues, topic_link)
            count_from(queues, queue, 0);
}

void queues_reset_counters(struct queues *queues)
{
    queues->counter_round++;
    queues->drops_ahead = 0;
    upcoming_clear(&queues->upcoming);
}

static inline void mark_changed(struct queues *queues, struct queue *queue)
{
    if (queue->is_changed || TAILQ_EMPTY(&queue->watchers))
        return;
    queue->is_changed = true;
    queue_list_add(&queues->changed, queue);
}

void queue_mark_dirty(struct queues *queues, struct queue *queue)
{
    if (queue->is_dirty)
        return;
    queue->is_dirty = true;
    queue_list_add(&queues->dirty, queue);
}

void queue_set_extent(struct queues *queues, struct queue *queue, struct queue_extent extent)
{
    queues->unwritten -= queue->extent.next - queue->written;
    queue_forget_blocks(queues, queue);
    free(queue->tail);
    queue->tail = NULL;
    queue->tail_capacity = 0;
    queue->extent = extent;
    queue->tally = (struct queue_tally){extent.next};
    queue->tail_first = queue->written = extent.next;
    queue->files_are_stale = false;
    queue->generation++;
    mark_changed(queues, queue);
}

void queue_restart(struct queues *queues, struct queue *queue, uint64_t start)
{
    struct queue_extent extent = queue->extent;
    extent.min = extent.next = start;
    queue_set_extent(queues, queue, extent);
    queue->files_are_stale = true;
    queue_mark_dirty(queues, queue);
}

static void drop(struct queues *queues, struct queue *queue, uint64_t log_offset)
{
    if (log_offset > queue->floor_raised_at)
        queue->floor = 0;
    if (queue->extent.log_end > log_offset || queue->extent.next == 0)
        return;
    queue_restart(queues, queue, 0);
    queue->extent.log_born = queue->extent.log_end = log_offset + 1;
}

void queues_drop_topic(struct queues *queues, struct bytes topic, uint64_t log_offset)
{
    struct stored_topic *found = table_get(&queues->topics, topic);
    struct queue *queue;
    queues->drops_ahead -= queues->drops_ahead > 0;
    if (!found)
        return;
    found->was_dropped = !topic_is_system(topic);
    SLIST_FOREACH (queue, &found->queues, topic_link)
        drop(queues, queue, log_offset);
}

static inline void push(struct queues *queues, struct queue *queue, struct queue_entry entry)
{
    size_t count = queue->extent.next - queue->tail_first;
    if (count == queue->tail_capacity) {
        queue->tail_capacity = count + count / 2 + 4;
        queue->tail = reallocate(queue->tail, queue->tail_capacity, ENTRY_BYTES);
    }
    entry_store(queue->tail + count * ENTRY_BYTES, entry);
    queue->extent.next++;
    queues->unwritten++;
}

/* Apache's broker deletes a topic without a record of it. An offset that goes back shows that it
 * did, and then a queue that it left no files for has had no message since. */
static void drop_queues_without_files(struct queues *queues, const struct queue *restarted,
                                      uint64_t log_offset)
{
    struct queue *queue;
    SLIST_FOREACH (queue, &restarted->topic->queues, topic_link)
        if (!queue->had_files)
            drop(queues, queue, log_offset);
}

static void move_next_to(struct queues *queues, struct queue *queue, const struct record *record)
{
    struct queue_extent *extent = &queue->extent;
    bool has_entries = extent->min < extent->next;
    if (has_entries && record->queue_offset - extent->next <= MAX_FILLED_GAP) {
        /* The log lost some records to damage. The earlier ones are still good. */
        while (extent->next < record->queue_offset)
            push(queues, queue, (struct queue_entry){record->offset, ENTRY_FILLER_SIZE, 0});
        return;
    }
    if (has_entries) {
        if (queues->adopting && queue->had_files && record->queue_offset < extent->next)
            drop_queues_without_files(queues, queue, record->offset);
        extent->log_born = record->offset + 1;
    }
    queue_restart(queues, queue, record->queue_offset);
}

void queues_add(struct queues *queues, const struct record *record)
{
    if (!record_is_queued(record) || record->queue_offset > MAX_QUEUE_OFFSET)
        return;
    struct queue *queue = upcoming_take(&queues->upcoming, record->offset);
    if (!queue || queue->id != record->queue_id || queue->extent.next != record->queue_offset)
        queue = queues_get(queues, record->topic, record->queue_id);
    struct queue_extent *extent = &queue->extent;
    if (record->offset < extent->log_end)
        return;
    if (record->queue_offset != extent->next)
        move_next_to(queues, queue, record);
    if (extent->min == extent->next)
        extent->log_first = record->offset;
    /* Apache's broker has deleted the topic, and left no record of that. */
    if (record->queue_offset < queue->floor && record->offset > queue->floor_raised_at)
        queue->floor = 0;
    if (queue->tally.from == extent->next)
        queue->tally.oldest_ms = record->store_ms;
    queue->tally.bytes += record->size;
    extent->log_end = record->offset + record->size;
    push(queues, queue, entry_of(record, &queues->levels));

    queue_mark_dirty(queues, queue);
    mark_changed(queues, queue);
    if (!queue->is_ripe && extent->next - queue->written >= RIPE_ENTRIES) {
        queue->is_ripe = true;
        queue_list_add(&queues->ripe, queue);
    }
}

void queue_watch(struct queue *queue, struct queue_watcher *watcher)
{
    if (watcher->watching)
        return;
    watcher->watching = true;
    TAILQ_INSERT_TAIL(&queue->watchers, watcher, link);
}

void queue_unwatch(struct queue *queue, struct queue_watcher *watcher)
{
    if (!watcher->watching)
        return;
    watcher->watching = false;
    TAILQ_REMOVE(&queue->watchers, watcher, link);
}

static void fire_watchers(struct queue *queue)
{
    /* Those who watch again from their callback line up behind this one. */
    struct queue_watcher last = {0};
    queue_watch(queue, &last);
    while (last.watching) {
        struct queue_watcher *watcher = TAILQ_FIRST(&queue->watchers);
        queue_unwatch(queue, watcher);
        if (watcher != &last)
            watcher->changed(watcher);
    }
}

void queues_wake(struct queues *queues)
{
    for (size_t i = 0; i < queues->changed.count; i++) {
        struct queue *queue = queues->changed.items[i];
        queue->is_changed = false;
        fire_watchers(queue);
    }
    queues->changed.count = 0;
    queues_schedule(queues);
}

bool queues_are_congested(const struct queues *queues)
{
    return queues->unwritten >= UNWRITTEN_CONGESTED;
}
