#include "store/offline/objects.h"

#include <errno.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/table.h"
#include "store/archive/archive.h"

struct object_walk {
    const struct stopped_store *store;
    struct archive_backend *folder;
    struct archive_backend *target;
    struct inspection *inspection;
    uint64_t count;
};

static bool visit_catalog(const struct loaded_checkpoint *loaded,
                          bool (*visit)(void *, const struct archive_entry *, struct error *),
                          void *arg, struct error *err)
{
    return !loaded->found || archive_saved_visit(loaded->checkpoint.parts, visit, arg, err);
}

static bool add_name(void *names, const struct archive_entry *entry, struct error *err)
{
    (void)err;
    char name[OBJECT_NAME_BYTES];
    object_name(&entry->summary.id, name);
    if (!entry->is_shared)
        table_put(names, bytes_of(name), names);
    return true;
}

bool count_objects_gone(const struct loaded_checkpoint *older,
                        const struct loaded_checkpoint *newer, uint64_t *gone, struct error *err)
{
    struct table before = {0}, after = {0};
    bool ok =
        visit_catalog(older, add_name, &before, err) && visit_catalog(newer, add_name, &after, err);
    TABLE_FOREACH (at, &before)
        *gone += !table_get(&after, at.key);
    table_clear(&before, NULL);
    table_clear(&after, NULL);
    return ok;
}

static bool count_if_shared(void *arg, const struct archive_entry *entry, struct error *err)
{
    (void)err;
    struct object_walk *walk = arg;
    walk->count +=
        entry->is_shared && entry->summary.id.log_first < commitlog_first(walk->store->log);
    return true;
}

bool count_shared_objects(const struct stopped_store *store,
                          const struct loaded_checkpoint *checkpoint, uint64_t *count,
                          struct error *err)
{
    struct object_walk walk = {store};
    bool ok = visit_catalog(checkpoint, count_if_shared, &walk, err);
    *count = walk.count;
    return ok;
}

static bool is_needed(const struct object_walk *walk, const struct archive_entry *entry)
{
    return !entry->is_shared && entry->summary.id.log_first < commitlog_first(walk->store->log);
}

/* A node deletes an object only once a checkpoint says that it has gone. */
static bool has_expired(const struct stopped_store *store, const char *name)
{
    struct loaded_checkpoint newest = {0};
    struct table names = {0};
    struct error counts_as_missing;
    bool ok = checkpoints_find(store->folder.root, UINT64_MAX, &newest, &counts_as_missing) &&
              newest.found && visit_catalog(&newest, add_name, &names, &counts_as_missing) &&
              !table_get(&names, bytes_of(name));
    table_clear(&names, NULL);
    buffer_free(&newest.bytes);
    return ok;
}

static bool inspect_object(void *arg, const struct archive_entry *entry, struct error *err)
{
    (void)err;
    struct object_walk *walk = arg;
    struct error why;
    if (!is_needed(walk, entry))
        return true;
    if (object_check(walk->folder, &entry->summary.id, &why))
        walk->count++;
    else
        walk->inspection->problem(walk->inspection->arg, &why);
    return true;
}

bool inspect_objects(const struct stopped_store *store, struct inspection *inspection,
                     uint64_t *good, struct error *err)
{
    struct loaded_checkpoint newest = {0};
    struct object_walk walk = {store, archive_folder_of_store(store->folder.root),
                               .inspection = inspection};
    bool ok = checkpoints_find(store->folder.root, UINT64_MAX, &newest, err) &&
              visit_catalog(&newest, inspect_object, &walk, err);
    *good = walk.count;
    walk.folder->calls->free(walk.folder);
    buffer_free(&newest.bytes);
    return ok;
}

static bool copy_object(void *arg, const struct archive_entry *entry, struct error *err)
{
    struct object_walk *walk = arg;
    char name[OBJECT_NAME_BYTES];
    object_name(&entry->summary.id, name);
    if (!is_needed(walk, entry))
        return true;
    if (object_copy(walk->folder, walk->target, &entry->summary.id, err) &&
        object_check(walk->target, &entry->summary.id, err)) {
        walk->count++;
        return true;
    }
    if (err->system_code == ENOENT && has_expired(walk->store, name))
        return true;
    if (err->system_code != ENOENT && err->system_code != CAUSE_DAMAGED)
        return false;
    error_set(err, "%s/%s is %s", walk->folder->location, name,
              err->system_code == ENOENT ? "missing" : "damaged");
    return error_hint(err, "back up another replica, or wait until the node has fetched it");
}

/* A catalog that began afresh does not name them, and they may be all that is left of their
 * messages. No node repairs them, so a damaged one is copied as it is. */
static bool copy_older_than_catalog(struct object_walk *walk,
                                    const struct loaded_checkpoint *checkpoint, struct error *err)
{
    uint64_t origin;
    struct name_list files = {0};
    bool ok = archive_saved_origin(checkpoint->found ? checkpoint->checkpoint.parts : NO_BYTES,
                                   &origin, err) &&
              folder_list(walk->folder->location, &files, err);
    for (size_t i = 0; ok && i < files.count; i++) {
        struct archive_entry entry = {0};
        if (!object_name_parse(files.names[i], &entry.summary.id) ||
            entry.summary.id.log_end > origin || !is_needed(walk, &entry))
            continue;
        ok = object_copy(walk->folder, walk->target, &entry.summary.id, err);
        walk->count += ok;
    }
    name_list_free(&files);
    return ok;
}

bool copy_objects(const struct stopped_store *store, const struct loaded_checkpoint *checkpoint,
                  const char *target_root, uint64_t *copied, struct error *err)
{
    struct object_walk walk = {store, archive_folder_of_store(store->folder.root),
                               archive_folder_of_store(target_root)};
    bool ok = visit_catalog(checkpoint, copy_object, &walk, err) &&
              copy_older_than_catalog(&walk, checkpoint, err);
    *copied = walk.count;
    walk.folder->calls->free(walk.folder);
    walk.target->calls->free(walk.target);
    return ok;
}
