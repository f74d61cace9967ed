#include "common/memory.h"
#include "store/archive/catalog.h"
#include "store/bucket/point.h"

void object_set_add(struct object_set *set, const struct object_id *id)
{
    if (set->count == set->capacity) {
        set->capacity = MAX_OF(set->capacity * 2, 16);
        set->ids = reallocate(set->ids, set->capacity, sizeof *set->ids);
    }
    set->ids[set->count++] = *id;
}

void object_sets_add_catalog(const struct catalog_view *catalog, size_t from,
                             struct object_set *shared, struct object_set *local)
{
    for (size_t i = from; i < catalog->count; i++) {
        const struct archive_entry *entry = &catalog->objects[i];
        object_set_add(entry->is_shared ? shared : local, &entry->summary.id);
    }
}

static int compare_ids(const void *left, const void *right)
{
    return object_id_compare(left, right);
}

void object_set_sort(struct object_set *set)
{
    if (set->count == 0)
        return;
    qsort(set->ids, set->count, sizeof *set->ids, compare_ids);
    size_t kept = 1;
    for (size_t i = 1; i < set->count; i++)
        if (compare_ids(&set->ids[kept - 1], &set->ids[i]) != 0)
            set->ids[kept++] = set->ids[i];
    set->count = kept;
}

bool object_set_has(const struct object_set *set, const struct object_id *id)
{
    return set->count > 0 && bsearch(id, set->ids, set->count, sizeof *id, compare_ids);
}

void object_set_free(struct object_set *set)
{
    free(set->ids);
    *set = (struct object_set){0};
}
