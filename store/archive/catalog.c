/* The list of the archive's objects, and what is known to be wrong with them. */
#include "store/archive/state.h"

#include <errno.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/archive/reader.h"

static size_t place_of(const struct archive *archive, const struct object_id *id)
{
    const struct archive_entry *objects = archive->catalog->objects;
    size_t low = 0, high = archive->catalog->count;
    /* Objects mostly come in order. */
    if (high > 0 && object_id_compare(&objects[high - 1].summary.id, id) < 0)
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (object_id_compare(&objects[middle].summary.id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct catalog_entry *catalog_entry_of(const struct archive *archive, const struct object_id *id)
{
    const struct catalog_view *catalog = archive->catalog;
    size_t at = place_of(archive, id);
    bool is_there =
        at < catalog->count && object_id_compare(&catalog->objects[at].summary.id, id) == 0;
    return is_there ? &archive->entries[at] : NULL;
}

const struct archive_entry *catalog_listed(const struct archive *archive,
                                           const struct catalog_entry *entry)
{
    return &archive->catalog->objects[entry - archive->entries];
}

static size_t view_bytes(size_t count)
{
    return sizeof(struct catalog_view) + count * sizeof(struct archive_entry);
}

/* Workers may be reading the catalog, and they keep the one that they have. */
static struct catalog_view *catalog_to_change(struct archive *archive)
{
    struct catalog_view *held = archive->catalog;
    if (held->references > 1) {
        archive->catalog = allocate(view_bytes(archive->capacity));
        memcpy(archive->catalog, held, view_bytes(held->count));
        archive->catalog->references = 1;
        held->references--;
    }
    return archive->catalog;
}

static void grow(struct archive *archive)
{
    struct catalog_view *catalog = catalog_to_change(archive);
    archive->capacity += archive->capacity / 2 + 16;
    archive->catalog = reallocate(catalog, 1, view_bytes(archive->capacity));
    archive->entries = reallocate(archive->entries, archive->capacity, sizeof *archive->entries);
}

void catalog_insert(struct archive *archive, struct archive_entry entry)
{
    if (archive->catalog->count == archive->capacity)
        grow(archive);
    struct catalog_view *catalog = catalog_to_change(archive);
    size_t at = place_of(archive, &entry.summary.id), later = catalog->count++ - at;
    memmove(catalog->objects + at + 1, catalog->objects + at, later * sizeof entry);
    memmove(archive->entries + at + 1, archive->entries + at, later * sizeof *archive->entries);
    catalog->objects[at] = entry;
    archive->entries[at] = (struct catalog_entry){0};
    archive->stored_bytes += entry.summary.stored_bytes;
}

/* The entries are zeros already, and a start that wrote them would wait for their pages. */
void catalog_add_saved(struct archive *archive, const struct archive_entry *entry)
{
    struct catalog_view *catalog = archive->catalog;
    INVARIANT(catalog->references == 1 && catalog->count < archive->capacity);
    catalog->objects[catalog->count++] = *entry;
    archive->stored_bytes += entry->summary.stored_bytes;
}

void catalog_remove(struct archive *archive, const struct object_id *id)
{
    struct catalog_entry *entry = catalog_entry_of(archive, id);
    if (!entry)
        return;
    struct catalog_view *catalog = catalog_to_change(archive);
    size_t at = (size_t)(entry - archive->entries), later = --catalog->count - at;
    struct archive_entry *listed = &catalog->objects[at];
    archive->stored_bytes -= listed->summary.stored_bytes;
    archive->unreadable_count -= listed->is_unreadable;
    free(entry->review.witness);
    memmove(listed, listed + 1, later * sizeof *listed);
    memmove(entry, entry + 1, later * sizeof *entry);
}

void catalog_free(struct archive *archive)
{
    for (size_t i = 0; archive->catalog && i < archive->catalog->count; i++)
        free(archive->entries[i].review.witness);
    free(archive->entries);
    catalog_view_release(archive->catalog);
}

void catalog_reset(struct archive *archive, size_t capacity)
{
    catalog_free(archive);
    archive->catalog = allocate(view_bytes(capacity));
    *archive->catalog = (struct catalog_view){1, archive->folder, archive->shared};
    archive->entries = allocate_zeroed(capacity, sizeof *archive->entries);
    archive->capacity = capacity;
    archive->unreadable_count = 0;
    archive->stored_bytes = 0;
}

static void set_unreadable(struct archive *archive, const struct catalog_entry *entry, bool is_so)
{
    catalog_to_change(archive)->objects[entry - archive->entries].is_unreadable = is_so;
}

size_t archive_count(const struct store *store)
{
    return store->archive->catalog->count;
}

struct archive_entry archive_entry_at(const struct store *store, size_t index)
{
    INVARIANT(index < store->archive->catalog->count);
    return store->archive->catalog->objects[index];
}

size_t archive_seek(const struct store *store, uint64_t log_offset)
{
    const struct archive *archive = store->archive;
    size_t at = place_of(archive, &(struct object_id){log_offset});
    while (at > 0 && archive->catalog->objects[at - 1].summary.id.log_end > log_offset)
        at--;
    return at;
}

int64_t catalog_newest_before(const struct archive *archive, uint64_t log_offset)
{
    int64_t now_ms = wall_ms(), newest_ms = -1;
    for (size_t i = archive_seek(archive->store, log_offset); i-- > 0;) {
        int64_t time_ms = archive->catalog->objects[i].summary.newest_ms;
        if (time_ms <= now_ms)
            newest_ms = MAX_OF(newest_ms, time_ms);
    }
    return newest_ms;
}

bool archive_may_hold(const struct store *store, uint64_t offset)
{
    size_t at = archive_seek(store, offset);
    return at < store->archive->catalog->count &&
           store->archive->catalog->objects[at].summary.id.log_first <= offset;
}

bool archive_find(const struct store *store, const struct object_id *id,
                  struct archive_entry *entry)
{
    const struct catalog_entry *found = catalog_entry_of(store->archive, id);
    if (found)
        *entry = *catalog_listed(store->archive, found);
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
    if (!entry || catalog_listed(archive, entry)->is_unreadable)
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
    set_unreadable(archive, entry, true);
    entry->recheck_ms = 0;
    archive->unreadable_count++;
    if (archive->heard)
        archive->heard(archive->heard_arg, id);
}

void catalog_mark_readable(struct archive *archive, const struct object_id *id)
{
    struct catalog_entry *entry = catalog_entry_of(archive, id);
    if (!entry || !catalog_listed(archive, entry)->is_unreadable)
        return;
    char name[OBJECT_NAME_BYTES];
    object_name(id, name);
    log_info("the archive's object %s is whole again", name);
    set_unreadable(archive, entry, false);
    entry->review.not_before_ms = 0;
    if (--archive->unreadable_count == 0)
        archive->status.read_failure = (struct error){0};
}

struct catalog_view *catalog_view_take(struct archive *archive)
{
    archive->catalog->references++;
    return archive->catalog;
}

struct catalog_view *archive_catalog(const struct store *store)
{
    return catalog_view_take(store->archive);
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
        if (view->objects[middle].summary.id.log_end <= log_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t catalog_view_stretch_first(const struct catalog_view *view, size_t index)
{
    return catalog_view_seek(view, view->objects[index].summary.id.log_first);
}

size_t catalog_view_stretch_end(const struct catalog_view *view, size_t index)
{
    return catalog_view_seek(view, view->objects[index].summary.id.log_end);
}

struct object *catalog_view_open(const struct catalog_view *view, size_t index,
                                 struct block_cache *cache, struct error *err)
{
    const struct archive_entry *listed = &view->objects[index];
    struct archive_backend *backend = listed->is_shared ? view->shared : view->folder;
    if (backend)
        return object_open_cached(backend, &listed->summary.id, cache, err);
    error_set(err, "these messages are in a bucket, and this node has no archiveUrl");
    return NULL;
}

bool is_object_fault(const struct error *err)
{
    return err->system_code == CAUSE_DAMAGED || err->system_code == ENOENT;
}
