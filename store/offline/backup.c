#include "store/offline/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "store/checkpoint/files.h"
#include "store/log/damage.h"
#include "store/log/segment_file.h"
#include "store/log/tail.h"
#include "store/offline/earlier.h"
#include "store/offline/objects.h"
#include "store/repair/layout.h"

#define STEP_BYTES (4U << 20)
#define OPEN_TRIES 5
#define CONFIG_MAX_BYTES ((size_t)1 << 30)

struct copy {
    struct backup *backup;
    struct stopped_store source;
    struct loaded_checkpoint newest;
    struct loaded_checkpoint earlier; /* For until_ms. */
    uint64_t source_end;
    struct log_anchor last;
    const struct store_folder *target;
    struct buffer step;
};

static bool changed_meanwhile(struct error *err)
{
    error_set(err, "the log was cut or replaced meanwhile");
    return error_hint(err, "try again");
}

/* Open segments outlive their deletion, so from then on retention takes nothing from the copy. */
static bool open_source(struct copy *copy, struct error *err)
{
    struct stopped_store *source = &copy->source;
    const struct checkpoint_place *place = &copy->newest.checkpoint.place;
    if (source->folder.apache_ran)
        return error_set(err, "Apache's broker ran last on %s; stop it and copy the folder",
                         source->folder.root);
    for (int i = 0; i < OPEN_TRIES; i++) {
        commitlog_free(source->log);
        source->log = NULL;
        if (!checkpoints_find(source->folder.root, UINT64_MAX, &copy->newest, err) ||
            !stopped_store_open_log(source, err))
            continue;
        if (!copy->newest.found)
            copy->newest.checkpoint.place = (struct checkpoint_place){.last_offset = NO_RECORD};
        if (place->applied >= commitlog_first(source->log))
            return true;
        error_set(err, "no checkpoint reaches the log's start");
    }
    return false;
}

static bool refuse_damage(struct commitlog *log, uint64_t offset, struct error *err)
{
    log_damage_error(log, offset, err);
    return error_hint(err, "back up another replica, or wait until the node has repaired it");
}

static bool note_last(void *arg, const struct record *record, struct error *err)
{
    (void)err;
    struct copy *copy = arg;
    copy->last = (struct log_anchor){record->offset, record->offset + record->size,
                                     record->store_ms, record_fingerprint(record)};
    return true;
}

/* A write under way ends the good records too, but has none behind it until it is finished. */
static bool find_end(struct copy *copy, struct error *err)
{
    struct commitlog *log = copy->source.log;
    const struct checkpoint_place *place = &copy->newest.checkpoint.place;
    uint64_t offset = place->applied;
    uint64_t end = log_check(log, offset, UINT64_MAX, err);
    uint64_t last_byte;
    if (!log_find_last_byte(log, end, &last_byte, err))
        return false;
    struct log_damage damage;
    uint64_t at = end;
    if (end < place->synced)
        return refuse_damage(log, end, err);
    if (log_pass_damage(log, &at, last_byte, last_byte, &damage) && damage.next.end > 0 &&
        log_check(log, end, end + 1, err) == end)
        return refuse_damage(log, damage.offset, err);
    if (place->last_offset != NO_RECORD && place->last_offset >= commitlog_first(log) &&
        log_time_at(log, place->last_offset) != place->last_ms)
        return refuse_damage(log, place->last_offset, err);
    copy->last = log_anchor_at(log, place->last_offset);
    copy->backup->first = commitlog_first(log);
    copy->backup->end = end;
    return log_walk(log, &offset, end, note_last, copy, err);
}

static bool go_back(struct copy *copy, struct error *err)
{
    struct backup *backup = copy->backup;
    copy->source_end = backup->end;
    backup->last_ms = copy->last.store_ms;
    if (!backup->until_ms)
        return true;
    backup->last_ms = MIN_OF(backup->last_ms, backup->until_ms);
    return earlier_find(&copy->source, &copy->newest, backup->until_ms, &copy->earlier,
                        &backup->end, err) &&
           count_objects_gone(&copy->earlier, &copy->newest, &backup->objects_gone, err) &&
           earlier_list_unarchived(&copy->source, &copy->earlier, backup->end, copy->source_end,
                                   &backup->unarchived_topics, err);
}

/* Checks the very bytes that it writes, which the node cannot change in between. */
static bool copy_step(struct copy *copy, const struct segment *target, uint64_t *offset,
                      struct error *err)
{
    struct commitlog *log = copy->source.log;
    struct slice slice;
    if (!commitlog_slice(log, *offset, copy->backup->end - *offset, &slice))
        return changed_meanwhile(err);
    uint64_t end = log_good_end(log, slice.bytes, *offset, *offset + STEP_BYTES);
    copy->step.size = 0;
    buffer_add(&copy->step,
               (struct bytes){slice.bytes.data, MIN_OF(end - *offset, slice.bytes.size)});
    slice_release(&slice);
    commitlog_shed_pages(log);
    struct bytes bytes = buffer_bytes(&copy->step);
    if (end == *offset || log_good_end(log, bytes, *offset, UINT64_MAX) != end)
        return refuse_damage(log, *offset, err);
    uint64_t position = *offset - target->base;
    *offset = end;
    return file_write_at(target->fd, target->path, bytes, position, err);
}

/* The last segment is sparse past the log's end, and the node allocates that when it starts. */
static bool copy_segment(struct copy *copy, uint64_t *offset, struct error *err)
{
    const struct backup *backup = copy->backup;
    struct segment target = {.base = *offset,
                             .size = commitlog_segment_bytes(copy->source.log),
                             .path = segment_path(copy->target->commitlog, *offset)};
    target.fd = open(target.path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    bool ok = (target.fd >= 0 && ftruncate(target.fd, (off_t)target.size) == 0) ||
              error_from_errno(err, errno, "cannot create %s", target.path);
    while (ok && *offset < MIN_OF(backup->end, target.base + target.size)) {
        ok = copy_step(copy, &target, offset, err);
        backup->progress(backup->arg, *offset - backup->first, backup->end - backup->first);
    }
    ok = ok && segment_sync(&target, err);
    if (target.fd >= 0)
        close(target.fd);
    free(target.path);
    return ok;
}

static bool copy_log(struct copy *copy, struct error *err)
{
    struct commitlog *log = copy->source.log;
    bool ok = folder_create(copy->target->commitlog, err);
    for (uint64_t offset = copy->backup->first; ok && offset < copy->backup->end;)
        ok = copy_segment(copy, &offset, err);
    /* With the same last record as at the start, the log has had the same history throughout. */
    struct log_anchor last = log_anchor_at(log, copy->last.offset);
    if (copy->last.end > 0 &&
        (last.store_ms != copy->last.store_ms || last.fingerprint != copy->last.fingerprint))
        return changed_meanwhile(err);
    return ok &&
           earlier_add_manifests(&copy->source, copy->source_end, copy->target->commitlog,
                                 copy->backup->last_ms, &copy->backup->end, err) &&
           folder_sync(copy->target->commitlog, err) &&
           layout_note(copy->target->root, copy->backup->first, commitlog_segment_bytes(log), err);
}

static bool add_checkpoint(const struct store_folder *target, struct checkpoint *checkpoint,
                           uint64_t log_end, struct error *err)
{
    struct buffer encoded = {0};
    checkpoint->place.synced = log_end;
    checkpoint_encode(checkpoint, &encoded);
    struct content *content = content_of_buffer(&encoded);
    bool ok = checkpoints_add(target->root, checkpoint->place.applied, content, err);
    content_free(content);
    return ok;
}

bool backup_add_checkpoint(const struct store_folder *target, struct checkpoint *checkpoint,
                           uint64_t log_end, struct error *err)
{
    return add_checkpoint(target, checkpoint, log_end, err) &&
           checkpoints_back_up(target->root, checkpoint->place.applied, err);
}

/* With its time, by which a node knows a file of Apache's that it has taken over already. */
static bool copy_file(const char *from, const char *to, struct error *err)
{
    struct stat status;
    if (stat(from, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    struct buffer content = {0};
    bool is_read = file_read(from, CONFIG_MAX_BYTES, &content, err);
    bool ok = is_read ? file_replace(to, buffer_bytes(&content), err) : err->system_code == ENOENT;
    buffer_free(&content);
    struct timespec times[] = {status.st_atim, status.st_mtim};
    return ok &&
           (!is_read ||
            (chmod(to, status.st_mode & 0777) == 0 && utimensat(AT_FDCWD, to, times, 0) == 0) ||
            error_from_errno(err, errno, "cannot set the mode and time of %s", to));
}

static bool copy_config(const struct copy *copy, struct error *err)
{
    char *from = text_format("%s/config", copy->source.folder.root);
    char *to = text_format("%s/config", copy->target->root);
    struct name_list list;
    bool ok = folder_list(from, &list, err) && folder_create(to, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        char *old = text_format("%s/%s", from, list.names[i]);
        char *new = text_format("%s/%s", to, list.names[i]);
        ok = copy_file(old, new, err);
        free(new);
        free(old);
    }
    name_list_free(&list);
    free(to);
    free(from);
    return ok;
}

static bool publish(const char *draft, const char *target, struct error *err)
{
    if (!folder_sync(draft, err))
        return false;
    if (rename(draft, target) != 0)
        return error_from_errno(err, errno, "cannot rename %s to %s", draft, target);
    char *parent = text_format("%s/..", target);
    bool ok = folder_sync(parent, err);
    free(parent);
    return ok;
}

static bool fill_draft(const char *target, char *draft, backup_filler fill, void *arg,
                       struct error *err)
{
    if (file_exists(target))
        return error_set(err, "%s exists already; name a new folder", target);
    if (file_exists(draft))
        return error_set(err,
                         "%s exists already, from a copy that was interrupted or still runs; "
                         "delete it, or name a new folder",
                         draft);
    struct store_settings where = {.root_path = draft, .commitlog_path = ""};
    struct store_folder folder = {0};
    bool ok = store_folder_open(&folder, &where, err) && fill(arg, &folder, err) &&
              store_folder_stamp(&folder, err) && publish(draft, target, err);
    store_folder_close(&folder);
    struct error ignored;
    if (!ok)
        (void)folder_remove(draft, &ignored);
    return ok;
}

bool backup_make_folder(const char *path, backup_filler fill, void *arg, struct error *err)
{
    char *target = text_duplicate(path);
    for (size_t size = strlen(target); size > 1 && target[size - 1] == '/';)
        target[--size] = '\0';
    char *draft = text_format("%s" DRAFT_SUFFIX, target);
    bool ok = *target ? fill_draft(target, draft, fill, arg, err)
                      : error_set(err, "the new folder needs a name");
    free(draft);
    free(target);
    return ok;
}

/* With these, a restore can go back to an earlier time. The node may delete one meanwhile. */
static bool copy_older_checkpoint(void *arg, const char *path, struct error *err)
{
    const struct copy *copy = arg;
    const struct loaded_checkpoint *last = copy->backup->until_ms ? &copy->earlier : &copy->newest;
    struct loaded_checkpoint loaded = {0};
    struct checkpoint_place *place = &loaded.checkpoint.place;
    struct error left_out;
    bool ok = true;
    if (checkpoint_read(path, &loaded, &left_out) && place->applied >= copy->backup->first &&
        place->applied < last->checkpoint.place.applied && place->parts_end <= copy->backup->end)
        ok = add_checkpoint(copy->target, &loaded.checkpoint, copy->backup->end, err);
    buffer_free(&loaded.bytes);
    return ok;
}

/* The archive goes first, as the node may let its oldest objects go. The log is held open. */
static bool write_copy(void *arg, const struct store_folder *target, struct error *err)
{
    struct copy *copy = arg;
    copy->target = target;
    struct backup *backup = copy->backup;
    struct loaded_checkpoint *last = backup->until_ms ? &copy->earlier : &copy->newest;
    bool ok = copy_config(copy, err) &&
              copy_objects(&copy->source, &copy->newest, target->root, &backup->objects, err) &&
              count_shared_objects(&copy->source, &copy->newest, &backup->shared_objects, err) &&
              copy_log(copy, err) &&
              checkpoints_visit(copy->source.folder.root, copy_older_checkpoint, copy, err) &&
              (!last->found || backup_add_checkpoint(target, &last->checkpoint, backup->end, err));
    copy->target = NULL;
    return ok;
}

bool backup_store(struct backup *backup, struct error *err)
{
    struct copy copy = {.backup = backup};
    bool ok = stopped_store_find(&copy.source, backup->root, backup->commitlog, false, err) &&
              open_source(&copy, err) && find_end(&copy, err) && go_back(&copy, err) &&
              backup_make_folder(backup->target, write_copy, &copy, err);
    stopped_store_close(&copy.source);
    buffer_free(&copy.newest.bytes);
    buffer_free(&copy.earlier.bytes);
    buffer_free(&copy.step);
    return ok;
}
