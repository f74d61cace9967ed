#include "store/repair/disk_repair.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/log/segment_file.h"
#include "store/log/tail.h"

#define DISK_REPAIR_BYTES (2U << 20)
#define SEARCH_BYTES (32U << 20)

static uint64_t shared_end(struct commitlog *log, const struct disk_repair_request *request)
{
    uint64_t end = 0;
    for (size_t i = 0; i < DISK_REPAIR_ANCHORS; i++) {
        const struct log_anchor *theirs = &request->anchors[i];
        struct log_anchor ours = log_anchor_at(log, theirs->offset);
        if (ours.end > 0 && ours.store_ms == theirs->store_ms &&
            ours.fingerprint == theirs->fingerprint)
            end = MAX_OF(end, theirs->end);
    }
    return end;
}

/* The size of the good records at the start of input, with any end marker but not its padding. */
static size_t size_without_padding(struct bytes input, size_t good_bytes)
{
    size_t size = 0;
    while (size < good_bytes && size + SEGMENT_END_BYTES <= input.size) {
        if (record_is_blank(bytes_after(input, size)))
            return size + SEGMENT_END_BYTES;
        size += MAX_OF(load_be32(input.data + size), 1);
    }
    return MIN_OF(size, input.size);
}

/* A filler is no copy of what it replaced. */
static size_t size_before_filler(struct bytes records)
{
    struct record record;
    struct error ignored;
    size_t size = 0;
    for (; record_decode(bytes_after(records, size), &record, &ignored); size += record.size)
        if (bytes_equal(record.topic, BYTES(FILLER_TOPIC)))
            return size;
    return records.size;
}

static bool add_good_records(struct commitlog *log, uint64_t offset, uint64_t stop,
                             struct buffer *out)
{
    struct slice slice;
    if (offset >= stop || !commitlog_slice(log, offset, SIZE_MAX, &slice))
        return false;
    /* A record that starts within the usual size may be a large one, which then goes alone. */
    uint64_t end = log_good_end(log, slice.bytes, offset, MIN_OF(stop, offset + DISK_REPAIR_BYTES));
    if (end - offset > 2 * (uint64_t)DISK_REPAIR_BYTES)
        end = log_good_end(log, slice.bytes, offset, offset + 1);
    struct bytes records = {slice.bytes.data, size_without_padding(slice.bytes, end - offset)};
    records.size = size_before_filler(records);
    buffer_add(out, records);
    slice_release(&slice);
    return records.size > 0;
}

bool disk_repair_read(struct commitlog *log, const struct disk_repair_request *request,
                      uint64_t *offset, struct buffer *out, struct error *err)
{
    *offset = request->offset;
    if (*offset < commitlog_first(log))
        return error_set(err, "its log starts at offset %" PRIu64, commitlog_first(log));
    uint64_t stop = MIN_OF(request->end, shared_end(log, request));
    if (*offset >= stop)
        return error_set(err, "its log is shorter, or has another history");
    if (add_good_records(log, *offset, stop, out))
        return true;
    commitlog_suspect(log, *offset);
    uint64_t search_end = MIN_OF(stop, *offset + SEARCH_BYTES);
    *offset = log_next_good_record(log, *offset, search_end);
    return (*offset < search_end && add_good_records(log, *offset, stop, out)) ||
           error_set(err, "its copy is damaged too");
}

static bool is_zero(struct bytes bytes)
{
    return bytes.size == 0 ||
           (bytes.data[0] == 0 && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0);
}

/* From the map, where a page that the disk cannot read shows as zeros. */
static void keep_old_bytes(const char *root, uint64_t offset, struct bytes mapped)
{
    if (is_zero(mapped))
        return;
    struct buffer copy = {0};
    buffer_add(&copy, mapped);
    char *folder = quarantine_path(root, offset);
    char *path = segment_path(folder, offset);
    struct error err;
    if (!folder_create(folder, &err) || !file_replace(path, buffer_bytes(&copy), &err)) {
        log_warn("the damaged bytes go without a copy: %s", err.text);
        (void)folder_remove(folder, &err);
    }
    free(path);
    free(folder);
    buffer_free(&copy);
}

/* Through a descriptor of its own: a failed write-back is reported once to each, and the log's
 * writer must not miss its turn. */
static bool overwrite(struct segment *segment, uint64_t offset, struct bytes bytes,
                      struct error *err)
{
    int fd = open(segment->path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "cannot open %s", segment->path);
    bool ok = file_write_at(fd, segment->path, bytes, offset - segment->base, err) &&
              (fdatasync(fd) == 0 || error_from_errno(err, errno, "cannot sync %s", segment->path));
    close(fd);
    return ok && segment_uncover(segment, err);
}

static uint64_t anchored_end(const struct disk_repair_request *request)
{
    return MAX_OF(request->anchors[0].end, request->anchors[1].end);
}

bool disk_repair_write(struct commitlog *log, const char *root,
                       const struct disk_repair_request *request, struct disk_repair disk_repair,
                       uint64_t *end, struct error *err)
{
    struct slice old;
    *end = log_good_end(log, disk_repair.records, disk_repair.offset, UINT64_MAX);
    if (disk_repair.offset < request->offset || disk_repair.offset >= request->end ||
        *end == disk_repair.offset || *end > anchored_end(request) ||
        size_without_padding(disk_repair.records, *end - disk_repair.offset) !=
            disk_repair.records.size) {
        error_set(err, "it sent bytes that are not the good records asked for");
        err->system_code = CAUSE_DAMAGED;
        return false;
    }
    if (!commitlog_slice(log, disk_repair.offset, disk_repair.records.size, &old))
        return error_set(err, "offset %" PRIu64 " has left the log", disk_repair.offset);
    keep_old_bytes(root, disk_repair.offset, old.bytes);
    uint64_t ignored;
    bool ok = overwrite(old.owner, disk_repair.offset, disk_repair.records, err) &&
              (*end < commitlog_segment_end(log, disk_repair.offset) ||
               disk_repair_padding(log, disk_repair.offset, &ignored, err));
    slice_release(&old);
    return ok;
}

bool disk_repair_padding(struct commitlog *log, uint64_t offset, uint64_t *size, struct error *err)
{
    struct slice slice;
    *size = 0;
    if (!commitlog_slice(log, offset, SIZE_MAX, &slice))
        return true;
    uint64_t end = log_good_end(log, slice.bytes, offset, UINT64_MAX);
    size_t used = size_without_padding(slice.bytes, end - offset);
    struct bytes padding = bytes_after(slice.bytes, used);
    bool ok = true;
    if (end == commitlog_segment_end(log, offset) &&
        offset + used - SEGMENT_END_BYTES > commitlog_crc_from(log) && !is_zero(padding)) {
        uint8_t *zeros = allocate_zeroed(1, padding.size);
        *size = padding.size;
        ok = overwrite(slice.owner, offset + used, (struct bytes){zeros, padding.size}, err);
        free(zeros);
    }
    slice_release(&slice);
    return ok;
}
