#include "store/bucket/point.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <zstd.h>

#include "common/checksum.h"
#include "common/memory.h"
#include "common/pack.h"

#define NAME_FORMAT "%010" PRIx64 "/%010" PRIu64 "-%" PRId64 "-%" PRId64
#define NAME_BYTES 96
#define ID_BYTES 28
#define POINT_MAX_BYTES ((size_t)1 << 30)
#define SNAPSHOT_MAX_BYTES (UINT64_C(4) << 30)

/* A stretch that has only its segment's end marker has no object. */
static bool leads_to(const struct restore_point *point, uint64_t reach, uint64_t offset)
{
    return offset <= reach ||
           (offset % point->segment_bytes == 0 && offset - reach < point->segment_bytes);
}

bool point_check_log(const struct restore_point *point, struct error *err)
{
    const struct object_set *set = &point->objects;
    uint64_t reach = point->log_first;
    size_t next = 0;
    for (; next < set->count && leads_to(point, reach, set->ids[next].log_first); next++)
        reach = MAX_OF(reach, set->ids[next].log_end);
    return (next == set->count && leads_to(point, reach, point->log_end)) ||
           error_set(err, "the bucket lacks the log from offset %" PRIu64, reach);
}

struct compression {
    ZSTD_CCtx *context;
    struct buffer *out;
};

static void compress(struct compression *compression, struct bytes piece, ZSTD_EndDirective how)
{
    ZSTD_inBuffer in = {piece.data, piece.size, 0};
    size_t left;
    do {
        size_t room = ZSTD_CStreamOutSize();
        ZSTD_outBuffer out = {buffer_reserve(compression->out, room), room, 0};
        left = ZSTD_compressStream2(compression->context, &out, &in, how);
        INVARIANT(!ZSTD_isError(left));
        compression->out->size += out.pos;
    } while (how == ZSTD_e_end ? left > 0 : in.pos < in.size);
}

static bool compress_piece(void *arg, struct bytes piece)
{
    compress(arg, piece, ZSTD_e_continue);
    return true;
}

void point_set_snapshot(struct restore_point *point, const struct content *snapshot)
{
    struct compression compression = {ZSTD_createCCtx(), &point->snapshot};
    INVARIANT(compression.context);
    ZSTD_CCtx_setParameter(compression.context, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setPledgedSrcSize(compression.context, snapshot->size);
    (void)content_drain(snapshot, compress_piece, &compression);
    compress(&compression, NO_BYTES, ZSTD_e_end);
    ZSTD_freeCCtx(compression.context);
}

bool point_get_snapshot(const struct restore_point *point, struct buffer *out, struct error *err)
{
    const struct buffer *packed = &point->snapshot;
    unsigned long long size = ZSTD_getFrameContentSize(packed->data, packed->size);
    if (size > SNAPSHOT_MAX_BYTES ||
        ZSTD_decompress(buffer_reserve(out, size), size, packed->data, packed->size) != size)
        return error_set(err, "the restore point's snapshot is damaged");
    out->size += size;
    return true;
}

static void pack_set_field(struct buffer *out, const char *key, const struct object_set *set)
{
    pack_text(out, bytes_of(key));
    pack_binary_heading(out, set->count * ID_BYTES);
    for (size_t i = 0; i < set->count; i++) {
        uint8_t *at = buffer_reserve(out, ID_BYTES);
        store_be64(at, set->ids[i].log_first);
        store_be64(at + 8, set->ids[i].log_end);
        store_be64(at + 16, set->ids[i].attempt);
        store_be32(at + 24, set->ids[i].period_s);
        out->size += ID_BYTES;
    }
}

static void unpack_set(struct bytes packed, struct object_set *set)
{
    for (; packed.size >= ID_BYTES; packed = bytes_after(packed, ID_BYTES)) {
        const uint8_t *at = packed.data;
        object_set_add(set, &(struct object_id){load_be64(at), load_be64(at + 8),
                                                load_be64(at + 16), load_be32(at + 24)});
    }
    object_set_sort(set);
}

void point_encode(const struct restore_point *point, struct buffer *out)
{
    struct buffer lineage = {0};
    lineage_encode(&point->lineage, &lineage);
    size_t start = out->size;
    pack_map(out, 9);
    pack_int_field(out, "version", 1);
    pack_text_field(out, "node", bytes_of(point->node));
    pack_unsigned_field(out, "segment_bytes", point->segment_bytes);
    pack_unsigned_field(out, "log_first", point->log_first);
    pack_unsigned_field(out, "log_end", point->log_end);
    pack_binary_field(out, "lineage", buffer_bytes(&lineage));
    pack_set_field(out, "objects", &point->objects);
    pack_set_field(out, "local_objects", &point->local_objects);
    pack_binary_field(out, "snapshot", buffer_bytes(&point->snapshot));
    checksum_append(out, start);
    buffer_free(&lineage);
}

bool point_decode(struct bytes encoded, struct restore_point *point, struct error *err)
{
    struct bytes body;
    if (!checksum_strip(encoded, &body)) {
        error_set(err, "it is damaged");
        return error_hint(err, "delete it, and the one before takes its place");
    }
    msgpack_unpacked unpacked;
    if (!unpack_format(body, 1, &unpacked, err))
        return false;
    const msgpack_object *map = &unpacked.data;
    point->node = text_format("%.*s", BYTES_ARG(packed_bytes_field(map, "node")));
    point->segment_bytes = (uint64_t)packed_int_field(map, "segment_bytes", 0);
    point->log_first = (uint64_t)packed_int_field(map, "log_first", 0);
    point->log_end = (uint64_t)packed_int_field(map, "log_end", 0);
    unpack_set(packed_bytes_field(map, "objects"), &point->objects);
    unpack_set(packed_bytes_field(map, "local_objects"), &point->local_objects);
    buffer_add(&point->snapshot, packed_bytes_field(map, "snapshot"));
    bool ok = lineage_decode(packed_bytes_field(map, "lineage"), &point->lineage, err);
    msgpack_unpacked_destroy(&unpacked);
    return ok && ((point->segment_bytes > 0 && point->segment_bytes <= INT32_MAX &&
                   point->log_first % point->segment_bytes == 0) ||
                  error_set(err, "its log starts at no segment's start"));
}

static void free_content(struct restore_point *point)
{
    object_set_free(&point->objects);
    object_set_free(&point->local_objects);
    buffer_free(&point->snapshot);
}

void point_free(struct restore_point *point)
{
    free_content(point);
    lineage_free(&point->lineage);
    free(point->node);
    *point = (struct restore_point){0};
}

static void format_name(const struct point_name *name, char out[NAME_BYTES])
{
    (void)snprintf(out, NAME_BYTES, NAME_FORMAT, name->writer, name->mark, name->from_ms,
                   name->until_ms);
}

static char *key_of(struct bucket *bucket, const struct point_name *name)
{
    char text[NAME_BYTES];
    format_name(name, text);
    return bucket_key(bucket, BUCKET_POINTS, text);
}

bool point_put(struct bucket *bucket, const struct restore_point *point, struct error *err)
{
    struct buffer encoded = {0};
    point_encode(point, &encoded);
    char *key = key_of(bucket, &point->name);
    bool ok = s3_put(bucket_client(bucket), key, buffer_bytes(&encoded), err);
    free(key);
    buffer_free(&encoded);
    return ok;
}

bool point_get(struct bucket *bucket, const struct point_name *name, struct restore_point *point,
               struct error *err)
{
    *point = (struct restore_point){*name};
    struct buffer encoded = {0};
    char *key = key_of(bucket, name);
    bool ok = s3_get(bucket_client(bucket), key, POINT_MAX_BYTES, &encoded, err) &&
              (point_decode(buffer_bytes(&encoded), point, err) ||
               error_context(err, "cannot read %s/%s", bucket_url(bucket), key));
    free(key);
    buffer_free(&encoded);
    return ok;
}

bool point_is_gone(struct bucket *bucket, const struct point_name *name)
{
    struct buffer first = {0};
    struct error err = {0};
    char *key = key_of(bucket, name);
    bool is_gone =
        !s3_get_range(bucket_client(bucket), key, 0, 1, &first, &err) && err.system_code == ENOENT;
    free(key);
    buffer_free(&first);
    return is_gone;
}

bool point_delete(struct bucket *bucket, const struct point_name *name, struct error *err)
{
    char *key = key_of(bucket, name);
    bool ok = s3_delete(bucket_client(bucket), key, err);
    free(key);
    return ok;
}

struct name_gathering {
    struct buffer names;
    size_t folder_size;
};

static void gather_name(void *arg, const struct s3_entry *entry)
{
    struct name_gathering *gathering = arg;
    const char *text = entry->key + gathering->folder_size;
    struct point_name name = {.written_ms = entry->modified_ms};
    char *at;
    name.writer = strtoull(text, &at, 16);
    name.mark = strtoull(at + (*at != '\0'), &at, 10);
    name.from_ms = strtoll(at + (*at != '\0'), &at, 10);
    name.until_ms = strtoll(at + (*at != '\0'), &at, 10);
    char written[NAME_BYTES];
    format_name(&name, written);
    if (strcmp(text, written) == 0)
        buffer_add(&gathering->names, (struct bytes){(const uint8_t *)&name, sizeof name});
}

/* S3's times count whole seconds. */
static int compare_ages(const void *left, const void *right)
{
    const struct point_name *a = left;
    const struct point_name *b = right;
    if (a->written_ms != b->written_ms)
        return a->written_ms < b->written_ms ? -1 : 1;
    return (a->until_ms > b->until_ms) - (a->until_ms < b->until_ms);
}

bool points_list(struct bucket *bucket, struct point_list *list, struct error *err)
{
    char *folder = bucket_key(bucket, BUCKET_POINTS, "");
    struct name_gathering gathering = {.folder_size = strlen(folder)};
    bool ok = s3_list(bucket_client(bucket), folder, S3_OBJECTS, gather_name, &gathering, err);
    free(folder);
    *list = (struct point_list){(struct point_name *)gathering.names.data,
                                gathering.names.size / sizeof *list->names};
    if (list->count > 0)
        qsort(list->names, list->count, sizeof *list->names, compare_ages);
    return ok;
}

bool point_tips_have_mark(const struct point_tips *tips, const struct point_name *name)
{
    for (size_t i = 0; i < tips->count; i++)
        if (lineage_has_mark(&tips->points[i].lineage, name->writer, name->mark))
            return true;
    return false;
}

/* A deposed master's last point may arrive after its successor's first. */
static void add_tip(struct point_tips *tips, struct restore_point *point)
{
    size_t kept = 0;
    for (size_t i = 0; i < tips->count; i++) {
        const struct point_name *name = &tips->points[i].name;
        if (lineage_has_mark(&point->lineage, name->writer, name->mark))
            point_free(&tips->points[i]);
        else
            tips->points[kept++] = tips->points[i];
    }
    free_content(point);
    tips->points = reallocate(tips->points, kept + 1, sizeof *tips->points);
    tips->points[kept] = *point;
    tips->count = kept + 1;
}

bool points_find_tips(struct bucket *bucket, const struct point_list *list,
                      const struct lineage *except, struct point_tips *tips, struct error *err)
{
    for (size_t i = list->count; i > 0; i--) {
        const struct point_name *name = &list->names[i - 1];
        if (lineage_has_mark(except, name->writer, name->mark) || point_tips_have_mark(tips, name))
            continue;
        struct restore_point point;
        if (!point_get(bucket, name, &point, err)) {
            point_free(&point);
            return false;
        }
        add_tip(tips, &point);
    }
    return true;
}

void point_tips_free(struct point_tips *tips)
{
    for (size_t i = 0; i < tips->count; i++)
        point_free(&tips->points[i]);
    free(tips->points);
    *tips = (struct point_tips){0};
}
