/* The archive's objects, manifests and names. Checksums would stop every input at the door, so the
 * target adds them: the first byte says which part of an object the rest of the input is. */
#include <libdeflate.h>

#include "common/memory.h"
#include "store/archive/archive.h"
#include "store/archive/lookup.h"
#include "store/archive/manifest.h"
#include "store/archive/object_writer.h"
#include "tests/fuzz/fuzz.h"

#define PIECES_LOOKED_UP 4
#define BLOCKS_BYTES 64

static const struct object_id sample_id = {0, 1 << 20, 1, 1};
static struct buffer stored;

static struct archive_upload *begin(struct archive_backend *backend, const char *name,
                                    struct error *err)
{
    (void)name, (void)err;
    static struct archive_upload upload;
    upload.backend = backend;
    return &upload;
}

static bool write_bytes(struct archive_upload *upload, struct bytes bytes, struct error *err)
{
    (void)upload, (void)err;
    buffer_add(&stored, bytes);
    return true;
}

static bool commit(struct archive_upload *upload, struct error *err)
{
    (void)upload, (void)err;
    return true;
}

static bool get(struct archive_backend *backend, const char *name, uint64_t offset, size_t size,
                struct buffer *out, struct error *err)
{
    (void)backend, (void)name, (void)err;
    struct bytes rest = bytes_after(buffer_bytes(&stored), MIN_OF(offset, stored.size));
    buffer_add(out, (struct bytes){rest.data, MIN_OF(size, rest.size)});
    return true;
}

static bool get_tail(struct archive_backend *backend, const char *name, size_t size,
                     struct buffer *out, uint64_t *object_size, struct error *err)
{
    *object_size = stored.size;
    return get(backend, name, stored.size - MIN_OF(size, stored.size), size, out, err);
}

static const struct archive_backend_calls calls = {
    .begin = begin, .write = write_bytes, .commit = commit, .get = get, .get_tail = get_tail};
static struct archive_backend backend = {&calls, "memory"};

/* The size of the rows, the rows, and a block of records. */
static void store_contents(struct bytes input)
{
    struct error err;
    size_t size = input.size < 2 ? 0 : MIN_OF(load_be16(input.data), input.size - 2);
    struct bytes rows = {bytes_after(input, MIN_OF(2, input.size)).data, size};
    struct bytes records = bytes_after(input, MIN_OF(size + 2, input.size));
    struct object_writer *writer = object_writer_new(&backend, &sample_id, &err);
    INVARIANT(object_writer_add_block(writer, records, &err));
    while (rows.size >= ROW_HEAD_BYTES) {
        size_t key_size = load_be16(rows.data), value_size = rows.data[2];
        if (key_size + value_size > rows.size - ROW_HEAD_BYTES)
            break;
        const uint8_t *key = rows.data + ROW_HEAD_BYTES;
        INVARIANT(object_writer_add_row(writer, (struct bytes){key, key_size},
                                        (struct bytes){key + key_size, value_size}, &err));
        rows = bytes_after(rows, ROW_HEAD_BYTES + key_size + value_size);
    }
    struct object_summary summary = {sample_id, .records = 1, .record_bytes = records.size};
    INVARIANT(object_writer_finish(writer, &summary, &err));
    object_writer_free(writer);
}

static void store_footer(struct bytes footer)
{
    static const uint8_t blocks[BLOCKS_BYTES];
    uint8_t trailer[8];
    store_be32(trailer, (uint32_t)footer.size);
    store_be32(trailer + 4, libdeflate_crc32(0, footer.data, footer.size));
    buffer_add(&stored, BYTES(OBJECT_MAGIC));
    buffer_add(&stored, (struct bytes){blocks, sizeof blocks});
    buffer_add(&stored, footer);
    buffer_add(&stored, (struct bytes){trailer, sizeof trailer});
    buffer_add(&stored, BYTES(OBJECT_MAGIC));
}

static void release_chunks(struct buffer *chunks)
{
    for (size_t i = 0; i < chunks->size / sizeof(struct chunk *); i++)
        chunk_release(((struct chunk **)chunks->data)[i]);
    buffer_free(chunks);
}

struct looking {
    struct archive_lookup lookup;
    size_t pieces;
};

/* Whatever a look-up gives must be what was asked for. */
static bool look_up(void *arg, const struct object_piece *piece, struct error *err)
{
    struct looking *looking = arg;
    struct row_key key;
    struct queue_place place = {queue_name(&key, piece->topic, piece->queue_id)};
    struct buffer chunks = {0};
    for (uint64_t from = piece->first - (piece->first > 0); from <= piece->first; from++) {
        if (lookup_queue_offset(&looking->lookup, place, from, SIZE_MAX, &chunks)) {
            const struct chunk *chunk = *(struct chunk **)chunks.data;
            INVARIANT(from - chunk->first < chunk->count);
        }
        release_chunks(&chunks);
    }
    if (lookup_log_offset(&looking->lookup, piece->log_first, &chunks) && chunks.size > 0)
        INVARIANT((*(struct chunk **)chunks.data)->entries[0].offset == piece->log_first);
    release_chunks(&chunks);
    uint64_t offset;
    (void)lookup_time(&looking->lookup, place, piece->newest_ms, &offset);
    return ++looking->pieces < PIECES_LOOKED_UP || error_set(err, "enough");
}

static void read_stored(void)
{
    struct error err;
    struct object *object = object_open(&backend, &sample_id, &err);
    if (!object)
        return;
    (void)object_verify(object, &err);
    struct catalog_view *view = allocate(sizeof *view + sizeof view->objects[0]);
    *view = (struct catalog_view){1, &backend, NULL, 1};
    view->objects[0] = (struct archive_entry){{sample_id, 0, INT64_MAX}};
    (void)object_each_piece(object, NO_BYTES, look_up, &(struct looking){{view}}, &err);
    catalog_view_release(view);
    object_close(object);
}

static void read_manifest(struct bytes input)
{
    struct manifest manifest, again;
    struct error err;
    if (!manifest_decode(input, &manifest, &err))
        return;
    struct buffer written = {0};
    manifest_encode(&manifest, &written);
    INVARIANT(manifest_decode(buffer_bytes(&written), &again, &err));
    INVARIANT(again.object_count == manifest.object_count &&
              object_id_compare(&again.stretch.id, &manifest.stretch.id) == 0 &&
              bytes_equal(buffer_bytes(&again.runs), buffer_bytes(&manifest.runs)));
    buffer_free(&written);
    buffer_free(&manifest.runs);
    buffer_free(&again.runs);
}

static bool check_entry(void *arg, const struct archive_entry *entry, struct error *err)
{
    (void)arg, (void)err;
    char name[OBJECT_NAME_BYTES];
    struct object_id id;
    object_name(&entry->summary.id, name);
    INVARIANT(object_name_parse(name, &id) && object_id_compare(&id, &entry->summary.id) == 0);
    return true;
}

static void read_name(struct bytes input)
{
    char *name = bytes_duplicate(input);
    struct archive_entry entry = {0};
    if (object_name_parse(name, &entry.summary.id))
        (void)check_entry(NULL, &entry, NULL);
    free(name);
}

void fuzz_archive(struct bytes input)
{
    if (input.size == 0)
        return;
    struct bytes rest = bytes_after(input, 1);
    struct error err;
    stored.size = 0;
    switch (input.data[0]) {
    case 0:
        store_contents(rest);
        break;
    case 1:
        store_footer(rest);
        break;
    case 2:
        read_manifest(rest);
        break;
    case 3:
        (void)archive_saved_visit(rest, check_entry, NULL, &err);
        break;
    case 4:
        read_name(rest);
        break;
    default:
        buffer_add(&stored, rest);
    }
    read_stored();
}
