#include "store/log/segments.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/memory.h"
#include "store/log/segment_file.h"

/* What this process wrote so recently is taken to be in the page cache. */
#define HOT_BYTES (UINT64_C(128) << 20)
/* Asking the kernel costs more than reading a small record, so it is asked about a whole window,
 * and a yes is trusted for up to a second. */
#define WINDOW_BYTES (128U << 10)
#define WINDOWS_REMEMBERED 1024
#define WINDOW_TRUSTED_MS 1000
#define WARM_STEP_BYTES (128U << 10)
#define PAGES_PER_CHECK 256
#define READER_WAIT_STEPS 50
#define READER_WAIT_STEP_US 10000

struct commitlog {
    char *folder;
    uint64_t segment_bytes;
    _Atomic uint64_t first;
    _Atomic uint64_t written;
    _Atomic uint64_t hot_from;
    _Atomic uint64_t crc_from;
    void (*heard)(void *arg, uint64_t offset);
    void *heard_arg;
    _Atomic uint64_t resident_windows[WINDOWS_REMEMBERED]; /* Each a window and a time. */

    pthread_mutex_t lock;
    struct segment **segments; /* Side by side from first on. */
    size_t count;
};

uint64_t commitlog_segment_bytes(const struct commitlog *log)
{
    return log->segment_bytes;
}

uint64_t commitlog_first(const struct commitlog *log)
{
    return log->first;
}

uint64_t commitlog_written_end(const struct commitlog *log)
{
    return log->written;
}

uint64_t commitlog_segment_end(const struct commitlog *log, uint64_t offset)
{
    return offset - offset % log->segment_bytes + log->segment_bytes;
}

uint64_t commitlog_crc_from(const struct commitlog *log)
{
    return log->crc_from;
}

void commitlog_set_crc_from(struct commitlog *log, uint64_t offset)
{
    log->crc_from = offset;
}

void commitlog_suspect(struct commitlog *log, uint64_t offset)
{
    if (log->heard)
        log->heard(log->heard_arg, offset);
}

void commitlog_on_suspicion(struct commitlog *log, void (*heard)(void *arg, uint64_t offset),
                            void *arg)
{
    log->heard = heard;
    log->heard_arg = arg;
}

const char *commitlog_folder(const struct commitlog *log)
{
    return log->folder;
}

uint64_t commitlog_files_end(struct commitlog *log)
{
    pthread_mutex_lock(&log->lock);
    uint64_t end = log->first + log->count * log->segment_bytes;
    pthread_mutex_unlock(&log->lock);
    return end;
}

void commitlog_set_first(struct commitlog *log, uint64_t first)
{
    INVARIANT(log->count == 0 && first % log->segment_bytes == 0);
    log->first = first;
    commitlog_set_end(log, first);
}

void commitlog_set_end(struct commitlog *log, uint64_t end)
{
    log->written = end;
    log->hot_from = end;
}

void commitlog_advance_written(struct commitlog *log, uint64_t end)
{
    log->written = end;
}

static void add_segment(struct commitlog *log, struct segment *segment)
{
    pthread_mutex_lock(&log->lock);
    log->segments = reallocate(log->segments, log->count + 1, sizeof(struct segment *));
    log->segments[log->count++] = segment;
    pthread_mutex_unlock(&log->lock);
}

struct segment *commitlog_pin(struct commitlog *log, uint64_t offset)
{
    struct segment *segment = NULL;
    pthread_mutex_lock(&log->lock);
    uint64_t index = (offset - log->first) / log->segment_bytes;
    if (offset >= log->first && index < log->count) {
        segment = log->segments[index];
        atomic_fetch_add_explicit(&segment->pins, 1, memory_order_relaxed);
    }
    pthread_mutex_unlock(&log->lock);
    return segment;
}

static bool check_place(struct commitlog *log, const char *path, uint64_t base, uint64_t size,
                        struct error *err)
{
    if (size != log->segment_bytes)
        return error_set(err, "%s has %" PRIu64 " bytes where the segment before it has %" PRIu64,
                         path, size, log->segment_bytes);
    if (size < SEGMENT_END_BYTES || size > INT32_MAX || base % size != 0)
        return error_set(err, "%s has %" PRIu64 " bytes, which no segment of that name can have",
                         path, size);
    if (base != commitlog_files_end(log))
        return error_set(err, "the segment %s/%020" PRIu64 " is missing or empty", log->folder,
                         commitlog_files_end(log));
    return true;
}

/* An empty file is an allocation that a crash cut short, which the next one replaces. */
static bool load_segment(struct commitlog *log, const char *path, uint64_t base, bool read_only,
                         struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_from_errno(err, errno, "cannot examine %s", path);
    uint64_t size = (uint64_t)status.st_size;
    if (size == 0)
        return read_only || unlink(path) == 0 ||
               error_from_errno(err, errno, "cannot delete %s", path);
    if (log->count == 0) {
        log->segment_bytes = size;
        log->first = base;
    }
    if (!check_place(log, path, base, size, err)) {
        err->system_code = CAUSE_DAMAGED;
        return false;
    }
    struct segment *segment = segment_open(log->folder, base, size, read_only, err);
    if (segment)
        add_segment(log, segment);
    return segment != NULL;
}

struct commitlog *commitlog_open(const char *folder, uint64_t segment_bytes, bool read_only,
                                 struct error *err)
{
    struct commitlog *log = NEW(struct commitlog);
    log->folder = text_duplicate(folder);
    log->segment_bytes = segment_bytes;
    log->crc_from = UINT64_MAX;
    pthread_mutex_init(&log->lock, NULL);

    struct name_list list;
    bool ok = folder_list(folder, &list, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        uint64_t base;
        if (!segment_parse_name(list.names[i], &base))
            continue;
        char *path = segment_path(folder, base);
        ok = load_segment(log, path, base, read_only, err);
        free(path);
    }
    name_list_free(&list);
    if (!ok) {
        commitlog_free(log);
        return NULL;
    }
    commitlog_set_end(log, commitlog_files_end(log));
    return log;
}

void commitlog_free(struct commitlog *log)
{
    if (!log)
        return;
    for (size_t i = 0; i < log->count; i++)
        segment_unpin(log->segments[i]);
    pthread_mutex_destroy(&log->lock);
    free(log->segments);
    free(log->folder);
    free(log);
}

bool commitlog_slice(struct commitlog *log, uint64_t offset, size_t max_bytes, struct slice *out)
{
    uint64_t written = log->written;
    struct segment *segment = offset < written ? commitlog_pin(log, offset) : NULL;
    if (!segment)
        return false;
    atomic_store_explicit(&segment->touched, true, memory_order_relaxed);
    uint64_t available = MIN_OF(written, segment->base + segment->size) - offset;
    struct bytes bytes = {segment->map + (offset - segment->base), MIN_OF(available, max_bytes)};
    *out = (struct slice){bytes, segment_unpin, segment};
    return true;
}

static bool is_resident(struct bytes mapped)
{
    size_t page_bytes = (size_t)getpagesize();
    const uint8_t *end = mapped.data + mapped.size;
    const uint8_t *at = mapped.data - (uintptr_t)mapped.data % page_bytes;
    while (at < end) {
        unsigned char resident[PAGES_PER_CHECK];
        size_t size = MIN_OF((size_t)(end - at), PAGES_PER_CHECK * page_bytes);
        if (mincore((void *)at, size, resident) != 0)
            return true; /* Warming could not change this answer. */
        for (size_t i = 0; i * page_bytes < size; i++)
            if (!(resident[i] & 1))
                return false;
        at += size;
    }
    return true;
}

static bool range_is_resident(struct commitlog *log, uint64_t offset, size_t size)
{
    struct slice slice;
    if (!commitlog_slice(log, offset, size, &slice))
        return true;
    bool resident = is_resident(slice.bytes);
    slice_release(&slice);
    return resident;
}

static bool window_is_resident(struct commitlog *log, uint64_t window)
{
    _Atomic uint64_t *remembered = &log->resident_windows[window % WINDOWS_REMEMBERED];
    uint64_t stamp =
        window / WINDOWS_REMEMBERED << 32 | (uint32_t)(steady_ms() / WINDOW_TRUSTED_MS + 1);
    if (atomic_load_explicit(remembered, memory_order_relaxed) == stamp)
        return true;
    uint64_t start = window * WINDOW_BYTES;
    bool within_segment = start % log->segment_bytes + WINDOW_BYTES <= log->segment_bytes;
    if (start < log->first || !within_segment || !range_is_resident(log, start, WINDOW_BYTES))
        return false;
    atomic_store_explicit(remembered, stamp, memory_order_relaxed);
    return true;
}

bool commitlog_is_cold(struct commitlog *log, uint64_t offset, size_t size)
{
    if (offset >= log->hot_from && offset + HOT_BYTES >= log->written)
        return false;
    if (offset % WINDOW_BYTES + size <= WINDOW_BYTES &&
        window_is_resident(log, offset / WINDOW_BYTES))
        return false;
    return !range_is_resident(log, offset, size);
}

/* Reads rather than touches, as a fault reads far ahead. Touching afterwards covers the file
 * systems whose reads of a hole leave no page behind, and turns what the disk has lost into zeros.
 */
bool commitlog_warm(struct commitlog *log, uint64_t offset, size_t size, struct error *err)
{
    uint8_t *scratch = allocate(WARM_STEP_BYTES);
    size_t page_bytes = (size_t)getpagesize();
    bool ok = true;
    struct slice slice;
    while (ok && size > 0 && commitlog_slice(log, offset, MIN_OF(size, WARM_STEP_BYTES), &slice)) {
        const struct segment *segment = slice_segment(&slice);
        ok = segment_read(segment, offset - segment->base, scratch, slice.bytes.size, err) ||
             err->system_code == EIO;
        if (ok && !is_resident(slice.bytes))
            for (size_t i = 0; i < slice.bytes.size + page_bytes; i += page_bytes)
                (void)*(const volatile uint8_t *)&slice.bytes.data[MIN_OF(i, slice.bytes.size - 1)];
        offset += slice.bytes.size;
        size -= slice.bytes.size;
        slice_release(&slice);
    }
    free(scratch);
    return ok;
}

bool commitlog_error_at(const struct commitlog *log, uint64_t offset, struct error *err)
{
    uint64_t position = offset % log->segment_bytes;
    return error_context(err, "%s/%020" PRIu64 " at byte %" PRIu64 " (log offset %" PRIu64 ")",
                         log->folder, offset - position, position, offset);
}

bool commitlog_reserve(struct commitlog *log, uint64_t base, struct error *err)
{
    struct segment *segment = commitlog_pin(log, base);
    if (segment) {
        bool ok = segment_allocate(segment, err);
        segment_unpin(segment);
        return ok;
    }
    INVARIANT(base == commitlog_files_end(log));
    segment = segment_create(log->folder, base, log->segment_bytes, err);
    if (segment)
        add_segment(log, segment);
    return segment != NULL;
}

bool commitlog_sync(struct commitlog *log, uint64_t from, uint64_t end, struct error *err)
{
    bool ok = true;
    while (ok && from < end) {
        struct segment *segment = commitlog_pin(log, from);
        INVARIANT(segment);
        ok = segment_sync(segment, err);
        from = segment->base + segment->size;
        segment_unpin(segment);
    }
    return ok;
}

/* Whoever unpins last pays for freeing the blocks, so readers get a moment to finish first. */
static void unpin_deleted(struct segment *segment)
{
    for (int i = 0; i < READER_WAIT_STEPS && segment->pins > 1; i++)
        usleep(READER_WAIT_STEP_US);
    segment_unpin(segment);
}

static bool delete_segment(struct commitlog *log, uint64_t base, bool is_first, struct error *err)
{
    char *path = segment_path(log->folder, base);
    bool ok = unlink(path) == 0 || errno == ENOENT ||
              error_from_errno(err, errno, "cannot delete %s", path);
    free(path);
    if (!ok || !folder_sync(log->folder, err))
        return false;

    pthread_mutex_lock(&log->lock);
    log->count--;
    struct segment *segment = log->segments[is_first ? 0 : log->count];
    if (is_first) {
        memmove(log->segments, log->segments + 1, log->count * sizeof(struct segment *));
        log->first += log->segment_bytes;
    }
    pthread_mutex_unlock(&log->lock);
    unpin_deleted(segment);
    return true;
}

bool commitlog_delete_first(struct commitlog *log, struct error *err)
{
    return delete_segment(log, log->first, true, err);
}

bool commitlog_delete_from(struct commitlog *log, uint64_t end, struct error *err)
{
    while (log->count > 0) {
        uint64_t last_base = commitlog_files_end(log) - log->segment_bytes;
        if (last_base < end)
            break;
        if (!delete_segment(log, last_base, false, err))
            return false;
    }
    return true;
}

/* The file that starts at end is zeroed and kept, as its name may be all that places the log. */
bool commitlog_cut(struct commitlog *log, uint64_t end, struct error *err)
{
    commitlog_set_end(log, end);
    if (!commitlog_delete_from(log, end + 1, err))
        return false;
    struct segment *segment = commitlog_pin(log, end);
    if (!segment)
        return true;
    bool ok = segment_zero_from(segment, end - segment->base, err);
    segment_unpin(segment);
    return ok;
}

void commitlog_shed_pages(struct commitlog *log)
{
    struct segment *segment;
    for (uint64_t base = log->first; (segment = commitlog_pin(log, base));
         base += log->segment_bytes) {
        if (atomic_exchange(&segment->touched, false))
            (void)madvise(segment->map, segment->size, MADV_DONTNEED);
        segment_unpin(segment);
    }
}
