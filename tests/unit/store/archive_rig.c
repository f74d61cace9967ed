#include "tests/unit/store/archive_rig.h"

#include <errno.h>
#include <stdio.h>

#include "common/memory.h"
#include "store/internal.h"
#include "store/queue/state.h"

struct bucket_backend {
    struct archive_backend backend;
    struct archive_backend *folder;
    struct bucket *bucket;
};

static struct archive_backend *reach(struct archive_backend *backend, bool puts, struct error *err)
{
    struct bucket_backend *self = CONTAINER_OF(backend, struct bucket_backend, backend);
    ++*(puts ? &self->bucket->puts : &self->bucket->gets);
    if (!self->bucket->is_down)
        return self->folder;
    error_from_errno(err, ECONNREFUSED, "cannot reach the bucket");
    return NULL;
}

static struct archive_upload *begin(struct archive_backend *backend, const char *name,
                                    struct error *err)
{
    struct archive_backend *folder = reach(backend, true, err);
    return folder ? folder->calls->begin(folder, name, err) : NULL;
}

static bool get(struct archive_backend *backend, const char *name, uint64_t offset, size_t size,
                struct buffer *out, struct error *err)
{
    struct archive_backend *folder = reach(backend, false, err);
    return folder && folder->calls->get(folder, name, offset, size, out, err);
}

static bool get_tail(struct archive_backend *backend, const char *name, size_t size,
                     struct buffer *out, uint64_t *object_size, struct error *err)
{
    struct archive_backend *folder = reach(backend, false, err);
    return folder && folder->calls->get_tail(folder, name, size, out, object_size, err);
}

static void free_backend(struct archive_backend *backend)
{
    struct bucket_backend *self = CONTAINER_OF(backend, struct bucket_backend, backend);
    self->folder->calls->free(self->folder);
    free(self);
}

static int64_t keep_ms_of(void *arg, struct bytes topic)
{
    return ((struct archiving *)arg)->keep_ms[topic.data[0] & 127];
}

static void view_group(void *arg, struct group_view *view)
{
    *view =
        (struct group_view){((struct archiving *)arg)->obeys ? RETENTION_OBEYS : RETENTION_DECIDES};
}

static void prepare(struct rig *rig)
{
    /* An upload belongs to the folder, which is asked for the rest of it. */
    static const struct archive_backend_calls calls = {
        .begin = begin, .get = get, .get_tail = get_tail, .free = free_backend};
    struct archiving *archiving = rig->arg;
    store_set_keep_viewer(rig->store, keep_ms_of, archiving);
    store_set_group_viewer(rig->store, view_group, archiving);
    if (!archiving->bucket)
        return;
    struct bucket_backend *backend = NEW(struct bucket_backend);
    *backend = (struct bucket_backend){{&calls, archiving->bucket->path},
                                       archive_folder_new(archiving->bucket->path),
                                       archiving->bucket};
    archive_share(rig->store, &backend->backend, DAY_MS);
}

void archiving_attach(struct archiving *archiving, struct rig *rig)
{
    archiving->keep_ms['k'] = 30 * DAY_MS;
    rig->prepare = prepare;
    rig->arg = archiving;
    rig_set(rig, "cleanResourceInterval", "1");
    rig_set(rig, "diskMaxUsedSpaceRatio", "0");
    rig_set(rig, "fileReservedTime", "0");
}

void archiving_open(struct archiving *archiving, struct rig *rig)
{
    struct error err;
    archiving_attach(archiving, rig);
    rig_open(rig);
    if (!archiving->obeys)
        assert_int_equal(store_raise_format(rig->store, &err), APPEND_OK);
}

uint64_t rig_fill_segment(struct rig *rig)
{
    uint64_t end = commitlog_segment_end(rig->store->log, store_ends(rig->store).appended);
    uint8_t *zeros = allocate_zeroed(1, store_segment_bytes(rig->store) / 8);
    while (store_ends(rig->store).appended <= end) {
        struct record record = {.topic = BYTES("padding"),
                                .body = {zeros, store_segment_bytes(rig->store) / 8}};
        struct error err;
        RUN_UNTIL(rig, store_append(rig->store, &record, 1, &err) == APPEND_OK);
    }
    free(zeros);
    rig_settle(rig);
    return end;
}

void rig_await_first(struct rig *rig, uint64_t first)
{
    const struct queues *queues = rig->store->queues;
    RUN_UNTIL(rig, commitlog_first(rig->store->log) >= first && !queues->expiry_is_due &&
                       !queues->writing);
}

void rig_release_all(struct rig *rig)
{
    rig_await_first(rig, rig_fill_segment(rig));
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static bool loads(struct rig *rig, enum read_status status, const struct read_miss *miss)
{
    bool ready = false;
    if (status != READ_COLD)
        return false;
    store_load(rig->store, miss, set_flag, &ready);
    RUN_UNTIL(rig, ready);
    return true;
}

enum read_status rig_read_at(struct rig *rig, const char *topic, int32_t queue_id, uint64_t offset,
                             struct record *record, struct error *why)
{
    struct queue *queue = store_find_queue(rig->store, bytes_of(topic), queue_id);
    struct slice slice;
    struct read_miss miss;
    enum read_status status;
    do
        status = store_read_at(rig->store, queue, offset, record, &slice, &miss);
    while (loads(rig, status, &miss));
    slice_release(&slice);
    if (why && status != READ_OK)
        *why = miss.why;
    return status;
}

enum read_status rig_read_record(struct rig *rig, uint64_t log_offset, struct record *record)
{
    struct slice slice;
    struct read_miss miss;
    enum read_status status;
    do
        status = store_read_record(rig->store, log_offset, 0, record, &slice, &miss);
    while (loads(rig, status, &miss));
    slice_release(&slice);
    return status;
}

const char *rig_object_name(const struct rig *rig, size_t index)
{
    static char path[sizeof ARCHIVE_FOLDER + OBJECT_NAME_BYTES];
    char name[OBJECT_NAME_BYTES];
    struct archive_entry entry = archive_entry_at(rig->store, index);
    object_name(&entry.summary.id, name);
    (void)snprintf(path, sizeof path, "%s/%s", entry.is_shared ? "bucket" : ARCHIVE_FOLDER, name);
    return path;
}
