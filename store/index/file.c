#include "store/index/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"

#define CHUNK_ITEMS 4096

bool index_file_damaged(const struct index_file *file, struct error *err)
{
    error_set(err, "the index file %s is missing or damaged", file->path);
    err->system_code = INDEX_DAMAGED;
    return false;
}

int index_file_open(const struct index_file *file, struct error *err)
{
    int fd = open(file->path, O_RDWR | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == EISDIR))
        index_file_damaged(file, err);
    else if (fd < 0)
        error_from_errno(err, errno, "cannot open %s", file->path);
    return fd;
}

int index_file_create(const struct index_file *file, struct error *err)
{
    int fd = open(file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd >= 0 && ftruncate(fd, (off_t)index_entry_position(file, file->entry_count)) == 0)
        return fd;
    error_from_errno(err, errno, "cannot create %s", file->path);
    if (fd >= 0) {
        close(fd);
        (void)unlink(file->path);
    }
    return -1;
}

bool index_file_read(const struct index_file *file, int fd, uint64_t position, size_t size,
                     uint8_t *out, struct error *err)
{
    ssize_t got = pread(fd, out, size, (off_t)position);
    if (got < 0)
        return error_from_errno(err, errno, "cannot read %s", file->path);
    return (size_t)got == size || index_file_damaged(file, err);
}

static bool read_entry(const struct index_file *file, int fd, uint32_t number,
                       struct index_entry *entry, struct error *err)
{
    uint8_t raw[INDEX_ENTRY_BYTES];
    if (!index_file_read(file, fd, index_entry_position(file, number), sizeof raw, raw, err))
        return false;
    *entry = index_entry_load(raw);
    return true;
}

static bool load_header(struct index_file *file, int fd, struct error *err)
{
    struct stat status;
    uint8_t raw[INDEX_HEADER_BYTES];
    if (fstat(fd, &status) != 0)
        return error_from_errno(err, errno, "cannot read %s", file->path);
    if ((uint64_t)status.st_size != index_entry_position(file, file->entry_count))
        return index_file_damaged(file, err);
    if (!index_file_read(file, fd, 0, sizeof raw, raw, err))
        return false;
    struct index_header *header = &file->header;
    *header = (struct index_header){(int64_t)load_be64(raw), (int64_t)load_be64(raw + 8),
                                    load_be64(raw + 16),     load_be64(raw + 24),
                                    load_be32(raw + 32),     load_be32(raw + 36)};
    if (header->next_entry < 2 || header->next_entry > file->entry_count)
        return index_file_damaged(file, err);
    struct index_entry first, last;
    if (!read_entry(file, fd, 1, &first, err) ||
        !read_entry(file, fd, header->next_entry - 1, &last, err))
        return false;
    return (first.offset == header->first_offset && last.offset == header->last_offset) ||
           index_file_damaged(file, err);
}

bool index_file_read_header(struct index_file *file, struct error *err)
{
    int fd = index_file_open(file, err);
    if (fd < 0)
        return false;
    bool ok = load_header(file, fd, err);
    close(fd);
    return ok;
}

bool index_file_sync(const struct index_file *file, int fd, struct error *err)
{
    return fdatasync(fd) == 0 || error_from_errno(err, errno, "cannot sync %s", file->path);
}

bool index_file_commit(const struct index_file *file, int fd, struct error *err)
{
    uint8_t raw[INDEX_HEADER_BYTES];
    store_be64(raw, (uint64_t)file->header.first_ms);
    store_be64(raw + 8, (uint64_t)file->header.last_ms);
    store_be64(raw + 16, file->header.first_offset);
    store_be64(raw + 24, file->header.last_offset);
    store_be32(raw + 32, file->header.slots_used);
    store_be32(raw + 36, file->header.next_entry);
    return index_file_sync(file, fd, err) &&
           file_write_at(fd, file->path, (struct bytes){raw, sizeof raw}, 0, err) &&
           index_file_sync(file, fd, err);
}

static bool survey_slots(const struct index_file *file, int fd, int64_t *sum, uint32_t *highest,
                         struct error *err)
{
    uint8_t chunk[CHUNK_ITEMS * 4];
    *sum = *highest = 0;
    for (uint32_t slot = 0; slot < file->slot_count; slot += CHUNK_ITEMS) {
        size_t size = (size_t)MIN_OF(CHUNK_ITEMS, file->slot_count - slot) * 4;
        if (!index_file_read(file, fd, index_slot_position(slot), size, chunk, err))
            return false;
        for (size_t at = 0; at < size; at += 4) {
            *sum += load_be32(chunk + at);
            *highest = MAX_OF(*highest, load_be32(chunk + at));
        }
    }
    return true;
}

static bool link_entries(struct index_file *file, int fd, uint8_t *slots, struct error *err)
{
    uint8_t chunk[CHUNK_ITEMS * INDEX_ENTRY_BYTES];
    file->slot_sum = file->header.slots_used = 0;
    for (uint32_t first = 1; first < file->header.next_entry; first += CHUNK_ITEMS) {
        size_t count = MIN_OF(CHUNK_ITEMS, file->header.next_entry - first);
        if (!index_file_read(file, fd, index_entry_position(file, first), count * INDEX_ENTRY_BYTES,
                             chunk, err))
            return false;
        for (size_t i = 0; i < count; i++) {
            struct index_entry entry = index_entry_load(chunk + i * INDEX_ENTRY_BYTES);
            uint8_t *slot = slots + (size_t)(entry.hash % file->slot_count) * 4;
            if (entry.previous != load_be32(slot))
                return index_file_damaged(file, err);
            store_be32(slot, first + (uint32_t)i);
            file->slot_sum += first + (uint32_t)i - entry.previous;
            file->header.slots_used += entry.previous == 0;
        }
    }
    return true;
}

/* Only where they differ, so that a sparse file stays sparse. */
static bool write_slots(const struct index_file *file, int fd, struct bytes slots,
                        struct error *err)
{
    uint8_t old[CHUNK_ITEMS];
    for (size_t at = 0; at < slots.size; at += sizeof old) {
        struct bytes part = {slots.data + at, MIN_OF(sizeof old, slots.size - at)};
        if (!index_file_read(file, fd, INDEX_HEADER_BYTES + at, part.size, old, err))
            return false;
        if (memcmp(old, part.data, part.size) != 0 &&
            !file_write_at(fd, file->path, part, INDEX_HEADER_BYTES + at, err))
            return false;
    }
    return true;
}

static bool rebuild_slots(struct index_file *file, int fd, struct error *err)
{
    size_t size = (size_t)file->slot_count * 4;
    uint8_t *slots = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slots == MAP_FAILED)
        return error_from_errno(err, errno, "cannot get memory to repair %s", file->path);
    bool ok = link_entries(file, fd, slots, err) &&
              write_slots(file, fd, (struct bytes){slots, size}, err) &&
              index_file_commit(file, fd, err);
    munmap(slots, size);
    return ok;
}

bool index_file_check(struct index_file *file, struct error *err)
{
    if (file->is_checked)
        return true;
    int fd = index_file_open(file, err);
    if (fd < 0)
        return false;
    int64_t sum;
    uint32_t highest;
    bool ok = survey_slots(file, fd, &sum, &highest, err);
    if (ok && file->slot_sum < 0)
        file->slot_sum = sum;
    if (ok && (file->slots_are_suspect || sum != file->slot_sum ||
               highest != file->header.next_entry - 1)) {
        ok = rebuild_slots(file, fd, err);
        file->slots_are_suspect = !ok;
    }
    close(fd);
    file->is_checked = ok;
    return ok;
}

static bool cut_open_file(struct index_file *file, int fd, uint64_t log_end, struct error *err)
{
    struct index_entry entry, last_kept = {.offset = file->header.first_offset};
    uint32_t low = 2, high = file->header.next_entry;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (!read_entry(file, fd, middle, &entry, err))
            return false;
        if (entry.offset < log_end) {
            low = middle + 1;
            last_kept = entry;
        } else {
            high = middle;
        }
    }
    file->header.next_entry = low;
    file->header.last_offset = last_kept.offset;
    file->slot_sum = -1;
    file->slots_are_suspect = true;
    file->is_checked = false;
    return index_file_commit(file, fd, err);
}

bool index_file_cut(struct index_file *file, uint64_t log_end, struct error *err)
{
    int fd = index_file_open(file, err);
    if (fd < 0)
        return false;
    bool ok = cut_open_file(file, fd, log_end, err);
    close(fd);
    return ok;
}
