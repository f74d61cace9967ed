/* From an object's index to its records. */
#include "store/archive/format.h"

#include "common/memory.h"

/* A walk over a whole object reads this many blocks with each request. */
#define WINDOW_BLOCKS 16

bool object_decode_piece(const struct object *object, struct bytes key, struct bytes value,
                         struct object_piece *piece, struct error *err)
{
    struct bytes rest = bytes_after(key, 1), name;
    if (!queue_name_take(&rest, &name) || rest.size != 4 || value.size < PIECE_VALUE_BYTES)
        return object_damaged(object, "a row of its index is malformed", err);
    *piece = (struct object_piece){
        .topic = queue_name_topic(name),
        .queue_id = queue_name_id(name),
        .log_first = object_summary(object)->id.log_first + load_be32(rest.data),
        .first = load_be64(value.data),
        .oldest_ms = (int64_t)load_be64(value.data + 8),
        .newest_ms = (int64_t)load_be64(value.data + 16),
        .count = load_be32(value.data + 24),
        .block = load_be32(value.data + 28),
        .at = load_be32(value.data + 32),
        .size = load_be32(value.data + 36),
    };
    return (piece->block < object_data_blocks(object) && piece->count > 0 &&
            piece->count <= piece->size / RECORD_MIN_BYTES && piece->first <= INT64_MAX) ||
           object_damaged(object, "a row of its index is malformed", err);
}

/* The visitor is given the record, and may ask for what follows it. */
struct stored_record {
    struct record record;
    struct bytes bytes;
};

struct bytes record_stored_bytes(const struct record *record)
{
    return ((const struct stored_record *)record)->bytes;
}

static bool is_described(const struct object_piece *piece, const struct record *record,
                         uint32_t index)
{
    if (!bytes_equal(record->topic, piece->topic) ||
        (index == 0 && record->offset != piece->log_first))
        return false;
    if (!record_is_queued(record))
        return piece->queue_id == OBJECT_NO_QUEUE;
    return record->queue_id == piece->queue_id && record->queue_offset == piece->first + index;
}

bool object_walk_piece(const struct object *object, const struct object_piece *piece,
                       const struct archive_block *block, record_visitor visit, void *arg,
                       struct error *err)
{
    if ((uint64_t)piece->at + piece->size > block->size)
        return object_damaged(object, "its index points past a block's end", err);
    struct bytes rest = {block->data + piece->at, piece->size};
    for (uint32_t i = 0; i < piece->count; i++) {
        struct stored_record stored;
        if (rest.size < RECORD_MIN_BYTES ||
            !record_verify(rest, load_be64(rest.data + RECORD_OFFSET_AT), &stored.record, err) ||
            !is_described(piece, &stored.record, i))
            return object_damaged(object, "a record is not the one that its index names", err);
        stored.bytes = (struct bytes){rest.data, stored.record.size};
        rest = bytes_after(rest, stored.record.size);
        if (!visit(arg, &stored.record, err))
            return false;
    }
    return rest.size == 0 || object_damaged(object, "its index leaves records out", err);
}

struct piece_walk {
    struct object *object;
    piece_visitor visit;
    void *arg;
};

static enum row_verdict visit_piece_row(void *arg, struct bytes key, struct bytes value,
                                        struct error *err)
{
    const struct piece_walk *walk = arg;
    struct object_piece piece;
    return object_decode_piece(walk->object, key, value, &piece, err) &&
                   walk->visit(walk->arg, &piece, err)
               ? ROW_GO_ON
               : ROW_FAILED;
}

bool object_each_piece(struct object *object, struct bytes topic, piece_visitor visit, void *arg,
                       struct error *err)
{
    struct row_key prefix;
    row_key_start(&prefix, ROW_PIECE);
    if (topic.data)
        row_key_add_topic(&prefix, topic);
    struct piece_walk walk = {object, visit, arg};
    return object_each_row(object, row_key_bytes(&prefix), visit_piece_row, &walk, err);
}

struct record_walk {
    struct object *object;
    record_visitor visit;
    void *arg;
    uint32_t first;
    uint32_t count;
    struct archive_block *window[WINDOW_BLOCKS];
};

static void release_window(struct record_walk *walk)
{
    while (walk->count > 0)
        block_release(walk->window[--walk->count]);
}

static bool visit_records(void *arg, const struct object_piece *piece, struct error *err)
{
    struct record_walk *walk = arg;
    if (piece->block - walk->first >= walk->count) {
        /* The window grows, so that a small topic costs a small read. */
        uint32_t count = MIN_OF(2 * walk->count + 1, WINDOW_BLOCKS);
        count = MIN_OF(count, object_data_blocks(walk->object) - piece->block);
        release_window(walk);
        if (!object_read_blocks(walk->object, piece->block, count, walk->window, err))
            return false;
        walk->first = piece->block;
        walk->count = count;
    }
    return object_walk_piece(walk->object, piece, walk->window[piece->block - walk->first],
                             walk->visit, walk->arg, err);
}

bool object_each_record(struct object *object, struct bytes topic, record_visitor visit, void *arg,
                        struct error *err)
{
    struct record_walk walk = {object, visit, arg};
    bool ok = object_each_piece(object, topic, visit_records, &walk, err);
    release_window(&walk);
    return ok;
}

static bool count_record(void *arg, const struct record *record, struct error *err)
{
    (void)err;
    struct object_summary *found = arg;
    found->records++;
    found->record_bytes += record->size;
    return true;
}

static enum row_verdict pass_row(void *arg, struct bytes key, struct bytes value, struct error *err)
{
    (void)arg, (void)key, (void)value, (void)err;
    return ROW_GO_ON;
}

bool object_verify(struct object *object, struct error *err)
{
    struct object_summary found = {0};
    if (!object_check_start(object, err) ||
        !object_each_row(object, BYTES(""), pass_row, NULL, err) ||
        !object_each_record(object, NO_BYTES, count_record, &found, err))
        return false;
    const struct object_summary *summary = object_summary(object);
    return (found.records == summary->records && found.record_bytes == summary->record_bytes) ||
           object_damaged(object, "it lacks records that its footer counts", err);
}

bool object_check(struct archive_backend *backend, const struct object_id *id, struct error *err)
{
    struct object *object = object_open(backend, id, err);
    bool ok = object && object_verify(object, err);
    object_close(object);
    return ok;
}
