/* Finds a topic's oldest archived messages, for a limit in bytes. */
#include "store/archive/reader.h"

#include "common/memory.h"
#include "store/archive/state.h"

/* Where an object has more of the topic, it stays until all of that is over the limit. */
#define SORTED_MAX_BYTES (16U << 20)

struct archive_excess {
    struct archive_lookup lookup;
    struct archive *archive;
    char *topic;
    uint64_t bytes; /* Still to be passed. */
    uint64_t log_from;
    uint64_t log_end;
    struct table queues;
    size_t queues_hiding; /* Those whose floor is ahead of the search. */
    struct buffer pieces;
    struct buffer messages;
    floors_callback found;
    void *arg;
};

struct passed_queue {
    struct queue_floor floor;
    uint64_t next; /* The first offset whose bytes have not been passed. */
    uint64_t log_from;
};

struct archived_message {
    uint64_t log_offset;
    uint64_t queue_offset;
    int32_t queue_id;
    uint32_t size;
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
    if (queue && piece->log_first >= queue->log_from && piece->first + piece->count > queue->next)
        buffer_add(&search->pieces, (struct bytes){(const uint8_t *)&kept, sizeof kept});
    return true;
}

/* Those with records that the search has not passed yet. */
static const struct object_piece *list_pieces(struct archive_excess *search, struct object *object,
                                              size_t *count, struct error *err)
{
    search->pieces.size = 0;
    buffer_reserve(&search->pieces, 1);
    bool ok = object_each_piece(object, bytes_of(search->topic), note_piece, search, err);
    *count = search->pieces.size / sizeof(struct object_piece);
    return ok ? (const struct object_piece *)search->pieces.data : NULL;
}

static bool walk_piece(struct archive_excess *search, struct object *object,
                       const struct object_piece *piece, record_visitor visit, struct error *err)
{
    struct archive_block *block = NULL;
    bool ok = object_read_blocks(object, piece->block, 1, &block, err) &&
              object_walk_piece(object, piece, block, visit, search, err);
    block_release(block);
    return ok;
}

static void pass(struct archive_excess *search, int32_t queue_id, uint64_t end, uint64_t bytes)
{
    struct passed_queue *queue = queue_of(search, &queue_id);
    search->queues_hiding -= queue->next < queue->floor.offset && end >= queue->floor.offset;
    queue->next = end;
    queue->floor.offset = MAX_OF(queue->floor.offset, end);
    search->bytes -= MIN_OF(search->bytes, bytes);
}

static bool pass_if_hidden(void *arg, const struct record *record, struct error *err)
{
    (void)err;
    if (record->queue_offset < queue_of(arg, &record->queue_id)->floor.offset)
        pass(arg, record->queue_id, record->queue_offset + 1, record->size);
    return true;
}

/* What a purge has deleted already makes room, however new it was. */
static bool pass_hidden(struct archive_excess *search, struct object *object, struct error *err)
{
    size_t count;
    const struct object_piece *pieces = list_pieces(search, object, &count, err);
    bool ok = pieces != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        const struct object_piece *piece = &pieces[i];
        uint64_t floor = queue_of(search, &piece->queue_id)->floor.offset;
        if (piece->first + piece->count <= floor)
            pass(search, piece->queue_id, piece->first + piece->count, piece->size);
        else if (piece->first < floor)
            ok = walk_piece(search, object, piece, pass_if_hidden, err);
    }
    return ok;
}

static bool note_message(void *arg, const struct record *record, struct error *err)
{
    (void)err;
    struct archive_excess *search = arg;
    struct archived_message message = {record->offset, record->queue_offset, record->queue_id,
                                       record->size};
    if (record->queue_offset >= queue_of(search, &record->queue_id)->next)
        buffer_add(&search->messages, (struct bytes){(const uint8_t *)&message, sizeof message});
    return true;
}

static int compare_messages(const void *a, const void *b)
{
    const struct archived_message *left = a, *right = b;
    return (left->log_offset > right->log_offset) - (left->log_offset < right->log_offset);
}

static void pass_in_log_order(struct archive_excess *search)
{
    struct archived_message *messages = (struct archived_message *)search->messages.data;
    size_t count = search->messages.size / sizeof *messages;
    if (count > 0)
        qsort(messages, count, sizeof *messages, compare_messages);
    for (size_t i = 0; i < count && search->bytes > 0; i++)
        pass(search, messages[i].queue_id, messages[i].queue_offset + 1, messages[i].size);
    search->messages.size = 0;
}

/* An object groups records by queue, so only its records can say which are the oldest. */
static bool pass_oldest(struct archive_excess *search, struct object *object, struct error *err)
{
    size_t count;
    uint64_t bytes = 0;
    const struct object_piece *pieces = list_pieces(search, object, &count, err);
    bool ok = pieces != NULL;
    for (size_t i = 0; ok && i < count; i++)
        bytes += pieces[i].size;
    bool goes_whole = bytes <= search->bytes;
    if (!goes_whole && bytes > SORTED_MAX_BYTES) {
        search->bytes = 0;
        return ok;
    }
    for (size_t i = 0; ok && i < count; i++) {
        if (goes_whole && pieces[i].first >= queue_of(search, &pieces[i].queue_id)->next)
            pass(search, pieces[i].queue_id, pieces[i].first + pieces[i].count, pieces[i].size);
        else
            ok = walk_piece(search, object, &pieces[i], note_message, err);
    }
    pass_in_log_order(search);
    return ok;
}

static bool pass_objects(struct archive_excess *search, bool only_hidden)
{
    struct archive_lookup *lookup = &search->lookup;
    const struct catalog_view *view = lookup->view;
    for (size_t i = catalog_view_seek(view, search->log_from);
         search->bytes > 0 && (!only_hidden || search->queues_hiding > 0) && i < view->count &&
         view->objects[i].summary.id.log_end <= search->log_end && !search->archive->is_cancelled;
         i++) {
        struct object *object = lookup_open(lookup, i);
        bool ok = object && (only_hidden ? pass_hidden : pass_oldest)(search, object, &lookup->err);
        if (!lookup_close(lookup, i, object, ok))
            return false;
    }
    return true;
}

static bool find_excess(struct archive_lookup *lookup)
{
    struct archive_excess *search = CONTAINER_OF(lookup, struct archive_excess, lookup);
    return pass_objects(search, true) && pass_objects(search, false);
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
    buffer_free(&search->messages);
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
        *passed = (struct passed_queue){
            {queue->id, queue_min_offset(queue)}, history->min, history->log_from};
        search->queues_hiding += passed->next < passed->floor.offset;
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
