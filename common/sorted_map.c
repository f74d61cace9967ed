/* Entries lie in pages, and the pages in one array. A snapshot copies that array. Whatever is as
 * old as an open snapshot is never changed or freed: a page is copied first, and what leaves the
 * map waits with the newest snapshot until that and all older ones are released. */
#include "common/sorted_map.h"

#include "common/error.h"
#include "common/memory.h"

#define PAGE_ENTRIES 255
#define FREED_BY_A_CHANGE 4
#define FREED_BY_A_RELEASE 65536
#define PAGES_CLEARED_AT_ONCE 64

struct sorted_page {
    uint32_t generation;
    uint32_t count; /* Never 0. */
    struct sorted_entry *entries[PAGE_ENTRIES];
};

struct sorted_snapshot {
    struct sorted_view view;
    struct sorted_map *map;
    struct sorted_snapshot *older;
    uint32_t generation;
    struct buffer retired;
};

struct sorted_entry *sorted_entry_new(struct bytes key, struct bytes value, size_t extra_size)
{
    struct sorted_entry *entry = allocate(sizeof *entry + extra_size + key.size + value.size);
    *entry =
        (struct sorted_entry){0, (uint32_t)key.size, (uint32_t)value.size, (uint32_t)extra_size};
    memset(entry->extra, 0, extra_size);
    if (key.size)
        memcpy(entry->extra + extra_size, key.data, key.size);
    if (value.size)
        memcpy(entry->extra + extra_size + key.size, value.data, value.size);
    return entry;
}

static bool is_less(struct bytes a, struct bytes b)
{
    return bytes_compare(a, b) < 0;
}

/* The index is the page's count where the key lies between that page and the next. */
struct sorted_cursor sorted_seek(const struct sorted_view *view, struct bytes key)
{
    struct sorted_cursor at = {0};
    if (view->page_count == 0)
        return at;
    for (size_t end = view->page_count; end - at.page > 1;) {
        size_t middle = at.page + (end - at.page) / 2;
        if (is_less(key, sorted_key(view->pages[middle]->entries[0])))
            end = middle;
        else
            at.page = middle;
    }
    const struct sorted_page *page = view->pages[at.page];
    for (size_t end = page->count; at.index < end;) {
        size_t middle = at.index + (end - at.index) / 2;
        if (is_less(sorted_key(page->entries[middle]), key))
            at.index = middle + 1;
        else
            end = middle;
    }
    return at;
}

const struct sorted_entry *sorted_next(const struct sorted_view *view, struct sorted_cursor *cursor)
{
    for (; cursor->page < view->page_count; cursor->page++, cursor->index = 0)
        if (cursor->index < view->pages[cursor->page]->count)
            return view->pages[cursor->page]->entries[cursor->index++];
    return NULL;
}

static struct sorted_entry *match(const struct sorted_view *view, struct sorted_cursor at,
                                  struct bytes key)
{
    if (view->page_count == 0 || at.index == view->pages[at.page]->count)
        return NULL;
    struct sorted_entry *entry = view->pages[at.page]->entries[at.index];
    return bytes_equal(sorted_key(entry), key) ? entry : NULL;
}

const struct sorted_entry *sorted_get(const struct sorted_view *view, struct bytes key)
{
    return match(view, sorted_seek(view, key), key);
}

static bool is_shared(const struct sorted_map *map, uint32_t generation)
{
    return map->newest && generation <= map->newest->generation;
}

static void retire(struct sorted_map *map, void *memory, uint32_t generation)
{
    if (is_shared(map, generation))
        buffer_add(&map->newest->retired, (struct bytes){(uint8_t *)&memory, sizeof memory});
    else
        free(memory);
}

static void free_garbage(struct sorted_map *map, size_t at_most)
{
    struct buffer *garbage = &map->garbage;
    for (; at_most > 0 && garbage->size > 0; at_most--) {
        garbage->size -= sizeof(void *);
        free(((void **)garbage->data)[garbage->size / sizeof(void *)]);
    }
    if (garbage->data && garbage->size == 0)
        buffer_free(garbage);
}

static struct sorted_page *page_to_change(struct sorted_map *map, size_t number)
{
    struct sorted_page *page = map->view.pages[number];
    if (!is_shared(map, page->generation))
        return page;
    struct sorted_page *copy = allocate(sizeof *copy);
    *copy = *page;
    copy->generation = map->generation;
    retire(map, page, page->generation);
    return map->view.pages[number] = copy;
}

static struct sorted_page *add_page(struct sorted_map *map, size_t number)
{
    struct sorted_view *view = &map->view;
    view->pages = reallocate(view->pages, view->page_count + 1, sizeof(void *));
    memmove(view->pages + number + 1, view->pages + number,
            (view->page_count++ - number) * sizeof(void *));
    view->pages[number] = NEW(struct sorted_page);
    view->pages[number]->generation = map->generation;
    return view->pages[number];
}

static void drop_page(struct sorted_map *map, size_t number)
{
    struct sorted_view *view = &map->view;
    retire(map, view->pages[number], view->pages[number]->generation);
    memmove(view->pages + number, view->pages + number + 1,
            (--view->page_count - number) * sizeof(void *));
}

static void insert(struct sorted_map *map, struct sorted_cursor at, struct sorted_entry *entry)
{
    struct sorted_page *page =
        map->view.page_count ? page_to_change(map, at.page) : add_page(map, 0);
    if (page->count == PAGE_ENTRIES) {
        /* Keys that come in order, as from a checkpoint, leave full pages behind them. */
        bool is_last = at.index == PAGE_ENTRIES && at.page + 1 == map->view.page_count;
        struct sorted_page *upper = add_page(map, at.page + 1);
        page->count = is_last ? PAGE_ENTRIES : PAGE_ENTRIES / 2;
        upper->count = PAGE_ENTRIES - page->count;
        memcpy(upper->entries, page->entries + page->count, upper->count * sizeof(void *));
        if (at.index >= page->count) {
            at.index -= page->count;
            page = upper;
        }
    }
    memmove(page->entries + at.index + 1, page->entries + at.index,
            (page->count++ - at.index) * sizeof(void *));
    page->entries[at.index] = entry;
    map->view.count++;
}

void sorted_put(struct sorted_map *map, struct sorted_entry *entry)
{
    free_garbage(map, FREED_BY_A_CHANGE);
    entry->generation = map->generation;
    struct sorted_cursor at = sorted_seek(&map->view, sorted_key(entry));
    struct sorted_entry *old = match(&map->view, at, sorted_key(entry));
    if (!old) {
        insert(map, at, entry);
        return;
    }
    page_to_change(map, at.page)->entries[at.index] = entry;
    retire(map, old, old->generation);
}

/* Otherwise removals could leave a page for each entry. */
static void merge_if_sparse(struct sorted_map *map, size_t number)
{
    if (number + 1 >= map->view.page_count)
        return;
    const struct sorted_page *upper = map->view.pages[number + 1];
    if (map->view.pages[number]->count + upper->count > PAGE_ENTRIES / 2)
        return;
    struct sorted_page *page = page_to_change(map, number);
    memcpy(page->entries + page->count, upper->entries, upper->count * sizeof(void *));
    page->count += upper->count;
    drop_page(map, number + 1);
}

void sorted_remove(struct sorted_map *map, struct bytes key)
{
    free_garbage(map, FREED_BY_A_CHANGE);
    struct sorted_cursor at = sorted_seek(&map->view, key);
    struct sorted_entry *old = match(&map->view, at, key);
    if (!old)
        return;
    struct sorted_page *page = page_to_change(map, at.page);
    memmove(page->entries + at.index, page->entries + at.index + 1,
            (--page->count - at.index) * sizeof(void *));
    map->view.count--;
    retire(map, old, old->generation);
    if (page->count == 0)
        drop_page(map, at.page);
    else
        merge_if_sparse(map, at.page);
    if (at.page > 0)
        merge_if_sparse(map, at.page - 1);
}

bool sorted_clear_some(struct sorted_map *map)
{
    struct sorted_view *view = &map->view;
    for (size_t i = 0; i < PAGES_CLEARED_AT_ONCE && view->page_count > 0; i++) {
        struct sorted_page *page = view->pages[--view->page_count];
        for (size_t j = 0; j < page->count; j++)
            retire(map, page->entries[j], page->entries[j]->generation);
        view->count -= page->count;
        retire(map, page, page->generation);
    }
    if (view->page_count > 0)
        return false;
    free(view->pages);
    *view = (struct sorted_view){0};
    return true;
}

void sorted_clear(struct sorted_map *map)
{
    while (!sorted_clear_some(map))
        continue;
    free_garbage(map, SIZE_MAX);
}

void sorted_replace(struct sorted_map *map, struct sorted_map *other)
{
    INVARIANT(other->generation == 0);
    if (map->newest)
        sorted_clear(map);
    struct sorted_view old = map->view;
    map->view = other->view;
    other->view = old;
}

void sorted_move(struct sorted_map *map, struct sorted_map *from)
{
    INVARIANT(!map->view.pages && !from->newest && from->generation <= map->generation);
    map->view = from->view;
    from->view = (struct sorted_view){0};
}

const struct sorted_view *sorted_snapshot(struct sorted_map *map)
{
    struct sorted_snapshot *snapshot = NEW(struct sorted_snapshot);
    *snapshot = (struct sorted_snapshot){map->view, map, map->newest, map->generation++};
    size_t size = map->view.page_count * sizeof(void *);
    snapshot->view.pages = allocate(size);
    if (size)
        memcpy(snapshot->view.pages, map->view.pages, size);
    map->newest = snapshot;
    return &snapshot->view;
}

void sorted_release(const struct sorted_view *view)
{
    struct sorted_map *map = ((const struct sorted_snapshot *)view)->map;
    struct sorted_snapshot **link = &map->newest;
    while (&(*link)->view != view)
        link = &(*link)->older;
    struct sorted_snapshot *snapshot = *link;
    *link = snapshot->older;
    buffer_add(snapshot->older ? &snapshot->older->retired : &map->garbage,
               buffer_bytes(&snapshot->retired));
    buffer_free(&snapshot->retired);
    free(snapshot->view.pages);
    free(snapshot);
    free_garbage(map, FREED_BY_A_RELEASE);
}
