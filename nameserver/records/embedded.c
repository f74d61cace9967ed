/* All records in one file: a msgpack map, then its CRC-32. Once open, they belong to one worker
 * thread, whose order of jobs is the order of the calls. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/checksum.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"
#include "common/pack.h"
#include "common/table.h"
#include "nameserver/records/record_store.h"

#define FILE_FORMAT 1
#define RECORDS_FILE_MAX_BYTES (64 << 20)
#define MAX_RECORDS 4096

struct embedded {
    struct record_store store;
    struct workers *worker;
    int lock_fd;
    char *path;
    char id[STORE_ID_BYTES];
    struct table records; /* Group name to a buffer. */
};

struct record_job {
    struct embedded *embedded;
    struct record_call *call;
    bool ok;
    struct error err;
};

static void free_encoded(void *encoded)
{
    if (encoded)
        buffer_free(encoded);
    free(encoded);
}

static bool save(const struct embedded *embedded, struct error *err)
{
    struct buffer out = {0};
    pack_map(&out, 3);
    pack_int_field(&out, "format", FILE_FORMAT);
    pack_text_field(&out, "id", bytes_of(embedded->id));
    pack_text(&out, BYTES("groups"));
    pack_array(&out, embedded->records.count);
    TABLE_FOREACH (entry, &embedded->records) {
        pack_map(&out, 2);
        pack_text_field(&out, "name", entry.key);
        pack_binary_field(&out, "record", buffer_bytes(entry.value));
    }
    checksum_append(&out, 0);
    bool ok = file_replace(embedded->path, buffer_bytes(&out), err);
    buffer_free(&out);
    return ok;
}

/* After a failure the file may hold the new record. It is then either overwritten unseen, or found
 * by the next start as a swap that landed late. */
static bool swap(struct embedded *embedded, struct record_call *call, struct error *err)
{
    if (!call->found && embedded->records.count == MAX_RECORDS)
        return error_set(err, "the store holds its limit of %d groups", MAX_RECORDS);
    struct buffer *fresh = NEW(struct buffer);
    group_record_encode(call->wanted, fresh);
    struct buffer *old = table_put(&embedded->records, call->group, fresh);
    if (!save(embedded, err)) {
        free_encoded(old ? table_put(&embedded->records, call->group, old)
                         : table_remove(&embedded->records, call->group));
        return false;
    }
    free_encoded(old);
    return record_call_load(call, buffer_bytes(fresh), err);
}

static bool erase(struct embedded *embedded, struct bytes group, struct error *err)
{
    struct buffer *old = table_remove(&embedded->records, group);
    if (!save(embedded, err)) {
        table_put(&embedded->records, group, old);
        return false;
    }
    free_encoded(old);
    return true;
}

static void run_job(void *arg)
{
    struct record_job *job = arg;
    struct record_call *call = job->call;
    const struct buffer *stored = table_get(&job->embedded->records, call->group);
    memcpy(call->store_id, job->embedded->id, STORE_ID_BYTES);
    job->ok = record_call_load(call, stored ? buffer_bytes(stored) : NO_BYTES, &job->err) &&
              (!record_call_matches(call) || swap(job->embedded, call, &job->err));
    if (job->ok && call->erases && call->found)
        job->ok = erase(job->embedded, call->group, &job->err);
}

static void finish_job(void *arg)
{
    struct record_job *job = arg;
    if (!job->ok)
        log_error("%s", job->err.text);
    job->call->done(job->call, job->ok ? NULL : &job->err);
    free(job);
}

static void embedded_call(struct record_store *store, struct record_call *call)
{
    struct record_job *job = NEW(struct record_job);
    *job = (struct record_job){CONTAINER_OF(store, struct embedded, store), call};
    workers_run(job->embedded->worker, run_job, finish_job, job);
}

static void embedded_close(struct record_store *store)
{
    struct embedded *embedded = CONTAINER_OF(store, struct embedded, store);
    if (embedded->worker)
        workers_free(embedded->worker);
    if (embedded->lock_fd >= 0)
        close(embedded->lock_fd);
    table_clear(&embedded->records, free_encoded);
    free(embedded->path);
    free(embedded);
}

static bool adopt(struct embedded *embedded, const msgpack_object *root,
                  struct record_watcher watcher, struct error *err)
{
    int64_t format = packed_int_field(root, "format", 0);
    if (format != FILE_FORMAT)
        return error_set(err, "its format is %" PRId64 ", and this release reads format %d", format,
                         FILE_FORMAT);
    struct bytes id = packed_bytes_field(root, "id");
    if (id.size != STORE_ID_BYTES - 1)
        return error_set(err, "it has no store id");
    memcpy(embedded->id, id.data, id.size);

    const msgpack_object *groups = packed_field(root, "groups");
    for (size_t i = 0; i < packed_count(groups); i++) {
        struct bytes name = packed_bytes_field(packed_item(groups, i), "name");
        struct bytes encoded = packed_bytes_field(packed_item(groups, i), "record");
        struct group_record record;
        if (!group_record_decode(encoded, &record, err))
            return error_context(err, "group %.*s", BYTES_ARG(name));
        struct buffer *copy = NEW(struct buffer);
        buffer_add(copy, encoded);
        free_encoded(table_put(&embedded->records, name, copy));
        watcher.seen(watcher.arg, name, &record);
    }
    return true;
}

static bool decode(struct embedded *embedded, struct bytes file, struct record_watcher watcher,
                   struct error *err)
{
    struct bytes content;
    if (!checksum_strip(file, &content))
        return error_set(err, "it is damaged: its checksum does not match");
    msgpack_unpacked root;
    if (!unpack(content, &root, err))
        return false;
    bool ok = adopt(embedded, &root.data, watcher, err);
    msgpack_unpacked_destroy(&root);
    return ok;
}

static bool load_or_create(struct embedded *embedded, struct record_watcher watcher,
                           struct error *err)
{
    struct buffer file = {0};
    bool ok = file_read(embedded->path, RECORDS_FILE_MAX_BYTES, &file, err);
    if (ok) {
        ok = decode(embedded, buffer_bytes(&file), watcher, err) ||
             error_context(err, "cannot use %s", embedded->path);
    } else if (err->system_code == ENOENT) {
        store_id_new(embedded->id);
        ok = save(embedded, err);
    }
    buffer_free(&file);
    return ok;
}

struct record_store *embedded_store_open(struct loop *loop, const char *folder,
                                         struct record_watcher watcher, struct error *err)
{
    if (!folder_create(folder, err))
        return NULL;
    struct embedded *embedded = NEW(struct embedded);
    embedded->store = (struct record_store){embedded_call, embedded_close};
    embedded->path = text_format("%s/group-records", folder);
    char *lock_path = text_format("%s/lock", folder);
    embedded->lock_fd = file_lock(lock_path, err);
    free(lock_path);
    /* A run that was killed may have renamed the file without syncing the folder. */
    if (embedded->lock_fd < 0 || !load_or_create(embedded, watcher, err) ||
        !folder_sync(folder, err)) {
        embedded_close(&embedded->store);
        return NULL;
    }
    log_info("group records are in %s, store %s", embedded->path, embedded->id);
    watcher.seen_all(watcher.arg);
    embedded->worker = workers_new(loop, "records", 1);
    return &embedded->store;
}
