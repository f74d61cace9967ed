#include "store/archive/manifest.h"

#include <zstd.h>

#include "common/pack.h"

#define MANIFEST_VERSION 1
#define RUN_VALUE_BYTES 52
#define RUNS_MAX_BYTES ((size_t)256 << 20)
#define OBJECT_FIELDS 4

void run_add(struct buffer *runs, const struct queue_run *run)
{
    buffer_add(runs, run->queue);
    uint8_t *at = buffer_reserve(runs, RUN_VALUE_BYTES);
    store_be32(at, run->period_s);
    store_be64(at + 4, run->first);
    store_be64(at + 12, run->end);
    store_be64(at + 20, run->log_first);
    store_be64(at + 28, run->bytes);
    store_be64(at + 36, (uint64_t)run->oldest_ms);
    store_be64(at + 44, (uint64_t)run->newest_ms);
    runs->size += RUN_VALUE_BYTES;
}

bool run_next(struct bytes *runs, struct queue_run *run)
{
    struct bytes rest = *runs, name;
    if (!queue_name_take(&rest, &name) || rest.size < RUN_VALUE_BYTES)
        return false;
    const uint8_t *at = rest.data;
    *run = (struct queue_run){name,
                              load_be32(at),
                              load_be64(at + 4),
                              load_be64(at + 12),
                              load_be64(at + 20),
                              load_be64(at + 28),
                              (int64_t)load_be64(at + 36),
                              (int64_t)load_be64(at + 44)};
    *runs = bytes_after(rest, RUN_VALUE_BYTES);
    return true;
}

static void pack_runs(struct buffer *out, struct bytes runs)
{
    struct buffer packed = {0};
    size_t room = ZSTD_compressBound(runs.size);
    packed.size = ZSTD_compress(buffer_reserve(&packed, room), room, runs.data, runs.size, 1);
    INVARIANT(!ZSTD_isError(packed.size));
    pack_binary_field(out, "runs", buffer_bytes(&packed));
    buffer_free(&packed);
}

void manifest_encode(const struct manifest *manifest, struct buffer *out)
{
    const struct object_summary *stretch = &manifest->stretch;
    pack_map(out, 10);
    pack_int_field(out, "version", MANIFEST_VERSION);
    pack_bool_field(out, "expires", manifest->kind == MANIFEST_EXPIRES);
    pack_bool_field(out, "shared", manifest->is_shared);
    pack_unsigned_field(out, "log_first", stretch->id.log_first);
    pack_unsigned_field(out, "log_end", stretch->id.log_end);
    pack_int_field(out, "attempt", (int64_t)stretch->id.attempt);
    pack_int_field(out, "oldest_ms", stretch->oldest_ms);
    pack_int_field(out, "newest_ms", stretch->newest_ms);
    pack_text(out, BYTES("objects"));
    pack_array(out, OBJECT_FIELDS * manifest->object_count);
    for (size_t i = 0; i < manifest->object_count; i++) {
        const struct object_summary *object = &manifest->objects[i];
        pack_int(out, object->id.period_s);
        pack_int(out, (int64_t)object->records);
        pack_int(out, (int64_t)object->record_bytes);
        pack_int(out, (int64_t)object->stored_bytes);
    }
    pack_runs(out, buffer_bytes(&manifest->runs));
}

static bool unpack_runs(struct bytes packed, struct buffer *runs)
{
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
    if (size > RUNS_MAX_BYTES)
        return false;
    runs->size = ZSTD_decompress(buffer_reserve(runs, size), size, packed.data, packed.size);
    if (runs->size != size)
        return false;
    struct bytes rest = buffer_bytes(runs);
    struct queue_run run;
    while (run_next(&rest, &run))
        if (run.first > run.end || run.end > INT64_MAX)
            return false;
    return rest.size == 0;
}

static bool unpack_objects(const msgpack_object *fields, struct manifest *manifest)
{
    manifest->object_count = packed_count(fields) / OBJECT_FIELDS;
    if (manifest->object_count > STRETCH_MAX_OBJECTS)
        return false;
    for (size_t i = 0; i < manifest->object_count; i++) {
        struct object_summary *object = &manifest->objects[i];
        size_t at = OBJECT_FIELDS * i;
        *object = manifest->stretch;
        object->id.period_s = (uint32_t)packed_int(packed_item(fields, at), 0);
        object->records = (uint64_t)packed_int(packed_item(fields, at + 1), 0);
        object->record_bytes = (uint64_t)packed_int(packed_item(fields, at + 2), 0);
        object->stored_bytes = (uint64_t)packed_int(packed_item(fields, at + 3), 0);
        object->stretch_objects = (uint32_t)manifest->object_count;
        if (i > 0 && object->id.period_s <= object[-1].id.period_s)
            return false;
    }
    return true;
}

bool manifest_decode(struct bytes encoded, struct manifest *manifest, struct error *err)
{
    msgpack_unpacked unpacked;
    if (!unpack_format(encoded, MANIFEST_VERSION, &unpacked, err))
        return false;
    const msgpack_object *map = &unpacked.data;
    int64_t log_first = packed_int_field(map, "log_first", -1);
    int64_t log_end = packed_int_field(map, "log_end", -1);
    *manifest = (struct manifest){
        .kind = packed_bool_field(map, "expires", false) ? MANIFEST_EXPIRES : MANIFEST_ADDS,
        .is_shared = packed_bool_field(map, "shared", false),
        .stretch = {.id = {(uint64_t)log_first, (uint64_t)log_end,
                           (uint64_t)packed_int_field(map, "attempt", 0)},
                    .oldest_ms = packed_int_field(map, "oldest_ms", 0),
                    .newest_ms = packed_int_field(map, "newest_ms", 0)},
    };
    bool ok = log_first >= 0 && log_end >= log_first &&
              unpack_objects(packed_field(map, "objects"), manifest) &&
              unpack_runs(packed_bytes_field(map, "runs"), &manifest->runs);
    msgpack_unpacked_destroy(&unpacked);
    if (!ok)
        buffer_free(&manifest->runs);
    return ok || error_set(err, "the archive's manifest is malformed");
}
