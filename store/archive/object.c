/* An object's footer, blocks and index. Nothing that is read is trusted before its checksum, and
 * sizes are checked even then. */
#include "store/archive/format.h"

#include <libdeflate.h>
#include <zstd.h>

#include "common/memory.h"
#include "common/pack.h"

/* Enough for the footer of a full segment, so that opening takes one request. */
#define TAIL_BYTES ((size_t)64 << 10)
#define FOOTER_MAX_BYTES ((size_t)16 << 20)
/* In the cache the footer is a block, after 8 bytes with the object's size. */
#define FOOTER_NUMBER UINT32_MAX
/* No zstd frame decodes to more than this many times its size. */
#define MAX_EXPANSION 65536
#define PAGES_A_READ 192
#define COPY_STEP_BYTES ((size_t)8 << 20)

struct object {
    struct archive_backend *backend;
    struct block_cache *cache;
    char name[OBJECT_NAME_BYTES];
    struct object_summary summary;
    struct archive_block *footer;
    struct bytes block_ends;
    uint32_t data_blocks;
    struct bytes *page_keys;
    uint32_t page_count;
    ZSTD_DCtx *decompressor; /* Made by the first block that is not cached. */
};

bool object_damaged(const struct object *object, const char *what, struct error *err)
{
    struct archive_backend *backend = object->backend;
    char *place = backend->calls->locate ? backend->calls->locate(backend, object->name)
                                         : text_format("%s/%s", backend->location, object->name);
    error_set(err, "the archive's object %s is damaged: %s", place, what);
    free(place);
    err->system_code = CAUSE_DAMAGED;
    return false;
}

static bool get_tail(struct object *object, size_t size, struct buffer *tail, uint64_t *object_size,
                     struct error *err)
{
    tail->size = 0;
    if (!object->backend->calls->get_tail(object->backend, object->name, size, tail, object_size,
                                          err))
        return false;
    return (tail->size >= OBJECT_TRAILER_BYTES &&
            bytes_equal(bytes_after(buffer_bytes(tail), tail->size - OBJECT_MAGIC_BYTES),
                        BYTES(OBJECT_MAGIC))) ||
           object_damaged(object, "it does not end as an object does", err);
}

static size_t footer_size(const struct buffer *tail)
{
    return load_be32(tail->data + tail->size - OBJECT_TRAILER_BYTES);
}

static bool read_footer(struct object *object, struct buffer *tail, struct error *err)
{
    uint64_t object_size;
    if (!get_tail(object, TAIL_BYTES, tail, &object_size, err))
        return false;
    size_t wanted = footer_size(tail) + OBJECT_TRAILER_BYTES;
    if (wanted > tail->size && wanted <= FOOTER_MAX_BYTES &&
        !get_tail(object, wanted, tail, &object_size, err))
        return false;
    size_t size = footer_size(tail);
    if (size > tail->size - OBJECT_TRAILER_BYTES)
        return object_damaged(object, "its footer has a wrong size", err);
    const uint8_t *footer = tail->data + tail->size - OBJECT_TRAILER_BYTES - size;
    if (libdeflate_crc32(0, footer, size) != load_be32(footer + size + 4))
        return object_damaged(object, "its footer fails its CRC", err);
    object->footer = block_new(&object->summary.id, FOOTER_NUMBER, 8 + size);
    store_be64(object->footer->data, object_size);
    memcpy(object->footer->data + 8, footer, size);
    block_cache_put(object->cache, object->footer);
    return true;
}

static bool take_row(struct bytes *rest, struct bytes *key, struct bytes *value)
{
    if (rest->size < ROW_HEAD_BYTES)
        return false;
    size_t key_size = load_be16(rest->data), value_size = rest->data[2];
    if (rest->size - ROW_HEAD_BYTES < key_size + value_size)
        return false;
    *key = (struct bytes){rest->data + ROW_HEAD_BYTES, key_size};
    *value = (struct bytes){key->data + key_size, value_size};
    *rest = bytes_after(*rest, ROW_HEAD_BYTES + key_size + value_size);
    return true;
}

static uint64_t block_start(const struct object *object, uint32_t number)
{
    return number ? load_be64(object->block_ends.data + 8 * ((size_t)number - 1))
                  : OBJECT_MAGIC_BYTES;
}

static bool take_layout(struct object *object, const msgpack_object *map)
{
    object->block_ends = packed_bytes_field(map, "block_ends");
    uint32_t count = (uint32_t)(object->block_ends.size / 8);
    int64_t data_blocks = packed_int_field(map, "data_blocks", -1);
    if (data_blocks < 0 || data_blocks > count)
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (block_start(object, i + 1) > object->summary.stored_bytes ||
            block_start(object, i + 1) < block_start(object, i) + BLOCK_HEAD_BYTES)
            return false;
    object->data_blocks = (uint32_t)data_blocks;
    object->page_count = count - object->data_blocks;
    object->page_keys = allocate_zeroed(object->page_count + 1, sizeof *object->page_keys);
    struct bytes rest = packed_bytes_field(map, "pages"), value;
    for (uint32_t i = 0; i < object->page_count; i++)
        if (!take_row(&rest, &object->page_keys[i], &value))
            return false;
    return block_start(object, count) + object->footer->size - 8 + OBJECT_TRAILER_BYTES ==
           object->summary.stored_bytes;
}

static bool take_footer(struct object *object, const msgpack_object *map, struct error *err)
{
    if (!packed_check_format(map, "version", OBJECT_VERSION, err))
        return error_context(err, "cannot read the archive's object %s", object->name);
    struct object_summary *summary = &object->summary;
    struct object_id id = {(uint64_t)packed_int_field(map, "log_first", -1),
                           (uint64_t)packed_int_field(map, "log_end", -1),
                           (uint64_t)packed_int_field(map, "attempt", -1),
                           (uint32_t)packed_int_field(map, "period_s", 0)};
    if (object_id_compare(&id, &summary->id) != 0)
        return object_damaged(object, "it is another object under this name", err);
    summary->oldest_ms = packed_int_field(map, "oldest_ms", 0);
    summary->newest_ms = packed_int_field(map, "newest_ms", 0);
    summary->records = (uint64_t)packed_int_field(map, "records", 0);
    summary->record_bytes = (uint64_t)packed_int_field(map, "record_bytes", 0);
    summary->stretch_objects = (uint32_t)packed_int_field(map, "stretch_objects", 1);
    summary->stored_bytes = load_be64(object->footer->data);
    return take_layout(object, map) ||
           object_damaged(object, "its footer does not fit its blocks", err);
}

static bool load_footer(struct object *object, struct error *err)
{
    object->footer = block_cache_get(object->cache, &object->summary.id, FOOTER_NUMBER);
    struct buffer tail = {0};
    bool ok = object->footer || read_footer(object, &tail, err);
    buffer_free(&tail);
    if (!ok)
        return false;
    msgpack_unpacked map;
    if (!unpack((struct bytes){object->footer->data + 8, object->footer->size - 8}, &map, err))
        return object_damaged(object, "its footer is malformed", err);
    ok = take_footer(object, &map.data, err);
    msgpack_unpacked_destroy(&map);
    return ok;
}

struct object *object_open_cached(struct archive_backend *backend, const struct object_id *id,
                                  struct block_cache *cache, struct error *err)
{
    struct object *object = NEW(struct object);
    object->backend = backend;
    object->cache = cache;
    object->summary.id = *id;
    object_name(id, object->name);
    if (load_footer(object, err))
        return object;
    object_close(object);
    return NULL;
}

struct object *object_open(struct archive_backend *backend, const struct object_id *id,
                           struct error *err)
{
    return object_open_cached(backend, id, NULL, err);
}

void object_close(struct object *object)
{
    if (!object)
        return;
    ZSTD_freeDCtx(object->decompressor);
    block_release(object->footer);
    free(object->page_keys);
    free(object);
}

const struct object_summary *object_summary(const struct object *object)
{
    return &object->summary;
}

uint32_t object_data_blocks(const struct object *object)
{
    return object->data_blocks;
}

bool object_check_start(struct object *object, struct error *err)
{
    struct buffer start = {0};
    bool ok = object->backend->calls->get(object->backend, object->name, 0, OBJECT_MAGIC_BYTES,
                                          &start, err) &&
              (bytes_equal(buffer_bytes(&start), BYTES(OBJECT_MAGIC)) ||
               object_damaged(object, "it does not start as an object does", err));
    buffer_free(&start);
    return ok;
}

static struct archive_block *decode_block(struct object *object, uint32_t number,
                                          struct bytes stored)
{
    uint32_t size = load_be32(stored.data);
    struct bytes frame = bytes_after(stored, BLOCK_HEAD_BYTES);
    if (block_checksum(&object->summary.id, number, size, frame) != load_be32(stored.data + 4) ||
        size / MAX_EXPANSION > frame.size)
        return NULL;
    if (!object->decompressor)
        object->decompressor = ZSTD_createDCtx();
    INVARIANT(object->decompressor);
    struct archive_block *block = block_new(&object->summary.id, number, size);
    if (ZSTD_decompressDCtx(object->decompressor, block->data, size, frame.data, frame.size) ==
        size)
        return block;
    block_release(block);
    return NULL;
}

static bool decode_blocks(struct object *object, uint32_t first, uint32_t count,
                          struct bytes stored, block_visitor visit, void *arg, struct error *err)
{
    for (uint32_t number = first; number < first + count; number++) {
        size_t size = block_start(object, number + 1) - block_start(object, number);
        struct archive_block *block =
            size <= stored.size ? decode_block(object, number, (struct bytes){stored.data, size})
                                : NULL;
        if (!block)
            return object_damaged(object, "a block fails its CRC", err);
        /* A long read is one queue's, and nobody else will want it. */
        if (count == 1)
            block_cache_put(object->cache, block);
        if (!visit(arg, block, err))
            return false;
        stored = bytes_after(stored, size);
    }
    return true;
}

bool object_each_block(struct object *object, uint32_t first, uint32_t count, block_visitor visit,
                       void *arg, struct error *err)
{
    if ((uint64_t)first + count > object->block_ends.size / 8)
        return object_damaged(object, "its index names a block that it lacks", err);
    struct archive_block *cached =
        count == 1 ? block_cache_get(object->cache, &object->summary.id, first) : NULL;
    if (cached)
        return visit(arg, cached, err);
    uint64_t start = block_start(object, first);
    struct buffer stored = {0};
    bool ok =
        object->backend->calls->get(object->backend, object->name, start,
                                    block_start(object, first + count) - start, &stored, err) &&
        decode_blocks(object, first, count, buffer_bytes(&stored), visit, arg, err);
    buffer_free(&stored);
    return ok;
}

struct kept_blocks {
    struct archive_block **blocks;
    uint32_t count;
};

static bool keep_block(void *arg, struct archive_block *block, struct error *err)
{
    (void)err;
    struct kept_blocks *kept = arg;
    kept->blocks[kept->count++] = block;
    return true;
}

bool object_read_blocks(struct object *object, uint32_t first, uint32_t count,
                        struct archive_block **out, struct error *err)
{
    struct kept_blocks kept = {out};
    if (object_each_block(object, first, count, keep_block, &kept, err)) {
        INVARIANT(kept.count == count);
        return true;
    }
    while (kept.count > 0)
        block_release(out[--kept.count]);
    return false;
}

/* The last page that starts before the prefix, as the first row with it may be that page's last. */
static uint32_t first_page_for(const struct object *object, struct bytes prefix)
{
    uint32_t low = 0, high = object->page_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (row_key_compare(object->page_keys[middle], prefix) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? low - 1 : 0;
}

static bool is_past(struct bytes key, struct bytes prefix)
{
    return row_key_compare((struct bytes){key.data, MIN_OF(key.size, prefix.size)}, prefix) > 0;
}

static enum row_verdict visit_page(struct object *object, struct bytes rest, struct bytes prefix,
                                   row_visitor visit, void *arg, struct error *err)
{
    enum row_verdict verdict = ROW_GO_ON;
    while (verdict == ROW_GO_ON && rest.size > 0) {
        struct bytes key, value;
        if (!take_row(&rest, &key, &value)) {
            object_damaged(object, "a page of its index is malformed", err);
            return ROW_FAILED;
        }
        if (bytes_start_with(key, prefix))
            verdict = visit(arg, key, value, err);
        else if (is_past(key, prefix))
            verdict = ROW_STOP;
    }
    return verdict;
}

bool object_each_row(struct object *object, struct bytes prefix, row_visitor visit, void *arg,
                     struct error *err)
{
    enum row_verdict verdict = ROW_GO_ON;
    /* Without a cache the caller wants them all, and their number grows with the queues. */
    uint32_t max = object->cache ? 1 : PAGES_A_READ;
    for (uint32_t first = first_page_for(object, prefix), count; verdict == ROW_GO_ON;
         first += count) {
        for (count = 0; count < max && first + count < object->page_count &&
                        !is_past(object->page_keys[first + count], prefix);)
            count++;
        if (count == 0)
            break;
        struct archive_block *pages[PAGES_A_READ];
        if (!object_read_blocks(object, object->data_blocks + first, count, pages, err))
            return false;
        for (uint32_t i = 0; i < count; i++) {
            struct bytes rows = {pages[i]->data, pages[i]->size};
            if (verdict == ROW_GO_ON)
                verdict = visit_page(object, rows, prefix, visit, arg, err);
            block_release(pages[i]);
        }
    }
    return verdict != ROW_FAILED;
}

bool object_copy(struct archive_backend *from, struct archive_backend *to,
                 const struct object_id *id, struct error *err)
{
    char name[OBJECT_NAME_BYTES];
    object_name(id, name);
    struct archive_upload *upload = to->calls->begin(to, name, err);
    if (!upload)
        return false;
    struct buffer step = {0};
    uint64_t offset = 0;
    bool ok;
    do {
        step.size = 0;
        ok = from->calls->get(from, name, offset, COPY_STEP_BYTES, &step, err) &&
             to->calls->write(upload, buffer_bytes(&step), err);
        offset += step.size;
    } while (ok && step.size == COPY_STEP_BYTES);
    buffer_free(&step);
    if (ok)
        return to->calls->commit(upload, err);
    to->calls->abort(upload);
    return false;
}
