#include "store/bucket/lineage.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/memory.h"
#include "common/pack.h"
#include "common/random.h"
#include "common/s3/s3.h"

#define WRITER_RANDOM_BITS 24
#define NAME_MAX_BYTES 64
#define ID_DIGITS 16
#define RUN_BYTES 24

uint64_t writer_new(uint64_t epoch)
{
    uint64_t choices = (UINT64_C(1) << WRITER_RANDOM_BITS) - 1;
    return (epoch & UINT16_MAX) << WRITER_RANDOM_BITS | (1 + random_id() % choices);
}

static size_t write_safe_name(const char *name, char out[GROUP_FOLDER_BYTES])
{
    size_t size = strnlen(name, NAME_MAX_BYTES);
    for (size_t i = 0; i < size; i++)
        out[i] = strchr(S3_KEY_CHARACTERS, name[i]) ? name[i] : '_';
    return size;
}

void group_folder_new(const char *group_name, char out[GROUP_FOLDER_BYTES])
{
    size_t size = write_safe_name(group_name, out);
    (void)snprintf(out + size, GROUP_FOLDER_BYTES - size, "-%016" PRIx64, random_id());
}

bool group_folder_is_of(struct bytes folder, const char *group_name)
{
    if (folder.size <= ID_DIGITS || folder.size >= GROUP_FOLDER_BYTES)
        return false;
    struct bytes name = {folder.data, folder.size - ID_DIGITS - 1};
    for (size_t i = 0; i < folder.size; i++) {
        const char *allowed = i < name.size    ? S3_KEY_CHARACTERS
                              : i == name.size ? "-"
                                               : "0123456789abcdef";
        if (!folder.data[i] || !strchr(allowed, folder.data[i]))
            return false;
    }
    char safe[GROUP_FOLDER_BYTES];
    return !group_name ||
           bytes_equal(name, (struct bytes){(uint8_t *)safe, write_safe_name(group_name, safe)});
}

static bool read_folder(const msgpack_object *map, char out[GROUP_FOLDER_BYTES], struct error *err)
{
    struct bytes folder = packed_bytes_field(map, "folder");
    if (!group_folder_is_of(folder, NULL))
        return error_set(err, "it names no folder in the bucket");
    (void)snprintf(out, GROUP_FOLDER_BYTES, "%.*s", BYTES_ARG(folder));
    return true;
}

void mark_encode(const struct bucket_mark *mark, struct buffer *out)
{
    pack_map(out, 4);
    pack_int_field(out, "version", 1);
    pack_text_field(out, "folder", bytes_of(mark->folder));
    pack_unsigned_field(out, "writer", mark->writer);
    pack_unsigned_field(out, "number", mark->number);
}

bool mark_decode(struct bytes encoded, struct bucket_mark *mark, struct error *err)
{
    msgpack_unpacked map;
    if (!unpack_format(encoded, 1, &map, err))
        return false;
    mark->writer = (uint64_t)packed_int_field(&map.data, "writer", 0);
    mark->number = (uint64_t)packed_int_field(&map.data, "number", 0);
    bool ok = read_folder(&map.data, mark->folder, err);
    msgpack_unpacked_destroy(&map);
    return ok;
}

void lineage_add(struct lineage *lineage, const struct bucket_mark *mark, uint64_t offset)
{
    if (lineage->count == 0)
        memcpy(lineage->folder, mark->folder, GROUP_FOLDER_BYTES);
    if (lineage->count == 0 || lineage->runs[lineage->count - 1].writer != mark->writer) {
        lineage->runs = reallocate(lineage->runs, lineage->count + 1, sizeof *lineage->runs);
        lineage->runs[lineage->count++] = (struct lineage_run){mark->writer, offset};
    }
    lineage->runs[lineage->count - 1].last_mark = mark->number;
}

void lineage_encode(const struct lineage *lineage, struct buffer *out)
{
    pack_map(out, 3);
    pack_int_field(out, "version", 1);
    pack_text_field(out, "folder", bytes_of(lineage->folder));
    pack_text(out, BYTES("runs"));
    pack_binary_heading(out, lineage->count * RUN_BYTES);
    for (size_t i = 0; i < lineage->count; i++) {
        uint8_t *at = buffer_reserve(out, RUN_BYTES);
        store_be64(at, lineage->runs[i].writer);
        store_be64(at + 8, lineage->runs[i].start);
        store_be64(at + 16, lineage->runs[i].last_mark);
        out->size += RUN_BYTES;
    }
}

bool lineage_decode(struct bytes encoded, struct lineage *lineage, struct error *err)
{
    msgpack_unpacked map;
    if (!unpack_format(encoded, 1, &map, err))
        return false;
    struct bytes runs = packed_bytes_field(&map.data, "runs");
    struct lineage read = {.count = runs.size / RUN_BYTES};
    bool ok = read.count == 0 || read_folder(&map.data, read.folder, err);
    if (ok) {
        read.runs = allocate_zeroed(read.count + 1, sizeof *read.runs);
        for (size_t i = 0; i < read.count; i++) {
            const uint8_t *at = runs.data + i * RUN_BYTES;
            read.runs[i] =
                (struct lineage_run){load_be64(at), load_be64(at + 8), load_be64(at + 16)};
        }
        lineage_free(lineage);
        *lineage = read;
    }
    msgpack_unpacked_destroy(&map);
    return ok;
}

struct lineage lineage_copy(const struct lineage *lineage)
{
    struct lineage copy = *lineage;
    copy.runs = allocate_zeroed(copy.count + 1, sizeof *copy.runs);
    for (size_t i = 0; i < copy.count; i++)
        copy.runs[i] = lineage->runs[i];
    return copy;
}

void lineage_free(struct lineage *lineage)
{
    free(lineage->runs);
    *lineage = (struct lineage){0};
}

/* The count if there is none. */
static size_t find_run(const struct lineage *lineage, uint64_t writer)
{
    for (size_t i = lineage->count; i > 0; i--)
        if (lineage->runs[i - 1].writer == writer)
            return i - 1;
    return lineage->count;
}

bool lineage_has_mark(const struct lineage *lineage, uint64_t writer, uint64_t number)
{
    size_t index = find_run(lineage, writer);
    return index < lineage->count && number <= lineage->runs[index].last_mark;
}

bool lineage_wrote(const struct lineage *lineage, const struct object_id *id)
{
    return find_run(lineage, id->attempt >> ATTEMPT_COUNTER_BITS) < lineage->count;
}

bool lineage_may_need(const struct lineage *lineage, const struct object_id *id)
{
    size_t next = find_run(lineage, id->attempt >> ATTEMPT_COUNTER_BITS) + 1;
    return next == lineage->count ||
           (next < lineage->count && id->log_first < lineage->runs[next].start);
}
