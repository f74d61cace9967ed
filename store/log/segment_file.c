#include "store/log/segment_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "store/log/guard.h"

char *segment_path(const char *folder, uint64_t base)
{
    return text_format("%s/%020" PRIu64, folder, base);
}

bool segment_parse_name(const char *name, uint64_t *base)
{
    int64_t value = 0;
    bool ok = strlen(name) == SEGMENT_NAME_BYTES &&
              strspn(name, "0123456789") == SEGMENT_NAME_BYTES &&
              bytes_to_int(bytes_after(bytes_of(name), 1), &value) && name[0] == '0';
    *base = (uint64_t)value;
    return ok;
}

uint64_t segment_file_size(const char *folder, uint64_t base)
{
    struct stat status;
    char *path = segment_path(folder, base);
    uint64_t size = stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
    free(path);
    return size;
}

void segment_close_slots(struct segment *segment)
{
    while (segment->slot_count > 0)
        close(segment->slot_fds[--segment->slot_count]);
}

void segment_unpin(void *pinned)
{
    struct segment *segment = pinned;
    if (atomic_fetch_sub_explicit(&segment->pins, 1, memory_order_acq_rel) != 1)
        return;
    if (segment->map) {
        guard_remove(segment);
        munmap(segment->map, segment->size);
    }
    segment_close_slots(segment);
    if (segment->fd >= 0)
        close(segment->fd);
    free(segment->path);
    free(segment);
}

static struct segment *open_and_map(const char *folder, uint64_t base, uint64_t size, int flags,
                                    struct error *err)
{
    struct segment *segment = NEW(struct segment);
    segment->base = base;
    segment->size = size;
    segment->path = segment_path(folder, base);
    segment->pins = 1;
    segment->fd = open(segment->path, flags | O_CLOEXEC, 0644);
    void *map =
        segment->fd < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_SHARED, segment->fd, 0);
    if (map == MAP_FAILED) {
        error_from_errno(err, errno, "cannot %s %s", segment->fd < 0 ? "open" : "map",
                         segment->path);
        segment_unpin(segment);
        return NULL;
    }
    segment->map = map;
    guard_add(segment);
    return segment;
}

bool segment_uncover(struct segment *segment, struct error *err)
{
    return !atomic_exchange(&segment->has_covered_pages, false) ||
           mmap(segment->map, segment->size, PROT_READ, MAP_SHARED | MAP_FIXED, segment->fd, 0) !=
               MAP_FAILED ||
           error_from_errno(err, errno, "cannot map %s", segment->path);
}

struct segment *segment_open(const char *folder, uint64_t base, uint64_t size, bool read_only,
                             struct error *err)
{
    return open_and_map(folder, base, size, read_only ? O_RDONLY : O_RDWR, err);
}

bool segment_allocate(const struct segment *segment, struct error *err)
{
    int code;
    do
        code = posix_fallocate(segment->fd, 0, (off_t)segment->size);
    while (code == EINTR);
    return code == 0 || error_from_errno(err, code, "cannot reserve %" PRIu64 " bytes for %s",
                                         segment->size, segment->path);
}

bool segment_sync(const struct segment *segment, struct error *err)
{
    return fdatasync(segment->fd) == 0 ||
           error_from_errno(err, errno, "cannot sync %s", segment->path);
}

bool segment_write_zeros(const struct segment *segment, uint64_t position, size_t size,
                         struct error *err)
{
    static uint8_t zeros[SEGMENT_ZEROS_MAX_BYTES]; /* Never written, so it takes no memory. */
    INVARIANT(size <= sizeof zeros);
    return file_write_at(segment->fd, segment->path, (struct bytes){zeros, size}, position, err);
}

static bool write_zeros(const struct segment *segment, uint64_t position, struct error *err)
{
    bool ok = true;
    for (; ok && position < segment->size; position += SEGMENT_ZEROS_MAX_BYTES)
        ok = segment_write_zeros(segment, position,
                                 MIN_OF(SEGMENT_ZEROS_MAX_BYTES, segment->size - position), err);
    return ok;
}

struct segment *segment_create(const char *folder, uint64_t base, uint64_t size, struct error *err)
{
    struct segment *segment = open_and_map(folder, base, size, O_RDWR | O_CREAT | O_TRUNC, err);
    if (!segment)
        return NULL;
    /* The size is set in one step, so a crash leaves the file empty or whole. */
    bool ok = ftruncate(segment->fd, (off_t)size) == 0 ||
              error_from_errno(err, errno, "cannot set the size of %s", segment->path);
    ok = ok && segment_allocate(segment, err) && segment_sync(segment, err) &&
         folder_sync(folder, err);
    if (ok)
        return segment;
    unlink(segment->path);
    segment_unpin(segment);
    return NULL;
}

static bool change_blocks(const struct segment *segment, int mode, uint64_t position)
{
    return fallocate(segment->fd, mode | FALLOC_FL_KEEP_SIZE, (off_t)position,
                     (off_t)(segment->size - position)) == 0;
}

bool segment_zero_from(const struct segment *segment, uint64_t position, struct error *err)
{
    if (change_blocks(segment, FALLOC_FL_ZERO_RANGE, position))
        return segment_sync(segment, err);
    if (change_blocks(segment, FALLOC_FL_PUNCH_HOLE, position)) {
        /* Takes the blocks back before others can. The writer allocates again if this fails. */
        (void)change_blocks(segment, 0, position);
        return segment_sync(segment, err);
    }
    return write_zeros(segment, position, err) && segment_sync(segment, err);
}

bool segment_read(const struct segment *segment, uint64_t position, uint8_t *out, size_t size,
                  struct error *err)
{
    while (size > 0) {
        ssize_t count = pread(segment->fd, out, size, (off_t)position);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return error_from_errno(err, count ? errno : EIO, "cannot read %s at byte %" PRIu64,
                                    segment->path, position);
        out += count;
        position += (uint64_t)count;
        size -= (size_t)count;
    }
    return true;
}
