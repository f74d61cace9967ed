#include "node/bucket/sweeper.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "node/bucket/outcome.h"
#include "store/archive/archive.h"
#include "store/archive/catalog.h"
#include "store/bucket/sweep.h"

#define REST_MAX_MS 3600000
#define RETRY_MS 60000

struct sweeper {
    struct store *store;
    const struct bucket_settings *settings;
    const struct identity *identity;
    struct bucket *bucket;
    struct workers *workers;
    bool is_leading;
    int64_t next_ms;
    bool is_hurried;
    struct error failure;
    char *other_copy;

    /* While is_sweeping, a worker owns these. */
    bool is_sweeping;
    struct bucket_sweep sweep;
    bool is_swept;
    struct error sweep_error;
};

struct sweeper *sweeper_new(struct store *store, const struct bucket_settings *settings,
                            const struct identity *identity, struct bucket *bucket,
                            struct workers *workers)
{
    struct sweeper *sweeper = NEW(struct sweeper);
    *sweeper = (struct sweeper){store, settings, identity, bucket, workers};
    return sweeper;
}

void sweeper_lead(struct sweeper *sweeper)
{
    sweeper->is_leading = true;
    sweeper->next_ms = 0;
}

void sweeper_step_down(struct sweeper *sweeper)
{
    sweeper->is_leading = false;
    sweeper->failure = (struct error){0};
    free(sweeper->other_copy);
    sweeper->other_copy = NULL;
}

static void run_sweep(void *arg)
{
    struct sweeper *sweeper = arg;
    sweeper->is_swept = bucket_sweep_run(&sweeper->sweep, &sweeper->sweep_error);
}

static void note_other_copy(struct sweeper *sweeper)
{
    const struct point_tips *tips = &sweeper->sweep.others;
    char *other = NULL;
    if (tips->count > 0)
        other = text_format("another copy of this group, at %s, has written %s/%s/" BUCKET_POINTS
                            "%010" PRIx64 "/, so nothing that the two share is deleted",
                            tips->points[0].node, bucket_url(sweeper->bucket),
                            sweeper->sweep.lineage.folder, tips->points[0].name.writer);
    if (other && !sweeper->other_copy)
        log_warn("%s", other);
    free(sweeper->other_copy);
    sweeper->other_copy = other;
}

static void note_missing(struct sweeper *sweeper, const struct object_id *id)
{
    char name[OBJECT_NAME_BYTES];
    struct error why;
    object_name(id, name);
    error_set(&why, "%s lacks the object %s", bucket_url(sweeper->bucket), name);
    archive_note_unreadable(sweeper->store, id, &why);
}

static void sweep_done(void *arg)
{
    struct sweeper *sweeper = arg;
    struct bucket_sweep *sweep = &sweeper->sweep;
    int64_t rest_ms = MIN_OF(sweep->window_ms / 2, REST_MAX_MS);
    sweeper->is_sweeping = false;
    sweeper->next_ms = steady_ms() + (sweeper->is_swept ? rest_ms : MIN_OF(rest_ms, RETRY_MS));
    if (sweeper->is_leading) {
        note_outcome(&sweeper->failure, sweeper->is_swept, &sweeper->sweep_error,
                     "clean up the bucket");
        if (sweeper->is_swept)
            note_other_copy(sweeper);
        for (size_t i = 0; i < sweep->missing.count; i++)
            note_missing(sweeper, &sweep->missing.ids[i]);
    }
    if (sweep->deleted > 0)
        log_info("deleted %zu objects and restore points from the bucket", sweep->deleted);
    bucket_sweep_free(sweep);
}

void sweeper_hurry(struct sweeper *sweeper)
{
    sweeper->is_hurried = true;
}

void sweeper_start_if_due(struct sweeper *sweeper, const struct lineage *lineage, uint64_t writer)
{
    if (sweeper->is_sweeping || (steady_ms() < sweeper->next_ms && !sweeper->is_hurried))
        return;
    sweeper->is_hurried = false;
    const struct store *store = sweeper->store;
    const struct bucket_settings *settings = sweeper->settings;
    /* Within two intervals every live copy of the group has shown itself by a point. */
    int64_t window_ms = MAX_OF(settings->restore_window_ms, 2 * settings->interval_ms);
    struct bucket_sweep *sweep = &sweeper->sweep;
    *sweep = (struct bucket_sweep){sweeper->bucket, archive_backend_of(store, false), window_ms,
                                   lineage_copy(lineage), writer};
    sweep->origin = archive_status(store).origin;
    /* No client finds such a node. It is a backup that is being tried out, and the group that it
     * was copied from may only be stopped. */
    sweep->spares_inherited = !*sweeper->identity->nameservers;
    struct catalog_view *catalog = archive_catalog(store);
    object_sets_add_catalog(catalog, 0, &sweep->objects, &sweep->local_objects);
    catalog_view_release(catalog);
    sweeper->is_sweeping = true;
    workers_run(sweeper->workers, run_sweep, sweep_done, sweeper);
}

void sweeper_free(struct sweeper *sweeper)
{
    if (sweeper)
        free(sweeper->other_copy);
    free(sweeper);
}

const struct error *sweeper_failure(const struct sweeper *sweeper)
{
    static const struct error none;
    return sweeper ? &sweeper->failure : &none;
}

const char *sweeper_other_copy(const struct sweeper *sweeper)
{
    return sweeper ? sweeper->other_copy : NULL;
}
