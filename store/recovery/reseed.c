#include "store/recovery/reseed.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/checkpoint/files.h"
#include "store/log/segments.h"
#include "store/queue/queues.h"
#include "store/repair/layout.h"

static char *plan_path(const char *root)
{
    return text_format("%s/reseed", root);
}

static bool check_first(const struct store *store, uint64_t first, struct error *err)
{
    uint64_t segment_bytes = commitlog_segment_bytes(store->log);
    return first % segment_bytes == 0 ||
           error_set(err,
                     "a log with segments of %" PRIu64 " bytes cannot start at offset %" PRIu64,
                     segment_bytes, first);
}

bool reseed_plan(const struct store *store, uint64_t first, struct bytes snapshot,
                 struct checkpoint *plan, struct error *err)
{
    if (!checkpoint_decode(snapshot, plan, err))
        return error_context(err, "cannot read the snapshot");
    uint64_t parts_end = plan->place.parts_end;
    if (parts_end < first)
        return error_set(err, "the snapshot ends at offset %" PRIu64 ", before %" PRIu64, parts_end,
                         first);
    plan->place = (struct checkpoint_place){.applied = first,
                                            .parts_end = parts_end,
                                            .synced = first,
                                            .last_offset = NO_RECORD,
                                            .crc_from = first};
    return check_first(store, first, err);
}

static bool remove_old_store(const char *root, struct commitlog *log, uint64_t first,
                             struct error *err)
{
    if (!layout_forget(root, err) || !checkpoints_clear(root, err) ||
        !commitlog_delete_from(log, 0, err))
        return false;
    commitlog_set_first(log, first);
    return true;
}

static bool write_first_checkpoint(const char *root, struct checkpoint checkpoint,
                                   struct bytes queues, struct error *err)
{
    checkpoint.queues = queues;
    struct content *encoded = checkpoint_content(&checkpoint, content_of_bytes(checkpoint.parts));
    bool ok = checkpoints_add(root, checkpoint.place.applied, encoded, err) &&
              apache_checkpoint_write(root, &checkpoint.place, 0, err);
    content_free(encoded);
    return ok;
}

bool reseed_replace_files(const char *root, struct commitlog *log, const struct checkpoint *plan,
                          struct bytes queues, struct error *err)
{
    char *path = plan_path(root);
    bool ok = checkpoint_write(path, plan, err) &&
              remove_old_store(root, log, plan->place.applied, err) &&
              write_first_checkpoint(root, *plan, queues, err);
    free(path);
    return ok;
}

static void close_descriptor(void *fd)
{
    close((int)(intptr_t)fd);
}

/* A large file takes long to free, and is freed when it is closed. So the worker closes it. */
static bool remove_plan(struct store *store, struct error *err)
{
    char *path = plan_path(store_root(store));
    int fd = store->phase == STORE_SERVING ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    bool ok = folder_remove(path, err) && folder_sync(store_root(store), err);
    if (fd >= 0)
        workers_run(store->chores, close_descriptor, NULL, (void *)(intptr_t)fd);
    free(path);
    return ok;
}

bool reseed_install(struct store *store, const struct checkpoint *plan, struct error *err)
{
    return queues_reseed(store->queues, plan->queues, err) && queues_sync_now(store->queues, err) &&
           layout_note(store_root(store), plan->place.applied, commitlog_segment_bytes(store->log),
                       err) &&
           remove_plan(store, err);
}

static bool finish_plan(struct store *store, const struct checkpoint *plan, struct error *err)
{
    const char *root = store_root(store);
    struct buffer queues = {0};
    bool ok = check_first(store, plan->place.applied, err) &&
              queues_save_as_reseeded(store->queues, store->settings, plan->queues, &queues, err) &&
              remove_old_store(root, store->log, plan->place.applied, err) &&
              write_first_checkpoint(root, *plan, buffer_bytes(&queues), err) &&
              reseed_install(store, plan, err);
    buffer_free(&queues);
    return ok;
}

/* The old store was given up already, so an empty one is as good, and is reseeded again. */
static bool start_empty(struct store *store, const char *path, struct error *err)
{
    if (err->system_code != CAUSE_DAMAGED)
        return false;
    log_warn("%s; starting with an empty log", err->text);
    return remove_old_store(store_root(store), store->log, 0, err) && folder_remove(path, err) &&
           folder_sync(store_root(store), err);
}

bool reseed_resume(struct store *store, struct error *err)
{
    char *path = plan_path(store_root(store));
    struct loaded_checkpoint loaded = {0};
    bool ok = true;
    if (file_exists(path)) {
        log_info("finishing a reseed that was cut short");
        if (checkpoint_read(path, &loaded, err))
            ok = finish_plan(store, &loaded.checkpoint, err);
        else
            ok = start_empty(store, path, err);
    }
    buffer_free(&loaded.bytes);
    free(path);
    return ok;
}
