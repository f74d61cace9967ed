#include "store/index/appender.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"

#define PAGE_BYTES 4096
#define ENTRY_BUFFER_BYTES ((size_t)64 << 10)
#define PREFETCH_DISTANCE 16
/* The log's syncs wait behind what the index gives the disk, so it gives this much at a time. */
#define DISK_STEP_BYTES ((size_t)1 << 20)

struct appender {
    struct index_file *file;
    int fd;
    bool file_is_new;
    /* The file's header and slots, so that its pages are the file's pages. */
    uint8_t *image;
    size_t image_bytes;
    bool *page_is_loaded;
    struct buffer entries; /* The last ones, not written yet. */
};

struct appender *appender_new(struct index_file *file, int fd, bool is_new, struct error *err)
{
    size_t size = index_slot_position(file->slot_count);
    uint8_t *image = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (image == MAP_FAILED) {
        error_from_errno(err, errno, "cannot get memory for the slots of %s", file->path);
        close(fd);
        return NULL;
    }
    (void)madvise(image, size, MADV_NOHUGEPAGE); /* One key must not cost 2 MiB. */
    struct appender *appender = NEW(struct appender);
    *appender = (struct appender){
        .file = file, .fd = fd, .file_is_new = is_new, .image = image, .image_bytes = size};
    appender->page_is_loaded = allocate_zeroed(size / PAGE_BYTES + 1, sizeof(bool));
    return appender;
}

void appender_free(struct appender *appender)
{
    if (!appender)
        return;
    close(appender->fd);
    munmap(appender->image, appender->image_bytes);
    free(appender->page_is_loaded);
    buffer_free(&appender->entries);
    free(appender);
}

static inline uint8_t *load_slot(struct appender *appender, uint32_t slot, struct error *err)
{
    size_t position = index_slot_position(slot), page = position / PAGE_BYTES;
    if (!appender->page_is_loaded[page]) {
        size_t start = page * PAGE_BYTES, size = MIN_OF(PAGE_BYTES, appender->image_bytes - start);
        if (appender->file_is_new)
            appender->image[start] =
                0; /* A write faults once, where a read and a write fault twice. */
        else if (!index_file_read(appender->file, appender->fd, start, size,
                                  appender->image + start, err))
            return NULL;
        appender->page_is_loaded[page] = true;
    }
    return appender->image + position;
}

static bool write_entries(struct appender *appender, struct error *err)
{
    const struct index_file *file = appender->file;
    struct bytes entries = buffer_bytes(&appender->entries);
    uint64_t position = index_entry_position(file, file->header.next_entry) - entries.size;
    if (!file_write_at(appender->fd, file->path, entries, position, err))
        return false;
    appender->entries.size = 0;
    uint64_t end = position + entries.size;
    uint64_t from = position - position % DISK_STEP_BYTES, to = end - end % DISK_STEP_BYTES;
    /* This only starts the writing. A failure shows in the commit's sync. */
    if (to > from)
        (void)sync_file_range(appender->fd, (off_t)from, (off_t)(to - from), SYNC_FILE_RANGE_WRITE);
    return true;
}

static inline void link_key(struct index_file *file, struct index_key key, uint8_t *slot,
                            uint8_t *entry)
{
    struct index_header *header = &file->header;
    if (header->next_entry == 1) {
        header->first_ms = key.store_ms;
        header->first_offset = key.offset;
    }
    uint32_t previous = load_be32(slot);
    uint64_t age_ms =
        key.store_ms > header->first_ms ? (uint64_t)key.store_ms - (uint64_t)header->first_ms : 0;
    store_be32(entry, key.hash);
    store_be64(entry + 4, key.offset);
    store_be32(entry + 12, (uint32_t)MIN_OF(age_ms / 1000, INT32_MAX));
    store_be32(entry + 16, previous);
    store_be32(slot, header->next_entry);
    file->slot_sum += (int64_t)header->next_entry - previous;
    header->slots_used += previous == 0;
    header->next_entry++;
    header->last_ms = MAX_OF(header->last_ms, key.store_ms);
    header->last_offset = key.offset;
}

bool appender_add(struct appender *appender, const struct index_key *keys, size_t count,
                  struct error *err)
{
    struct index_file *file = appender->file;
    INVARIANT(count <= file->entry_count - file->header.next_entry);
    uint8_t *entries = buffer_reserve(&appender->entries, count * INDEX_ENTRY_BYTES);
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count) {
            uint32_t ahead = keys[i + PREFETCH_DISTANCE].hash % file->slot_count;
            __builtin_prefetch(appender->image + index_slot_position(ahead), 1);
        }
        uint8_t *slot = load_slot(appender, keys[i].hash % file->slot_count, err);
        if (!slot)
            return false;
        link_key(file, keys[i], slot, entries + i * INDEX_ENTRY_BYTES);
        appender->entries.size += INDEX_ENTRY_BYTES;
    }
    return appender->entries.size < ENTRY_BUFFER_BYTES || write_entries(appender, err);
}

bool appender_newest(struct appender *appender, uint32_t slot, uint32_t *number, struct error *err)
{
    const uint8_t *at = load_slot(appender, slot, err);
    *number = at ? load_be32(at) : 0;
    return at && write_entries(appender, err);
}

bool appender_commit(struct appender *appender, struct error *err)
{
    if (!write_entries(appender, err))
        return false;
    size_t pages = (appender->image_bytes + PAGE_BYTES - 1) / PAGE_BYTES;
    for (size_t page = 0, unsynced = 0; page < pages;) {
        if (!appender->page_is_loaded[page]) {
            page++;
            continue;
        }
        size_t start = MAX_OF(page * PAGE_BYTES, INDEX_HEADER_BYTES);
        for (; page < pages && appender->page_is_loaded[page] && unsynced < DISK_STEP_BYTES; page++)
            unsynced += PAGE_BYTES;
        size_t end = MIN_OF(page * PAGE_BYTES, appender->image_bytes);
        if (!file_write_at(appender->fd, appender->file->path,
                           (struct bytes){appender->image + start, end - start}, start, err))
            return false;
        if (unsynced >= DISK_STEP_BYTES && !index_file_sync(appender->file, appender->fd, err))
            return false;
        unsynced %= DISK_STEP_BYTES;
    }
    return index_file_commit(appender->file, appender->fd, err);
}
