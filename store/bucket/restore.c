/* Objects hold every record with its log offset, so each goes back to its place in its segment. The
 * point's snapshot becomes the checkpoint, and a node's recovery replays the log from there. */
#include "store/bucket/restore.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/memory.h"
#include "store/archive/archive.h"
#include "store/checkpoint/files.h"
#include "store/log/segment_file.h"
#include "store/offline/backup.h"
#include "store/offline/earlier.h"
#include "store/repair/layout.h"

struct log_rebuild {
    struct bucket *bucket;
    struct bucket_restore *restore;
    struct restore_point point;
    struct buffer snapshot;
    struct checkpoint checkpoint;
    const struct store_folder *target;

    struct segment segment;
    uint64_t records_end;
    uint64_t record_bytes; /* In the segment. */
    uint64_t cut;          /* Where the records become too late, or UINT64_MAX. */
};

/* The time may lie after this point's end, and before the next one's snapshot. Where both have the
 * log the later one is right, as the group may have been taken back in between. */
static bool extend_by(struct log_rebuild *rebuild, const struct point_name *name, struct error *err)
{
    struct restore_point *point = &rebuild->point;
    struct restore_point next;
    bool ok = point_get(rebuild->bucket, name, &next, err);
    if (ok && next.log_first <= point->log_end) {
        for (size_t i = 0; i < point->objects.count; i++)
            if (point->objects.ids[i].log_end <= next.log_first)
                object_set_add(&next.objects, &point->objects.ids[i]);
        struct object_set old = point->objects;
        point->objects = next.objects;
        next.objects = old;
        object_set_sort(&point->objects);
        point->log_end = next.log_end;
    }
    point_free(&next);
    return ok;
}

/* A snapshot that is dated after its own upload is of a clock that was ahead. Unless the bucket's
 * clock shows that it is from after that time, the next point may have more from before it. */
static bool may_be_too_early(const struct point_name *name, const struct point_name *previous,
                             int64_t until_ms)
{
    return name->written_ms >= 0 && name->from_ms > name->written_ms + CLOCK_TOLERANCE_MS &&
           previous->written_ms <= until_ms;
}

static bool extend_to_time(struct log_rebuild *rebuild, const struct point_list *points,
                           size_t after, struct error *err)
{
    for (size_t i = after; i < points->count; i++) {
        if (!extend_by(rebuild, &points->names[i], err))
            return false;
        if (!may_be_too_early(&points->names[i], &points->names[i - 1], rebuild->restore->until_ms))
            break;
    }
    return true;
}

static bool choose_point(struct log_rebuild *rebuild, const struct point_list *points,
                         struct error *err)
{
    size_t after = points->count;
    while (after > 0 && points->names[after - 1].from_ms > rebuild->restore->until_ms)
        after--;
    if (after == 0)
        return error_set(err, "the bucket's restore points do not go back that far");
    return point_get(rebuild->bucket, &points->names[after - 1], &rebuild->point, err) &&
           extend_to_time(rebuild, points, after, err) &&
           point_get_snapshot(&rebuild->point, &rebuild->snapshot, err) &&
           checkpoint_decode(buffer_bytes(&rebuild->snapshot), &rebuild->checkpoint, err);
}

static bool place_record(void *arg, const struct record *record, struct error *err)
{
    struct log_rebuild *rebuild = arg;
    const struct segment *segment = &rebuild->segment;
    uint64_t end = record->offset + record->size;
    if (record->offset < segment->base || end + SEGMENT_END_BYTES > segment->base + segment->size)
        return error_set(err, "the record at log offset %" PRIu64 " does not fit its segment",
                         record->offset);
    rebuild->records_end = MAX_OF(rebuild->records_end, end);
    rebuild->record_bytes += record->size;
    return file_write_at(segment->fd, segment->path, record_stored_bytes(record),
                         record->offset - segment->base, err);
}

static bool visit_object(const struct log_rebuild *rebuild, const struct object_id *id,
                         record_visitor visit, void *arg, struct error *err)
{
    struct archive_backend *backend = bucket_backend_new(rebuild->bucket, BUCKET_OBJECTS);
    struct object *object = object_open(backend, id, err);
    bool ok = object && object_each_record(object, NO_BYTES, visit, arg, err);
    object_close(object);
    backend->calls->free(backend);
    return ok;
}

/* From the end, so that it reads only the objects at and after the cut. */
static bool find_cut(struct log_rebuild *rebuild, struct error *err)
{
    const struct object_set *objects = &rebuild->point.objects;
    struct time_cut cut = {rebuild->restore->until_ms, rebuild->checkpoint.place.applied};
    if (cut.until_ms == INT64_MAX)
        return true;
    for (size_t i = objects->count; i-- > 0;)
        if (objects->ids[i].log_end > cut.end &&
            !visit_object(rebuild, &objects->ids[i], time_cut_note, &cut, err))
            return false;
    rebuild->cut = cut.end;
    return true;
}

/* Ends the segment with its marker, or the log with zeros. */
static bool end_segment(struct log_rebuild *rebuild, struct error *err)
{
    const struct segment *segment = &rebuild->segment;
    uint64_t used = rebuild->records_end - segment->base;
    uint64_t end = MIN_OF(rebuild->cut, rebuild->point.log_end);
    if (rebuild->record_bytes != used)
        return error_set(err, "the bucket lacks records of the segment at log offset %" PRIu64,
                         segment->base);
    if (end < segment->base + segment->size) {
        rebuild->restore->end = end;
        return (ftruncate(segment->fd, (off_t)(end - segment->base)) == 0 &&
                ftruncate(segment->fd, (off_t)segment->size) == 0) ||
               error_from_errno(err, errno, "cannot cut %s", segment->path);
    }
    uint8_t marker[SEGMENT_END_BYTES];
    store_be32(marker, (uint32_t)(segment->size - used));
    store_be32(marker + 4, RECORD_BLANK_MAGIC);
    rebuild->restore->end = segment->base + segment->size;
    return file_write_at(segment->fd, segment->path, (struct bytes){marker, sizeof marker}, used,
                         err);
}

static bool fill_segment(struct log_rebuild *rebuild, size_t *next, struct error *err)
{
    const struct restore_point *point = &rebuild->point;
    const struct bucket_restore *restore = rebuild->restore;
    const struct segment *segment = &rebuild->segment;
    for (; *next < point->objects.count; ++*next) {
        const struct object_id *id = &point->objects.ids[*next];
        if (id->log_first >= segment->base + segment->size || id->log_first > rebuild->cut)
            break;
        if (id->log_first < segment->base)
            continue;
        if (!visit_object(rebuild, id, place_record, rebuild, err))
            return false;
        restore->progress(restore->arg, id->log_first - point->log_first,
                          point->log_end - point->log_first);
    }
    return end_segment(rebuild, err);
}

static bool write_log(struct log_rebuild *rebuild, struct error *err)
{
    const struct restore_point *point = &rebuild->point;
    struct bucket_restore *restore = rebuild->restore;
    struct segment *segment = &rebuild->segment;
    bool ok = point_check_log(point, err) && find_cut(rebuild, err) &&
              folder_create(rebuild->target->commitlog, err);
    restore->first = restore->end = point->log_first;
    for (size_t next = 0; ok && restore->end < MIN_OF(rebuild->cut, point->log_end);) {
        segment->base = rebuild->records_end = restore->end;
        segment->size = point->segment_bytes;
        segment->path = segment_path(rebuild->target->commitlog, segment->base);
        segment->fd = open(segment->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        rebuild->record_bytes = 0;
        ok = ((segment->fd >= 0 && ftruncate(segment->fd, (off_t)segment->size) == 0) ||
              error_from_errno(err, errno, "cannot create %s", segment->path)) &&
             fill_segment(rebuild, &next, err) && segment_sync(segment, err);
        if (segment->fd >= 0)
            close(segment->fd);
        free(segment->path);
    }
    return ok && folder_sync(rebuild->target->commitlog, err) &&
           layout_note(rebuild->target->root, point->log_first, point->segment_bytes, err);
}

/* A node writes by itself those whose stretch its log still has. */
static bool fetch_local_objects(struct log_rebuild *rebuild, struct error *err)
{
    const struct object_set *wanted = &rebuild->point.local_objects;
    struct archive_backend *from = bucket_backend_new(rebuild->bucket, BUCKET_LOCAL_OBJECTS);
    struct archive_backend *to = archive_folder_of_store(rebuild->target->root);
    bool ok = true;
    for (size_t i = 0; ok && i < wanted->count; i++) {
        if (object_check(from, &wanted->ids[i], err) && object_copy(from, to, &wanted->ids[i], err))
            continue;
        ok = err->system_code == ENOENT;
        rebuild->restore->lost_objects += wanted->ids[i].log_first < rebuild->point.log_first;
    }
    to->calls->free(to);
    from->calls->free(from);
    return ok;
}

static bool fill_store(void *arg, const struct store_folder *target, struct error *err)
{
    struct log_rebuild *rebuild = arg;
    rebuild->target = target;
    return write_log(rebuild, err) && fetch_local_objects(rebuild, err) &&
           backup_add_checkpoint(target, &rebuild->checkpoint, rebuild->restore->end, err);
}

bool bucket_restore(const struct bucket_source *source, struct bucket_restore *restore,
                    struct error *err)
{
    struct log_rebuild rebuild = {source->bucket, restore, .cut = UINT64_MAX};
    bool ok = choose_point(&rebuild, &source->points, err) &&
              backup_make_folder(restore->target, fill_store, &rebuild, err);
    point_free(&rebuild.point);
    buffer_free(&rebuild.snapshot);
    return ok;
}
