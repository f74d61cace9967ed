#include "store/archive/lookup.h"

#include <inttypes.h>

#include "common/memory.h"
#include "store/properties.h"

#define READ_MAX_BLOCKS 32
#define FILLERS_MAX 4096
/* A search steps over this many objects that it cannot read. */
#define SKIPS_MAX 256

static struct chunk *chunk_new(struct bytes queue, uint64_t first, uint32_t count, size_t data_size)
{
    size_t key_size = queue.size + 8;
    size_t bytes = sizeof(struct chunk) + count * (sizeof(struct queue_entry) + sizeof(uint32_t)) +
                   key_size + data_size;
    struct chunk *chunk = allocate(bytes);
    *chunk = (struct chunk){1, first, .entries = (struct queue_entry *)(chunk + 1), .bytes = bytes};
    chunk->places = (uint32_t *)(chunk->entries + count);
    uint8_t *key = (uint8_t *)(chunk->places + count);
    memcpy(key, queue.data, queue.size);
    store_be64(key + queue.size, first + count);
    chunk->key = (struct bytes){key, key_size};
    chunk->data = key + key_size;
    return chunk;
}

void chunk_release(void *arg)
{
    struct chunk *chunk = arg;
    if (--chunk->references > 0)
        return;
    block_release(chunk->block);
    free(chunk);
}

static void chunk_add(struct chunk *chunk, const struct record *record)
{
    uint32_t i = chunk->count++;
    chunk->places[i] = i ? chunk->places[i - 1] + chunk->entries[i - 1].size : 0;
    chunk->entries[i] = (struct queue_entry){
        record->offset, record->size, java_hash(properties_get(record->properties, BYTES("TAGS")))};
}

struct chunk *chunk_of_record(const struct record *record, struct bytes stored)
{
    struct row_key key;
    struct chunk *chunk = chunk_new(queue_name(&key, record->topic, record->queue_id),
                                    record->queue_offset, 1, stored.size);
    chunk_add(chunk, record);
    memcpy(chunk->data, stored.data, stored.size);
    return chunk;
}

static void hand_over(struct buffer *chunks, struct chunk *chunk)
{
    buffer_add(chunks, (struct bytes){(const uint8_t *)&chunk, sizeof(struct chunk *)});
}

struct object *lookup_open(struct archive_lookup *lookup, size_t index)
{
    return catalog_view_open(lookup->view, index, lookup->cache, &lookup->err);
}

bool lookup_close(struct archive_lookup *lookup, size_t index, struct object *object, bool ok)
{
    object_close(object);
    if (!ok && !lookup->has_fault && is_object_fault(&lookup->err)) {
        lookup->has_fault = true;
        lookup->faulty = lookup->view->objects[index].summary.id;
        lookup->fault = lookup->err;
    }
    return ok;
}

static enum row_verdict take_number(void *number, struct bytes key, struct bytes value,
                                    struct error *err)
{
    (void)key, (void)err;
    if (value.size == 4 || value.size == 8)
        *(uint64_t *)number = value.size == 4 ? load_be32(value.data) : load_be64(value.data);
    return ROW_STOP;
}

static bool read_position(struct archive_lookup *lookup, size_t index, struct bytes queue,
                          uint64_t *position)
{
    struct row_key key;
    row_key_start(&key, ROW_POSITION);
    row_key_add(&key, queue);
    *position = 0;
    struct object *object = lookup_open(lookup, index);
    return lookup_close(lookup, index, object,
                        object && object_each_row(object, row_key_bytes(&key), take_number,
                                                  position, &lookup->err));
}

/* The first readable object after whose stretch the queue is past the offset, or the count. Those
 * that cannot be read are stepped over, so that one bad object takes no others with it. *doubt
 * gets the error of one that might have been the answer. */
static bool find_stretch(struct archive_lookup *lookup, struct queue_place place, uint64_t offset,
                         size_t *found, struct error *doubt)
{
    size_t low = catalog_view_seek(lookup->view, place.log_from), high = lookup->view->count;
    size_t doubted = SIZE_MAX, skips = 0;
    *found = high;
    while (low < high) {
        size_t middle = low + (high - low) / 2, at = middle;
        uint64_t position = 0;
        for (; at < high && !read_position(lookup, at, place.queue, &position); at++) {
            if (!is_object_fault(&lookup->err) || ++skips > SKIPS_MAX)
                return false;
            if (at < doubted || doubted < low) {
                doubted = at;
                *doubt = lookup->err;
            }
        }
        if (at < high && position <= offset) {
            low = at + 1;
            continue;
        }
        if (at < high)
            *found = at;
        high = middle;
    }
    if (low == *found)
        doubt->text[0] = '\0';
    return true;
}

struct piece_search {
    struct object *object;
    struct queue_place place;
    uint64_t from;
    int64_t time_ms;
    size_t window;
    size_t bytes;
    struct object_piece pieces[READ_MAX_BLOCKS];
    size_t count;
};

static enum row_verdict collect_piece(void *arg, struct bytes key, struct bytes value,
                                      struct error *err)
{
    struct piece_search *search = arg;
    struct object_piece piece;
    if (!object_decode_piece(search->object, key, value, &piece, err))
        return ROW_FAILED;
    if (piece.log_first < search->place.log_from || piece.first + piece.count <= search->from ||
        piece.newest_ms < search->time_ms)
        return ROW_GO_ON;
    const struct object_piece *last = &search->pieces[search->count - (search->count > 0)];
    if (search->count > 0 &&
        (piece.first != last->first + last->count || piece.block != last->block + 1))
        return ROW_STOP;
    piece.topic = queue_name_topic(search->place.queue);
    search->pieces[search->count++] = piece;
    search->bytes += piece.size;
    return search->count < READ_MAX_BLOCKS && search->bytes < search->window ? ROW_GO_ON : ROW_STOP;
}

static bool add_to_chunk(void *chunk, const struct record *record, struct error *err)
{
    (void)err;
    chunk_add(chunk, record);
    return true;
}

/* A small queue's piece is copied, as it would keep other queues' records in memory. */
static struct chunk *chunk_of_piece(struct bytes queue, const struct object_piece *piece,
                                    struct archive_block *block)
{
    bool is_whole = piece->size == block->size;
    struct chunk *chunk = chunk_new(queue, piece->first, piece->count, is_whole ? 0 : piece->size);
    if (is_whole) {
        block->references++;
        chunk->block = block;
        chunk->data = block->data;
        chunk->bytes += block->size;
    } else {
        memcpy(chunk->data, block->data + piece->at, piece->size);
    }
    return chunk;
}

struct piece_reading {
    const struct piece_search *search;
    const struct object_piece *next;
    struct buffer *chunks;
};

static bool take_piece(struct piece_reading *reading, struct archive_block *block,
                       struct error *err)
{
    const struct piece_search *search = reading->search;
    const struct object_piece *piece = reading->next++;
    if ((uint64_t)piece->at + piece->size > block->size)
        return object_damaged(search->object, "its index points past a block's end", err);
    struct chunk *chunk = chunk_of_piece(search->place.queue, piece, block);
    if (!object_walk_piece(search->object, piece, block, add_to_chunk, chunk, err)) {
        chunk_release(chunk);
        return false;
    }
    hand_over(reading->chunks, chunk);
    return true;
}

static bool take_block(void *reading, struct archive_block *block, struct error *err)
{
    bool ok = take_piece(reading, block, err);
    block_release(block);
    return ok;
}

static bool read_pieces(const struct piece_search *search, size_t count, struct buffer *chunks,
                        struct error *err)
{
    struct piece_reading reading = {search, search->pieces, chunks};
    return object_each_block(search->object, search->pieces[0].block, (uint32_t)count, take_block,
                             &reading, err);
}

/* Damage further on must not keep the reader from the records before it. */
static bool read_found(const struct piece_search *search, struct buffer *chunks, struct error *err)
{
    return read_pieces(search, search->count, chunks, err) || chunks->size > 0 ||
           (search->count > 1 && is_object_fault(err) && read_pieces(search, 1, chunks, err));
}

/* Looks for the queue's pieces in each object of a stretch. With none found it succeeds only if it
 * could read them all. Reads the pieces unless they start after search->from. */
static bool search_stretch(struct archive_lookup *lookup, size_t index, struct piece_search *search,
                           bool reads_any, struct buffer *chunks)
{
    struct row_key prefix;
    row_key_start(&prefix, ROW_PIECE);
    row_key_add(&prefix, search->place.queue);
    struct error failure = {0};
    size_t end = catalog_view_stretch_end(lookup->view, index);
    for (size_t i = catalog_view_stretch_first(lookup->view, index); i < end; i++) {
        search->object = lookup_open(lookup, i);
        bool ok = search->object && object_each_row(search->object, row_key_bytes(&prefix),
                                                    collect_piece, search, &lookup->err);
        if (ok && search->count > 0 && (reads_any || search->pieces[0].first <= search->from))
            ok = read_found(search, chunks, &lookup->err);
        if (!lookup_close(lookup, i, search->object, ok))
            failure = lookup->err;
        if (search->count > 0 || (!ok && !is_object_fault(&failure)))
            return ok;
    }
    lookup->err = failure;
    return !failure.text[0];
}

static struct chunk *fillers(struct bytes queue, uint64_t from, const struct object_piece *next)
{
    uint32_t count = (uint32_t)MIN_OF(next->first - from, FILLERS_MAX);
    struct chunk *chunk = chunk_new(queue, from, count, 0);
    while (chunk->count < count)
        chunk->entries[chunk->count++] = (struct queue_entry){next->log_first, ENTRY_FILLER_SIZE};
    return chunk;
}

bool lookup_queue_offset(struct archive_lookup *lookup, struct queue_place place, uint64_t from,
                         size_t window, struct buffer *chunks)
{
    size_t index;
    struct error doubt = {0};
    struct piece_search search = {
        .place = place, .from = from, .time_ms = INT64_MIN, .window = window};
    if (!find_stretch(lookup, place, from, &index, &doubt) ||
        (index < lookup->view->count && !search_stretch(lookup, index, &search, false, chunks)))
        return false;
    if (chunks->size > 0)
        return true;
    if (doubt.text[0]) {
        lookup->err = doubt;
        return false;
    }
    if (search.count == 0) {
        error_set(&lookup->err, "no object of the archive holds queue offset %" PRIu64, from);
        lookup->err.system_code = CAUSE_DAMAGED;
        return false;
    }
    /* Every object that could hold it has been read, so a repair of the log left this gap. */
    hand_over(chunks, fillers(place.queue, from, &search.pieces[0]));
    return true;
}

bool block_find_record(const struct object *object, const struct archive_block *block,
                       uint64_t offset, struct record *record, struct bytes *stored,
                       struct error *err)
{
    struct bytes rest = {block->data, block->size};
    while (rest.size >= RECORD_MIN_BYTES) {
        *stored = (struct bytes){rest.data, load_be32(rest.data)};
        if (stored->size < RECORD_MIN_BYTES || stored->size > rest.size)
            break;
        if (record_starts_at(rest, offset) && record_verify(*stored, offset, record, err))
            return true;
        rest = bytes_after(rest, stored->size);
    }
    object_damaged(object, "a block lacks a record that its index names", err);
    return false;
}

static bool read_by_log_offset(struct object *object, uint64_t offset, struct buffer *chunks,
                               struct error *err)
{
    struct row_key key;
    row_key_start(&key, ROW_RECORD);
    row_key_add_number(&key, (uint32_t)(offset - object_summary(object)->id.log_first));
    uint64_t number = UINT64_MAX;
    if (!object_each_row(object, row_key_bytes(&key), take_number, &number, err))
        return false;
    if (number == UINT64_MAX)
        return true;
    struct archive_block *block;
    if (!object_read_blocks(object, (uint32_t)number, 1, &block, err))
        return false;
    struct record record;
    struct bytes stored;
    bool ok = block_find_record(object, block, offset, &record, &stored, err);
    if (ok)
        hand_over(chunks, chunk_of_record(&record, stored));
    block_release(block);
    return ok;
}

bool lookup_log_offset(struct archive_lookup *lookup, uint64_t offset, struct buffer *chunks)
{
    const struct catalog_view *view = lookup->view;
    struct error failure = {0};
    for (size_t i = catalog_view_seek(view, offset);
         i < view->count && view->objects[i].summary.id.log_first <= offset; i++) {
        struct object *object = lookup_open(lookup, i);
        if (!lookup_close(lookup, i, object,
                          object && read_by_log_offset(object, offset, chunks, &lookup->err)))
            failure = lookup->err;
        if (chunks->size > 0)
            return true;
    }
    lookup->err = failure;
    return !failure.text[0];
}

static uint64_t first_stored_from(const struct chunk *chunk, int64_t time_ms)
{
    uint32_t i = 0;
    for (; i < chunk->count; i++) {
        struct record record;
        struct error err;
        struct bytes stored = {chunk->data + chunk->places[i], chunk->entries[i].size};
        INVARIANT(record_decode(stored, &record, &err));
        if (record.store_ms >= time_ms)
            break;
    }
    return chunk->first + i;
}

bool lookup_time(struct archive_lookup *lookup, struct queue_place place, int64_t time_ms,
                 uint64_t *offset)
{
    const struct catalog_view *view = lookup->view;
    size_t index = catalog_view_seek(view, place.log_from);
    /* A clock that was set right may have made the times go back, which a halving would miss. */
    while (index < view->count && view->objects[index].summary.newest_ms < time_ms)
        index++;
    if (index == view->count)
        return true;
    struct piece_search search = {.place = place, .time_ms = time_ms};
    struct buffer chunks = {0};
    bool ok = search_stretch(lookup, index, &search, true, &chunks);
    if (chunks.size > 0) {
        struct chunk *chunk = *(struct chunk **)chunks.data;
        *offset = first_stored_from(chunk, time_ms);
        chunk_release(chunk);
    } else if (ok) {
        ok = read_position(lookup, index, place.queue, offset);
    }
    buffer_free(&chunks);
    return ok;
}
