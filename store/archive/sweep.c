/* Keeps the folder in step with the catalog: removes the files that have expired or that no
 * manifest came to name, and takes in those that were fetched from elsewhere. */
#include "store/archive/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/archive/folder.h"
#include "store/archive/reader.h"
#include "store/checkpoint/checkpointer.h"
#include "store/log/reclaimer.h"

#define CHECKPOINT_WAIT_MS 20
#define LAST_RETRY_MS 600000

struct sweep_job {
    struct archive *archive;
    struct catalog_view *view;
    struct reclaimer *reclaimer;
    uint64_t origin;
    int64_t origin_ms;
    uint64_t decided_end; /* No manifest to come can name an object that starts before it. */
    size_t strangers;
    bool ok;
    struct error err;
};

static bool is_listed(const struct catalog_view *view, const struct object_id *id)
{
    for (size_t i = catalog_view_seek(view, id->log_first);
         i < view->count && view->objects[i].summary.id.log_first == id->log_first; i++)
        if (object_id_compare(&view->objects[i].summary.id, id) == 0)
            return true;
    return false;
}

/* A store that has lost its checkpoints or its log has a catalog that starts afresh. The objects
 * from before may be all that is left of their messages, so only this catalog's own may go. */
static bool is_leftover(const struct sweep_job *job, const struct object_id *id)
{
    struct error err;
    struct object *object = object_open(job->view->folder, id, &err);
    int64_t oldest_ms = object ? object_summary(object)->oldest_ms : -1;
    object_close(object);
    if (id->log_first >= job->origin && id->log_first < job->decided_end)
        return object ? oldest_ms >= job->origin_ms : is_object_fault(&err);
    /* Should a manifest yet name it, it is written again from the log. */
    return object && id->log_first >= job->decided_end &&
           oldest_ms == log_time_at(job->archive->store->log, id->log_first);
}

static bool remove_object(struct sweep_job *job, const char *name)
{
    struct archive_backend *folder = job->view->folder;
    char *path = text_format("%s/%s", folder->location, name);
    int held = reclaimer_hold(path);
    free(path);
    bool ok = folder->calls->remove(folder, name, &job->err);
    reclaimer_take(job->reclaimer, held);
    return ok;
}

static void sweep(void *arg)
{
    struct sweep_job *job = arg;
    struct archive_backend *folder = job->view->folder;
    struct name_list names = {0};
    job->ok =
        folder->calls->clean(folder, &job->err) && folder_list(folder->location, &names, &job->err);
    for (size_t i = 0; job->ok && i < names.count && !job->archive->is_cancelled; i++) {
        struct object_id id;
        if (!object_name_parse(names.names[i], &id) || is_listed(job->view, &id))
            continue;
        if (is_leftover(job, &id))
            job->ok = remove_object(job, names.names[i]);
        else
            job->strangers += id.log_first < job->decided_end;
    }
    name_list_free(&names);
}

static void swept(void *arg)
{
    struct sweep_job *job = arg;
    struct archive *archive = job->archive;
    if (!job->ok) {
        log_warn("cannot tidy the archive: %s", job->err.text);
        archive->sweep_is_due = true;
        archive->sweep_wait_ms =
            MIN_OF(2 * archive->sweep_wait_ms + CHECKPOINT_WAIT_MS, LAST_RETRY_MS);
        archive->sweep_rests_ms = steady_ms() + archive->sweep_wait_ms;
    }
    if (job->strangers > archive->strangers)
        log_warn(
            "%s has %zu objects that this store's catalog never knew; they are not served, and "
            "stay until you restore from them or delete them",
            archive->folder->location, job->strangers);
    archive->strangers = job->strangers;
    catalog_view_release(job->view);
    free(job);
    archive_chore_done(archive);
}

bool sweep_start(struct archive *archive)
{
    struct store *store = archive->store;
    if (!archive->sweep_is_due || steady_ms() < archive->sweep_rests_ms || archive->written ||
        store->ends.applied < archive->appended_until)
        return false;
    /* Else a crash could bring back a catalog that names the file. */
    if (checkpointer_durable_end(store) < archive->removed_until) {
        store_checkpoint_soon(store);
        archive_look_within(archive, CHECKPOINT_WAIT_MS);
        return false;
    }
    archive->sweep_is_due = false;
    struct sweep_job *job = NEW(struct sweep_job);
    *job = (struct sweep_job){archive,         catalog_view_take(archive), archive->reclaimer,
                              archive->origin, archive->origin_ms,         archive->end};
    archive_run_chore(archive, sweep, swept, job);
    return true;
}

static void remove_fetches(void *arg)
{
    struct error err;
    if (!archive_folder_remove_ending(arg, FETCHED_SUFFIX, &err))
        log_warn("cannot tidy the archive: %s", err.text);
}

void sweep_old_fetches(struct archive *archive)
{
    archive_run_aside(archive, remove_fetches, NULL, archive->folder);
}

struct adoption {
    struct archive *archive;
    struct object_id id;
    void (*done)(void *arg, const struct error *err);
    void *arg;
    bool ok;
    struct error err;
};

static bool put_in_place(const char *folder, const char *from, const char *to, struct error *err)
{
    int fd = open(from, O_WRONLY | O_CLOEXEC);
    bool ok = (fd >= 0 && fdatasync(fd) == 0 && rename(from, to) == 0) ||
              error_from_errno(err, errno, "cannot put %s in place", from);
    if (fd >= 0)
        close(fd);
    return ok && folder_sync(folder, err);
}

static void adopt(void *arg)
{
    struct adoption *job = arg;
    const char *folder = job->archive->folder->location;
    struct archive_backend *fetched = archive_folder_with_suffix(folder, FETCHED_SUFFIX);
    char name[OBJECT_NAME_BYTES];
    object_name(&job->id, name);
    char *to = text_format("%s/%s", folder, name);
    char *from = text_format("%s" FETCHED_SUFFIX, to);
    job->ok =
        object_check(fetched, &job->id, &job->err) && put_in_place(folder, from, to, &job->err);
    if (!job->ok)
        (void)unlink(from);
    fetched->calls->free(fetched);
    free(from);
    free(to);
}

static void adopted(void *arg)
{
    struct adoption *job = arg;
    struct archive *archive = job->archive;
    if (job->ok) {
        archive_reader_forget_blocks(archive->reader);
        catalog_mark_readable(archive, &job->id);
        archive->sweep_is_due |= !catalog_entry_of(archive, &job->id);
    }
    job->done(job->arg, job->ok ? NULL : &job->err);
    free(job);
}

void archive_adopt(struct store *store, const struct object_id *id,
                   void (*done)(void *arg, const struct error *err), void *arg)
{
    struct adoption *job = NEW(struct adoption);
    *job = (struct adoption){store->archive, *id, done, arg};
    archive_run_aside(store->archive, adopt, adopted, job);
}
