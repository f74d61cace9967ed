/* Finds a topic's oldest archived messages, for a limit in bytes. */
#include "store/archive/reader.h"

#include "common/memory.h"
#include "store/archive/state.h"

struct archive_excess {
    struct archive_lookup lookup;
    struct archive *archive;
    char *topic;
    uint64_t bytes; /* Still to be passed. */
    uint64_t log_from;
    uint64_t log_end;
    struct table queues;
    struct buffer pieces;
    floors_callback found;
    void *arg;
};

struct passed_queue {
    struct queue_floor floor;
    uint64_t log_from;
};

static struct passed_queue *queue_of(const struct archive_excess *search, const int32_t *queue_id)
{
    return table_get(&search->queues, (struct bytes){(const uint8_t *)queue_id, sizeof *queue_id});
}

static bool note_piece(void *arg, const struct object_piece *piece, struct error *err)
{
    (void)err;
    struct archive_excess *search = arg;
    const struct passed_queue *queue = queue_of(search, &piece->queue_id);
    struct object_piece kept = *piece;
    kept.topic = bytes_of(search->topic);
    if (queue && piece->log_first >= queue->log_from && piece->first >= queue->floor.offset)
        buffer_add(&search->pieces, (struct bytes){(const uint8_t *)&kept, sizeof kept});
    return true;
}

static int compare_pieces(const void *a, const void *b)
{
    const struct object_piece *left = a, *right = b;
    return (left->log_first > right->log_first) - (left->log_first < right->log_first);
}

static bool pass_record(void *arg, const struct record *record, struct error *err)
{
    (void)err;
    struct archive_excess *search = arg;
    if (search->bytes > 0)
        queue_of(search, &record->queue_id)->floor.offset = record->queue_offset + 1;
    search->bytes -= MIN_OF(search->bytes, record->size);
    return true;
}

static bool pass_object(struct archive_excess *search, struct object *object, struct error *err)
{
    search->pieces.size = 0;
    if (!object_each_piece(object, bytes_of(search->topic), note_piece, search, err))
        return false;
    struct object_piece *pieces = (struct object_piece *)search->pieces.data;
    size_t count = search->pieces.size / sizeof *pieces;
    if (count > 0)
        qsort(pieces, count, sizeof *pieces, compare_pieces);
    bool ok = true;
    for (size_t i = 0; ok && i < count && search->bytes > 0; i++) {
        struct archive_block *block = NULL;
        if (pieces[i].size > search->bytes) {
            ok = object_read_blocks(object, pieces[i].block, 1, &block, err) &&
                 object_walk_piece(object, &pieces[i], block, pass_record, search, err);
            block_release(block);
            continue;
        }
        queue_of(search, &pieces[i].queue_id)->floor.offset = pieces[i].first + pieces[i].count;
        search->bytes -= pieces[i].size;
    }
    return ok;
}

static bool find_excess(struct archive_lookup *lookup)
{
    struct archive_excess *search = CONTAINER_OF(lookup, struct archive_excess, lookup);
    const struct catalog_view *view = lookup->view;
    for (size_t i = catalog_view_seek(view, search->log_from);
         search->bytes > 0 && i < view->count && view->objects[i].id.log_end <= search->log_end &&
         !search->archive->is_cancelled;
         i++) {
        struct object *object = lookup_open(lookup, i);
        if (!lookup_close(lookup, i, object, object && pass_object(search, object, &lookup->err)))
            return false;
    }
    return true;
}

static void finish_excess(struct archive_lookup *lookup)
{
    struct archive_excess *search = CONTAINER_OF(lookup, struct archive_excess, lookup);
    struct queue_floor *floors = allocate_zeroed(search->queues.count + 1, sizeof *floors);
    size_t count = 0;
    TABLE_FOREACH (at, &search->queues) {
        const struct passed_queue *passed = at.value;
        const struct queue *queue = queues_find(search->archive->store->queues,
                                                bytes_of(search->topic), passed->floor.queue_id);
        /* The topic may have been deleted and made again meanwhile. */
        if (lookup->ok && queue && queue->history && queue->history->log_from == passed->log_from &&
            passed->floor.offset > queue_min_offset(queue))
            floors[count++] = passed->floor;
    }
    search->found(search->arg, floors, count, lookup->ok ? NULL : &lookup->err);
    free(floors);
    table_clear(&search->queues, free);
    buffer_free(&search->pieces);
    free(search->topic);
    free(search);
}

/* Never too many, or too much would be deleted. A bucket also has messages that are still in the
 * log, and the log's bytes stand for those, though its newest are not uploaded yet. */
static uint64_t bytes_out_of_log(const struct queue *queue)
{
    uint64_t bytes = queue->history->bytes;
    if (queue->history->end <= queue->extent.min)
        return bytes;
    return queue->tally.from <= queue->extent.min ? bytes - MIN_OF(bytes, queue->tally.bytes) : 0;
}

/* It counts from the histories' starts and not from the floors, as only there are the bytes exact.
 */
static uint64_t list_queues(struct archive_excess *search, const struct stored_topic *topic)
{
    uint64_t total = 0;
    const struct queue *queue;
    SLIST_FOREACH (queue, &topic->queues, topic_link) {
        const struct queue_history *history = queue->history;
        if (!history_has_messages(history) || queue_min_offset(queue) >= queue->extent.min)
            continue;
        struct passed_queue *passed = NEW(struct passed_queue);
        *passed = (struct passed_queue){{queue->id, history->min}, history->log_from};
        table_put(&search->queues, (struct bytes){(const uint8_t *)&queue->id, sizeof queue->id},
                  passed);
        total += bytes_out_of_log(queue);
        search->log_from = MIN_OF(search->log_from, history->log_from);
    }
    return total;
}

void archive_find_excess(struct store *store, struct bytes topic, uint64_t keep_bytes,
                         floors_callback found, void *arg)
{
    struct archive_excess *search = NEW(struct archive_excess);
    *search = (struct archive_excess){.archive = store->archive,
                                      .topic = bytes_duplicate(topic),
                                      .log_from = UINT64_MAX,
                                      .log_end = store->ends.first,
                                      .found = found,
                                      .arg = arg};
    const struct stored_topic *stored = table_get(&store->queues->topics, topic);
    uint64_t total = stored ? list_queues(search, stored) : 0;
    search->bytes = total - MIN_OF(total, keep_bytes);
    archive_reader_run(store->archive->reader, &search->lookup, find_excess, finish_excess);
}
