/* store/archive/catalog.h: the list of objects as workers see it. */
#pragma once

#include "store/archive/archive.h"
#include "store/archive/format.h"

/* Never changes while it is shared: the archive then changes a copy. Any thread may read it, and
 * the loop takes and releases it. */
struct catalog_view {
    size_t references;
    struct archive_backend *folder;
    struct archive_backend *shared; /* May be NULL. */
    size_t count;
    struct archive_entry objects[]; /* In the order of their names. */
};
/* The catalog as it is now, with nothing copied. */
struct catalog_view *archive_catalog(const struct store *store);
void catalog_view_release(struct catalog_view *view);
/* The first object whose stretch ends after this log offset, or the count. */
size_t catalog_view_seek(const struct catalog_view *view, uint64_t log_offset);
/* The first object of this one's stretch, and the one after its last. */
size_t catalog_view_stretch_first(const struct catalog_view *view, size_t index);
size_t catalog_view_stretch_end(const struct catalog_view *view, size_t index);
/* cache may be NULL. */
struct object *catalog_view_open(const struct catalog_view *view, size_t index,
                                 struct block_cache *cache, struct error *err);
/* Whether the failure is the object's own, and not that of the way to it. */
bool is_object_fault(const struct error *err);
