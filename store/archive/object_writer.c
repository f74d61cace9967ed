#include "store/archive/object_writer.h"

#include <libdeflate.h>
#include <zstd.h>

#include "common/memory.h"
#include "common/pack.h"

#define PAGE_BYTES ((size_t)64 << 10)
#define WRITE_BYTES ((size_t)1 << 20)
/* The archive must keep up with the log. */
#define USUAL_LEVEL 1
/* Bodies that are already compressed or encrypted shrink no more at the usual level than at this
 * one, which takes half the time. Text would take far more room, so a trial decides. */
#define FAST_LEVEL (-7)
#define FIRST_TRIAL_BLOCK 32
/* A trial costs as much as three fast blocks. */
#define BLOCKS_A_TRIAL 256
/* The fast level may take this fraction more room. */
#define FAST_EXTRA_DIVISOR 8

struct object_writer {
    struct object_id id;
    struct archive_upload *upload;
    ZSTD_CCtx *compressor;
    bool is_fast;
    uint32_t topic_blocks;
    struct buffer unwritten;
    uint64_t written;
    struct buffer block_ends;
    uint32_t data_blocks;
    struct buffer page;
    struct buffer page_keys;
};

struct object_writer *object_writer_new(struct archive_backend *backend, const struct object_id *id,
                                        struct error *err)
{
    char name[OBJECT_NAME_BYTES];
    object_name(id, name);
    struct archive_upload *upload = backend->calls->begin(backend, name, err);
    if (!upload)
        return NULL;
    struct object_writer *writer = NEW(struct object_writer);
    writer->id = *id;
    writer->upload = upload;
    writer->compressor = ZSTD_createCCtx();
    INVARIANT(writer->compressor);
    buffer_add(&writer->unwritten, BYTES(OBJECT_MAGIC));
    return writer;
}

void object_writer_free(struct object_writer *writer)
{
    if (writer->upload)
        writer->upload->backend->calls->abort(writer->upload);
    ZSTD_freeCCtx(writer->compressor);
    buffer_free(&writer->unwritten);
    buffer_free(&writer->block_ends);
    buffer_free(&writer->page);
    buffer_free(&writer->page_keys);
    free(writer);
}

uint32_t object_writer_next_block(const struct object_writer *writer)
{
    return (uint32_t)(writer->block_ends.size / 8);
}

static bool write_out(struct object_writer *writer, struct error *err)
{
    struct bytes bytes = buffer_bytes(&writer->unwritten);
    writer->written += bytes.size;
    writer->unwritten.size = 0;
    return writer->upload->backend->calls->write(writer->upload, bytes, err);
}

static bool add_block(struct object_writer *writer, struct bytes content, int level,
                      struct error *err)
{
    size_t room = ZSTD_compressBound(content.size);
    uint8_t *head = buffer_reserve(&writer->unwritten, BLOCK_HEAD_BYTES + room);
    uint8_t *frame = head + BLOCK_HEAD_BYTES;
    size_t size =
        ZSTD_compressCCtx(writer->compressor, frame, room, content.data, content.size, level);
    if (ZSTD_isError(size))
        return error_set(err, "cannot compress a block: %s", ZSTD_getErrorName(size));
    store_be32(head, (uint32_t)content.size);
    store_be32(head + 4, block_checksum(&writer->id, object_writer_next_block(writer),
                                        (uint32_t)content.size, (struct bytes){frame, size}));
    writer->unwritten.size += BLOCK_HEAD_BYTES + size;
    store_be64(buffer_reserve(&writer->block_ends, 8), writer->written + writer->unwritten.size);
    writer->block_ends.size += 8;
    return writer->unwritten.size < WRITE_BYTES || write_out(writer, err);
}

/* It works in the room after the unwritten bytes, and adds nothing to them. */
static bool fast_level_is_enough(struct object_writer *writer, struct bytes records)
{
    size_t room = ZSTD_compressBound(records.size);
    uint8_t *frame = buffer_reserve(&writer->unwritten, room);
    size_t usual =
        ZSTD_compressCCtx(writer->compressor, frame, room, records.data, records.size, USUAL_LEVEL);
    size_t fast =
        ZSTD_compressCCtx(writer->compressor, frame, room, records.data, records.size, FAST_LEVEL);
    return !ZSTD_isError(usual) && fast <= usual + usual / FAST_EXTRA_DIVISOR;
}

void object_writer_start_topic(struct object_writer *writer)
{
    writer->is_fast = false;
    writer->topic_blocks = 0;
}

bool object_writer_add_block(struct object_writer *writer, struct bytes records, struct error *err)
{
    INVARIANT(writer->page_keys.size == 0);
    writer->data_blocks++;
    if (++writer->topic_blocks % BLOCKS_A_TRIAL == FIRST_TRIAL_BLOCK)
        writer->is_fast = fast_level_is_enough(writer, records);
    return add_block(writer, records, writer->is_fast ? FAST_LEVEL : USUAL_LEVEL, err);
}

static bool end_page(struct object_writer *writer, struct error *err)
{
    struct bytes page = buffer_bytes(&writer->page);
    writer->page.size = 0;
    return page.size == 0 || add_block(writer, page, USUAL_LEVEL, err);
}

static void add_row(struct buffer *out, struct bytes key, struct bytes value)
{
    uint8_t *head = buffer_reserve(out, ROW_HEAD_BYTES);
    store_be16(head, (uint16_t)key.size);
    head[2] = (uint8_t)value.size;
    out->size += ROW_HEAD_BYTES;
    buffer_add(out, key);
    buffer_add(out, value);
}

bool object_writer_add_row(struct object_writer *writer, struct bytes key, struct bytes value,
                           struct error *err)
{
    if (writer->page.size == 0)
        add_row(&writer->page_keys, key, NO_BYTES);
    add_row(&writer->page, key, value);
    return writer->page.size < PAGE_BYTES || end_page(writer, err);
}

static void add_footer(struct object_writer *writer, const struct object_summary *summary)
{
    struct buffer *out = &writer->unwritten;
    size_t start = out->size;
    pack_map(out, 13);
    pack_int_field(out, "version", OBJECT_VERSION);
    pack_unsigned_field(out, "log_first", writer->id.log_first);
    pack_unsigned_field(out, "log_end", writer->id.log_end);
    pack_int_field(out, "attempt", (int64_t)writer->id.attempt);
    pack_unsigned_field(out, "period_s", writer->id.period_s);
    pack_int_field(out, "oldest_ms", summary->oldest_ms);
    pack_int_field(out, "newest_ms", summary->newest_ms);
    pack_unsigned_field(out, "records", summary->records);
    pack_unsigned_field(out, "record_bytes", summary->record_bytes);
    pack_unsigned_field(out, "stretch_objects", summary->stretch_objects);
    pack_unsigned_field(out, "data_blocks", writer->data_blocks);
    pack_binary_field(out, "block_ends", buffer_bytes(&writer->block_ends));
    pack_binary_field(out, "pages", buffer_bytes(&writer->page_keys));
    size_t size = out->size - start;
    uint8_t *trailer = buffer_reserve(out, 8);
    store_be32(trailer, (uint32_t)size);
    store_be32(trailer + 4, libdeflate_crc32(0, out->data + start, size));
    out->size += 8;
    buffer_add(out, BYTES(OBJECT_MAGIC));
}

bool object_writer_finish(struct object_writer *writer, struct object_summary *summary,
                          struct error *err)
{
    if (!end_page(writer, err))
        return false;
    add_footer(writer, summary);
    if (!write_out(writer, err))
        return false;
    summary->stored_bytes = writer->written;
    struct archive_upload *upload = writer->upload;
    writer->upload = NULL;
    return upload->backend->calls->commit(upload, err);
}
