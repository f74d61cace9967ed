/* An object is deleted if all of this holds:
 *
 * 1. One of our own log's writers made it.
 * 2. No other history in the folder may need it. What two histories share, neither deletes.
 * 3. Neither the catalog nor the oldest point that we keep names it.
 * 4. It lies before that point's end, so no later point names it, and no upload is making it.
 * 5. It lies after the catalog's origin. A catalog that began afresh cannot say that it has
 * expired.
 *
 * That covers what has expired, and what a crash or a deposed master has left. */
#include "store/bucket/sweep.h"

#include <errno.h>

#include "common/memory.h"

struct sweep_pass {
    struct bucket_sweep *sweep;
    struct restore_point oldest; /* Empty while our points do not reach back over the window. */
    const char *kind;
    size_t folder_size;
    struct object_set seen;
    bool ok;
    struct error *err;
};

static bool is_ours(const struct bucket_sweep *sweep, const struct point_name *name)
{
    return lineage_has_mark(&sweep->lineage, name->writer, name->mark);
}

/* Those that this master has published since the sweep was given the catalog. */
static void drop_later_points(const struct bucket_sweep *sweep, struct point_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->names[i].writer != sweep->writer || is_ours(sweep, &list->names[i]))
            list->names[kept++] = list->names[i];
    list->count = kept;
}

/* The place of a mark in our log, as points need not arrive in that order. */
static bool comes_before(const struct lineage *lineage, const struct point_name *a,
                         const struct point_name *b)
{
    if (a->writer == b->writer)
        return a->mark < b->mark;
    size_t i = 0;
    while (lineage->runs[i].writer != a->writer && lineage->runs[i].writer != b->writer)
        i++;
    return lineage->runs[i].writer == a->writer;
}

/* Our last point from before the window, or NULL. */
static const struct point_name *oldest_to_keep(const struct bucket_sweep *sweep,
                                               const struct point_list *list)
{
    const struct point_name *newest = NULL;
    const struct point_name *oldest = NULL;
    for (size_t i = list->count; i > 0; i--) {
        const struct point_name *name = &list->names[i - 1];
        if (!is_ours(sweep, name) || name->written_ms < 0)
            continue;
        if (!newest)
            newest = name;
        if (name->written_ms < newest->written_ms - sweep->window_ms &&
            (!oldest || comes_before(&sweep->lineage, oldest, name)))
            oldest = name;
    }
    return oldest;
}

static bool spares(const struct bucket_sweep *sweep, uint64_t writer)
{
    return sweep->spares_inherited && writer != sweep->writer;
}

static bool sweep_points(struct sweep_pass *pass, const struct point_list *list)
{
    struct bucket_sweep *sweep = pass->sweep;
    const struct point_name *oldest = oldest_to_keep(sweep, list);
    if (!oldest)
        return true;
    if (!point_get(sweep->bucket, oldest, &pass->oldest, pass->err))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        const struct point_name *name = &list->names[i];
        if (!is_ours(sweep, name) || spares(sweep, name->writer) ||
            point_tips_have_mark(&sweep->others, name) ||
            !comes_before(&sweep->lineage, name, oldest))
            continue;
        if (!point_delete(sweep->bucket, name, pass->err))
            return false;
        sweep->deleted++;
    }
    return true;
}

static bool may_delete(const struct sweep_pass *pass, const struct object_id *id)
{
    const struct bucket_sweep *sweep = pass->sweep;
    if (id->log_end > pass->oldest.log_end || id->log_first < sweep->origin)
        return false;
    /* A local object's name tells nothing of its writer. */
    if (strcmp(pass->kind, BUCKET_LOCAL_OBJECTS) == 0)
        return !sweep->spares_inherited && sweep->others.count == 0 &&
               !object_set_has(&sweep->local_objects, id) &&
               !object_set_has(&pass->oldest.local_objects, id);
    for (size_t i = 0; i < sweep->others.count; i++)
        if (lineage_may_need(&sweep->others.points[i].lineage, id))
            return false;
    return lineage_wrote(&sweep->lineage, id) &&
           !spares(sweep, id->attempt >> ATTEMPT_COUNTER_BITS) &&
           !object_set_has(&sweep->objects, id) && !object_set_has(&pass->oldest.objects, id);
}

static void visit_entry(void *arg, const struct s3_entry *entry)
{
    struct sweep_pass *pass = arg;
    struct s3 *s3 = bucket_client(pass->sweep->bucket);
    struct object_id id;
    if (!object_name_parse(entry->key + pass->folder_size, &id))
        return;
    if (!entry->upload_id)
        object_set_add(&pass->seen, &id);
    if (!pass->ok || !may_delete(pass, &id))
        return;
    pass->ok = entry->upload_id ? s3_abort(s3, entry->key, entry->upload_id, pass->err)
                                : s3_delete(s3, entry->key, pass->err);
    pass->sweep->deleted += pass->ok;
}

static bool sweep_folder(struct sweep_pass *pass, const char *kind)
{
    struct s3 *s3 = bucket_client(pass->sweep->bucket);
    char *folder = bucket_key(pass->sweep->bucket, kind, "");
    pass->kind = kind;
    pass->folder_size = strlen(folder);
    pass->seen.count = 0;
    bool ok = s3_list(s3, folder, S3_OBJECTS, visit_entry, pass, pass->err) &&
              s3_list(s3, folder, S3_UNFINISHED_UPLOADS, visit_entry, pass, pass->err);
    free(folder);
    object_set_sort(&pass->seen);
    return ok && pass->ok;
}

/* One that is not there yet, or is damaged, is the archive's to write or repair first. */
static bool copy_local_objects(struct sweep_pass *pass)
{
    const struct bucket_sweep *sweep = pass->sweep;
    struct archive_backend *copies = bucket_backend_new(sweep->bucket, BUCKET_LOCAL_OBJECTS);
    bool ok = true;
    for (size_t i = 0; ok && i < sweep->local_objects.count; i++) {
        const struct object_id *id = &sweep->local_objects.ids[i];
        ok = object_set_has(&pass->seen, id) ||
             (object_check(sweep->local, id, pass->err) &&
              object_copy(sweep->local, copies, id, pass->err)) ||
             pass->err->system_code == ENOENT || pass->err->system_code == CAUSE_DAMAGED;
    }
    copies->calls->free(copies);
    return ok;
}

bool bucket_sweep_run(struct bucket_sweep *sweep, struct error *err)
{
    struct sweep_pass pass = {sweep, .ok = true, .err = err};
    struct point_list list;
    object_set_sort(&sweep->objects);
    object_set_sort(&sweep->local_objects);
    bool ok = points_list(sweep->bucket, &list, err);
    drop_later_points(sweep, &list);
    ok = ok && points_find_tips(sweep->bucket, &list, &sweep->lineage, &sweep->others, err) &&
         sweep_points(&pass, &list) && sweep_folder(&pass, BUCKET_OBJECTS);
    for (size_t i = 0; ok && i < sweep->objects.count; i++)
        if (!object_set_has(&pass.seen, &sweep->objects.ids[i]))
            object_set_add(&sweep->missing, &sweep->objects.ids[i]);
    ok = ok && sweep_folder(&pass, BUCKET_LOCAL_OBJECTS) && copy_local_objects(&pass);
    object_set_free(&pass.seen);
    point_free(&pass.oldest);
    free(list.names);
    return ok;
}

void bucket_sweep_free(struct bucket_sweep *sweep)
{
    lineage_free(&sweep->lineage);
    object_set_free(&sweep->objects);
    object_set_free(&sweep->local_objects);
    object_set_free(&sweep->missing);
    point_tips_free(&sweep->others);
}
