#include "store/archive/stretch.h"

#include <inttypes.h>

#include "common/memory.h"
#include "store/archive/object_writer.h"
#include "store/archive/stretch_scan.h"
#include "store/log/damage.h"

#define PREFETCH_BYTES 2048
#define PREFETCH_KEYS 16

struct builder {
    const struct stretch_plan *plan;
    struct stretch_scan *scan;
    struct bytes log; /* The stretch. */
    struct object_summary *summary;
    struct object_writer *writer;
    struct buffer block;
    struct object_piece piece; /* Open while it has a count. */
    struct buffer piece_rows;
};

/* The rows wait for their turn in the index, each as its queue's name and the numbers. */
static void end_piece(struct builder *builder, struct bytes queue)
{
    const struct object_piece *piece = &builder->piece;
    if (piece->count == 0)
        return;
    buffer_add(&builder->piece_rows, queue);
    uint8_t *at = buffer_reserve(&builder->piece_rows, 4 + PIECE_VALUE_BYTES);
    store_be32(at, (uint32_t)(piece->log_first - builder->summary->id.log_first));
    store_be64(at + 4, piece->first);
    store_be64(at + 12, (uint64_t)piece->oldest_ms);
    store_be64(at + 20, (uint64_t)piece->newest_ms);
    store_be32(at + 28, piece->count);
    store_be32(at + 32, piece->block);
    store_be32(at + 36, piece->at);
    store_be32(at + 40, piece->size);
    builder->piece_rows.size += 4 + PIECE_VALUE_BYTES;
    builder->piece.count = 0;
}

static bool end_block(struct builder *builder, struct error *err)
{
    struct bytes records = buffer_bytes(&builder->block);
    builder->block.size = 0;
    return records.size == 0 || (stretch_goes_on(builder->plan, err) &&
                                 object_writer_add_block(builder->writer, records, err));
}

/* The copy is what is checked, as the disk may have failed since the scan. */
static bool copy_record(struct builder *builder, uint32_t distance, struct record *record,
                        struct error *err)
{
    struct commitlog *log = builder->plan->log;
    uint64_t offset = builder->summary->id.log_first + distance;
    struct bytes stored = bytes_after(builder->log, distance);
    if (record_starts_at(stored, offset)) {
        stored.size = MIN_OF(stored.size, load_be32(stored.data));
        size_t at = builder->block.size;
        buffer_add(&builder->block, stored);
        if (log_verify(log, bytes_after(buffer_bytes(&builder->block), at), offset, record, err))
            return true;
    }
    commitlog_suspect(log, offset);
    log_damage_error(log, offset, err);
    return false;
}

/* A queue's records lie scattered over the log, where the processor cannot foresee them. */
static void prefetch_record(const struct builder *builder, uint32_t index)
{
    const struct stretch_scan *scan = builder->scan;
    if (index == NO_NEXT || index + 1 == scan->record_count)
        return;
    size_t start = scan->records[index].distance;
    size_t end = MIN_OF(scan->records[index + 1].distance, start + PREFETCH_BYTES);
    for (size_t at = start; at < end; at += CACHE_LINE_BYTES)
        __builtin_prefetch(builder->log.data + at);
}

static bool add_queue(struct builder *builder, const struct scanned_queue *queue, struct error *err)
{
    struct object_piece *piece = &builder->piece;
    struct scanned_record *records = builder->scan->records;
    for (uint32_t i = queue->first_record; i != NO_NEXT; i = records[i].next) {
        uint32_t at = (uint32_t)builder->block.size;
        struct record record;
        prefetch_record(builder, records[i].next);
        if (!copy_record(builder, records[i].distance, &record, err))
            return false;
        if (record_is_queued(&record) && record.queue_offset != piece->first + piece->count)
            end_piece(builder, queue->run.queue);
        records[i].block = object_writer_next_block(builder->writer);
        if (piece->count == 0)
            *piece = (struct object_piece){.first = record.queue_offset & INT64_MAX,
                                           .log_first = record.offset,
                                           .oldest_ms = record.store_ms,
                                           .block = records[i].block,
                                           .at = at};
        piece->count++;
        piece->size += record.size;
        piece->newest_ms = MAX_OF(piece->newest_ms, record.store_ms);
        builder->summary->records++;
        builder->summary->record_bytes += record.size;
        if (builder->block.size < BLOCK_BYTES)
            continue;
        end_piece(builder, queue->run.queue);
        if (!end_block(builder, err))
            return false;
    }
    end_piece(builder, queue->run.queue);
    return true;
}

static bool add_record_row(struct builder *builder, struct row_key *key, size_t index,
                           struct error *err)
{
    const struct scanned_record *record = &builder->scan->records[index];
    if (record->block == NO_NEXT)
        return true;
    uint8_t block[4];
    store_be32(block, record->block);
    row_key_add_number(key, record->distance);
    return object_writer_add_row(builder->writer, row_key_bytes(key), (struct bytes){block, 4},
                                 err);
}

static bool add_record_rows(struct builder *builder, struct error *err)
{
    const struct stretch_scan *scan = builder->scan;
    struct row_key key;
    bool ok = true;
    for (size_t i = 0; ok && i < scan->record_count; i++) {
        row_key_start(&key, ROW_RECORD);
        ok = add_record_row(builder, &key, i, err);
    }
    for (size_t i = 0; ok && i < scan->key_count; i++) {
        if (i + PREFETCH_KEYS < scan->key_count)
            __builtin_prefetch(&scan->records[(uint32_t)scan->keys[i + PREFETCH_KEYS]]);
        if (i > 0 && scan->keys[i] == scan->keys[i - 1])
            continue;
        row_key_start(&key, ROW_KEY);
        row_key_add_number(&key, (uint32_t)(scan->keys[i] >> 32));
        ok = add_record_row(builder, &key, (uint32_t)scan->keys[i], err);
    }
    return ok;
}

/* Every object places every queue that has history, even one with no record here. A search for a
 * queue offset can then halve the catalog with each object that it asks. */
static bool add_position_rows(struct builder *builder, struct error *err)
{
    for (size_t i = 0; i < builder->scan->queue_count; i++) {
        const struct scanned_queue *queue = builder->scan->queues[i];
        uint64_t position = queue->period_s ? queue->run.end : queue->plan.position;
        if (position == 0)
            continue;
        struct row_key key;
        uint8_t value[8];
        row_key_start(&key, ROW_POSITION);
        row_key_add(&key, queue->run.queue);
        store_be64(value, position);
        if (!object_writer_add_row(builder->writer, row_key_bytes(&key), (struct bytes){value, 8},
                                   err))
            return false;
    }
    return true;
}

static bool add_piece_rows(struct builder *builder, struct error *err)
{
    struct bytes name;
    for (struct bytes rest = buffer_bytes(&builder->piece_rows); queue_name_take(&rest, &name);
         rest = bytes_after(rest, 4 + PIECE_VALUE_BYTES)) {
        struct row_key key;
        row_key_start(&key, ROW_PIECE);
        row_key_add(&key, (struct bytes){name.data, name.size + 4});
        if (!object_writer_add_row(builder->writer, row_key_bytes(&key),
                                   (struct bytes){rest.data + 4, PIECE_VALUE_BYTES}, err))
            return false;
    }
    return true;
}

static bool build(struct builder *builder, struct error *err)
{
    struct stretch_scan *scan = builder->scan;
    for (size_t i = 0; i < scan->record_count; i++)
        scan->records[i].block = NO_NEXT;
    builder->summary->records = builder->summary->record_bytes = 0;
    struct bytes topic = NO_BYTES;
    for (size_t i = 0; i < scan->queue_count; i++) {
        const struct scanned_queue *queue = scan->queues[i];
        if (queue->period_s != builder->summary->id.period_s)
            continue;
        if (!bytes_equal(topic, queue_name_topic(queue->run.queue)))
            object_writer_start_topic(builder->writer);
        topic = queue_name_topic(queue->run.queue);
        if (!add_queue(builder, queue, err))
            return false;
    }
    return end_block(builder, err) && add_record_rows(builder, err) &&
           add_position_rows(builder, err) && add_piece_rows(builder, err) &&
           object_writer_finish(builder->writer, builder->summary, err);
}

static bool read_back(const struct stretch_plan *plan, const struct object_summary *written,
                      struct error *err)
{
    struct object *object = object_open(plan->backend, &written->id, err);
    bool ok = object && (!plan->verifies_fully || object_verify(object, err));
    object_close(object);
    return ok;
}

static bool write_object(const struct stretch_plan *plan, struct stretch_scan *scan,
                         struct bytes log, struct object_summary *summary, struct error *err)
{
    struct builder builder = {plan, scan, log, summary};
    builder.writer = object_writer_new(plan->backend, &summary->id, err);
    if (!builder.writer)
        return false;
    bool ok = build(&builder, err);
    object_writer_free(builder.writer);
    buffer_free(&builder.block);
    buffer_free(&builder.piece_rows);
    return ok && read_back(plan, summary, err);
}

static uint32_t period_of(const struct stretch_plan *plan, const struct scanned_queue *queue)
{
    if (queue->first_record == NO_NEXT)
        return 0;
    if (plan->others_period_s)
        return queue->plan.period_s ? queue->plan.period_s : plan->others_period_s;
    bool is_wanted =
        queue->run.end > queue->plan.floor && queue->run.log_first >= queue->plan.log_first;
    return is_wanted ? queue->plan.period_s : 0;
}

/* Lists the objects in the order of their periods. False if there are more than max. */
static bool list_objects(const struct stretch_scan *scan, struct manifest *manifest, size_t max)
{
    struct object_summary *objects = manifest->objects;
    manifest->object_count = 0;
    for (size_t i = 0; i < scan->queue_count; i++) {
        uint32_t period_s = scan->queues[i]->period_s;
        size_t at = 0;
        while (at < manifest->object_count && objects[at].id.period_s < period_s)
            at++;
        if (period_s == 0 || (at < manifest->object_count && objects[at].id.period_s == period_s))
            continue;
        if (manifest->object_count == max)
            return false;
        memmove(objects + at + 1, objects + at, (manifest->object_count++ - at) * sizeof *objects);
        objects[at] = manifest->stretch;
        objects[at].id.period_s = period_s;
    }
    return true;
}

static uint32_t round_period(uint32_t period_s)
{
    uint64_t rounded = 1;
    while (rounded < period_s)
        rounded *= 4;
    return period_s ? (uint32_t)MIN_OF(rounded, UINT32_MAX) : 0;
}

static void fill_in_manifest(struct stretch_scan *scan, struct manifest *manifest)
{
    if (!list_objects(scan, manifest, EXACT_PERIODS_MAX)) {
        for (size_t i = 0; i < scan->queue_count; i++)
            scan->queues[i]->period_s = round_period(scan->queues[i]->period_s);
        INVARIANT(list_objects(scan, manifest, STRETCH_MAX_OBJECTS));
    }
    for (size_t i = 0; i < manifest->object_count; i++)
        manifest->objects[i].stretch_objects = (uint32_t)manifest->object_count;
    for (size_t i = 0; i < scan->queue_count; i++) {
        struct scanned_queue *queue = scan->queues[i];
        queue->run.period_s = queue->period_s;
        if (queue->period_s && queue->plan.period_s)
            run_add(&manifest->runs, &queue->run);
    }
}

static bool write_objects(const struct stretch_plan *plan, struct stretch_scan *scan,
                          struct manifest *manifest, struct error *err)
{
    const struct object_id *id = &manifest->stretch.id;
    struct slice log;
    if (!commitlog_slice(plan->log, id->log_first, id->log_end - id->log_first, &log))
        return error_set(err, "the log no longer holds offset %" PRIu64, id->log_first);
    bool ok = log.bytes.size == id->log_end - id->log_first ||
              error_set(err, "the log was cut before offset %" PRIu64, id->log_end);
    for (size_t i = 0; ok && i < manifest->object_count; i++)
        if (!plan->copies || (plan->copies >> i & 1))
            ok = write_object(plan, scan, log.bytes, &manifest->objects[i], err);
    slice_release(&log);
    return ok;
}

bool stretch_write(const struct stretch_plan *plan, struct manifest *manifest, struct error *err)
{
    const struct object_id *id = &manifest->stretch.id;
    INVARIANT(id->log_end - id->log_first <= STRETCH_MAX_BYTES);
    struct stretch_scan scan = {0};
    bool ok = stretch_scan(plan, &manifest->stretch, &scan, err);
    for (size_t i = 0; ok && i < scan.queue_count; i++)
        scan.queues[i]->period_s = period_of(plan, scan.queues[i]);
    if (ok && !plan->copies)
        fill_in_manifest(&scan, manifest);
    ok = ok && write_objects(plan, &scan, manifest, err);
    stretch_scan_free(&scan);
    return ok;
}
