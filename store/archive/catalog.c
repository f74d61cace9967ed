/* The list of the archive's objects, and what is known to be wrong with them. */
#include "store/archive/state.h"

#include <errno.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/archive/reader.h"

static size_t place_of(const struct archive *archive, const struct object_id *id)
{
    size_t low = 0, high = archive->count;
    /* Objects come in order, and a start adds them all. */
    if (high > 0 && object_id_compare(&archive->entries[high - 1].shown.summary.id, id) < 0)
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (object_id_compare(&archive->entries[middle].shown.summary.id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct catalog_entry *catalog_entry_of(const struct archive *archive, const struct object_id *id)
{
    size_t at = place_of(archive, id);
    bool is_there =
        at < archive->count && object_id_compare(&archive->entries[at].shown.summary.id, id) == 0;
    return is_there ? &archive->entries[at] : NULL;
}

static void forget_view(struct archive *archive)
{
    catalog_view_release(archive->view);
    archive->view = NULL;
}

void catalog_insert(struct archive *archive, struct archive_entry entry)
{
    if (archive->count == archive->capacity) {
        archive->capacity += archive->capacity / 2 + 16;
        archive->entries =
            reallocate(archive->entries, archive->capacity, sizeof *archive->entries);
    }
    size_t at = place_of(archive, &entry.summary.id);
    memmove(archive->entries + at + 1, archive->entries + at,
            (archive->count++ - at) * sizeof *archive->entries);
    archive->entries[at] = (struct catalog_entry){entry};
    archive->stored_bytes += entry.summary.stored_bytes;
    forget_view(archive);
}

void catalog_remove(struct archive *archive, const struct object_id *id)
{
    struct catalog_entry *entry = catalog_entry_of(archive, id);
    if (!entry)
        return;
    archive->stored_bytes -= entry->shown.summary.stored_bytes;
    archive->unreadable_count -= entry->shown.is_unreadable;
    free(entry->review.witness);
    memmove(entry, entry + 1,
            (size_t)(archive->entries + --archive->count - entry) * sizeof *entry);
    forget_view(archive);
}

void catalog_clear(struct archive *archive)
{
    for (size_t i = 0; i < archive->count; i++)
        free(archive->entries[i].review.witness);
    free(archive->entries);
    archive->entries = NULL;
    archive->count = archive->capacity = archive->unreadable_count = 0;
    archive->stored_bytes = 0;
    forget_view(archive);
}

size_t archive_count(const struct store *store)
{
    return store->archive->count;
}

struct archive_entry archive_entry_at(const struct store *store, size_t index)
{
    INVARIANT(index < store->archive->count);
    return store->archive->entries[index].shown;
}

size_t archive_seek(const struct store *store, uint64_t log_offset)
{
    const struct archive *archive = store->archive;
    size_t at = place_of(archive, &(struct object_id){log_offset});
    while (at > 0 && archive->entries[at - 1].shown.summary.id.log_end > log_offset)
        at--;
    return at;
}

bool archive_may_hold(const struct store *store, uint64_t offset)
{
    size_t at = archive_seek(store, offset);
    return at < store->archive->count &&
           store->archive->entries[at].shown.summary.id.log_first <= offset;
}

bool archive_find(const struct store *store, const struct object_id *id,
                  struct archive_entry *entry)
{
    const struct catalog_entry *found = catalog_entry_of(store->archive, id);
    if (found)
        *entry = found->shown;
    return found != NULL;
}

void archive_on_unreadable(struct store *store,
                           void (*heard)(void *arg, const struct object_id *id), void *arg)
{
    store->archive->heard = heard;
    store->archive->heard_arg = arg;
}

void archive_note_unreadable(struct store *store, const struct object_id *id,
                             const struct error *why)
{
    struct archive *archive = store->archive;
    struct catalog_entry *entry = catalog_entry_of(archive, id);
    if (!entry || entry->shown.is_unreadable)
        return;
    /* Its footer may be cached from before it was replaced. */
    archive_reader_forget_blocks(archive->reader);
    bool can_be_copied = false;
    struct recent_manifest *recent;
    STAILQ_FOREACH (recent, &archive->recent, link) {
        if (recent->is_shared || recent->stretch.log_first != id->log_first ||
            id->log_first < store->ends.first)
            continue;
        recent->is_copied = false;
        can_be_copied = true;
    }
    archive_look_soon(archive);
    if (can_be_copied && why->system_code == ENOENT)
        return;
    log_error("%s", why->text);
    entry->shown.is_unreadable = true;
    entry->recheck_ms = 0;
    archive->unreadable_count++;
    if (archive->heard)
        archive->heard(archive->heard_arg, id);
}

void catalog_mark_readable(struct archive *archive, const struct object_id *id)
{
    struct catalog_entry *entry = catalog_entry_of(archive, id);
    if (!entry || !entry->shown.is_unreadable)
        return;
    char name[OBJECT_NAME_BYTES];
    object_name(id, name);
    log_info("the archive's object %s is whole again", name);
    entry->shown.is_unreadable = false;
    entry->review.not_before_ms = 0;
    if (--archive->unreadable_count == 0)
        archive->status.read_failure = (struct error){0};
}

struct catalog_view *catalog_view_take(struct archive *archive)
{
    if (!archive->view) {
        struct catalog_view *view =
            allocate(sizeof *view + archive->count * sizeof view->objects[0]);
        *view = (struct catalog_view){1, archive->folder, archive->shared, archive->count};
        for (size_t i = 0; i < archive->count; i++) {
            const struct archive_entry *entry = &archive->entries[i].shown;
            view->objects[i] = (struct listed_object){entry->summary.id, entry->summary.oldest_ms,
                                                      entry->summary.newest_ms, entry->is_shared};
        }
        archive->view = view;
    }
    archive->view->references++;
    return archive->view;
}

void catalog_view_release(struct catalog_view *view)
{
    if (view && --view->references == 0)
        free(view);
}

size_t catalog_view_seek(const struct catalog_view *view, uint64_t log_offset)
{
    size_t low = 0, high = view->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (view->objects[middle].id.log_end <= log_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t catalog_view_stretch_first(const struct catalog_view *view, size_t index)
{
    return catalog_view_seek(view, view->objects[index].id.log_first);
}

size_t catalog_view_stretch_end(const struct catalog_view *view, size_t index)
{
    return catalog_view_seek(view, view->objects[index].id.log_end);
}

struct object *catalog_view_open(const struct catalog_view *view, size_t index,
                                 struct block_cache *cache, struct error *err)
{
    const struct listed_object *listed = &view->objects[index];
    struct archive_backend *backend = listed->is_shared ? view->shared : view->folder;
    if (backend)
        return object_open_cached(backend, &listed->id, cache, err);
    error_set(err, "these messages are in a bucket, and this node has no archiveUrl");
    return NULL;
}

bool is_object_fault(const struct error *err)
{
    return err->system_code == CAUSE_DAMAGED || err->system_code == ENOENT;
}
