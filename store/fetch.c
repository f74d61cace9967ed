#include "store/fetch.h"

#define WINDOW_BYTES ((size_t)1 << 20)

static bool make_resident(struct commitlog *log, uint64_t offset, size_t size, struct error *err)
{
    return !commitlog_is_cold(log, offset, size) || commitlog_warm(log, offset, size, err);
}

static bool decode_at(struct commitlog *log, struct bytes rest, uint64_t offset,
                      struct record *record, struct error *err)
{
    if (!make_resident(log, offset, MIN_OF(rest.size, RECORD_MIN_BYTES), err))
        return false;
    if (!record_starts_at(rest, offset))
        return error_set(err, "no record starts here");
    return make_resident(log, offset, load_be32(rest.data), err) &&
           record_decode(rest, record, err);
}

enum read_status fetch_record(struct commitlog *log, uint64_t offset, struct record *record,
                              struct slice *slice, struct error *err)
{
    if (!commitlog_slice(log, offset, INT32_MAX, slice))
        return READ_GONE;
    if (!decode_at(log, slice->bytes, offset, record, err)) {
        slice_release(slice);
        commitlog_error_at(log, offset, err);
        return READ_DAMAGED;
    }
    slice->bytes.size = record->size;
    return READ_OK;
}

bool fetched_is_intact(struct bytes stored)
{
    struct record record;
    struct error ignored;
    return record_verify(stored, load_be64(stored.data + RECORD_OFFSET_AT), &record, &ignored);
}

struct walk {
    struct commitlog *log;
    uint64_t offset;
    uint64_t resident_end;
    record_visitor visit;
    void *arg;
    bool stopped;
};

static bool reach(struct walk *walk, struct bytes rest, size_t size, struct error *err)
{
    if (walk->offset + MIN_OF(size, rest.size) <= walk->resident_end)
        return true;
    size = MIN_OF(rest.size, MAX_OF(size, WINDOW_BYTES));
    walk->resident_end = walk->offset + size;
    return make_resident(walk->log, walk->offset, size, err);
}

static bool walk_segment(struct walk *walk, struct bytes rest, struct error *err)
{
    uint64_t segment_bytes = commitlog_segment_bytes(walk->log);
    while (rest.size > 0) {
        if (!reach(walk, rest, RECORD_MIN_BYTES, err))
            return false;
        size_t step = 1; /* Through damage, until a record names its own offset. */
        if (record_starts_at(rest, walk->offset)) {
            struct record record;
            if (!reach(walk, rest, load_be32(rest.data), err))
                return false;
            if (record_decode(rest, &record, err)) {
                step = record.size;
                record_prefetch_next(rest.data, step);
                walk->stopped = !walk->visit(walk->arg, &record, (struct bytes){rest.data, step});
                if (walk->stopped)
                    return true;
            }
        } else if (record_is_blank(rest) &&
                   load_be32(rest.data) == segment_bytes - walk->offset % segment_bytes) {
            walk->offset += load_be32(rest.data);
            return true;
        }
        walk->offset += step;
        rest = bytes_after(rest, step);
    }
    return true;
}

bool fetch_each(struct commitlog *log, uint64_t *offset, uint64_t end, record_visitor visit,
                void *arg, struct error *err)
{
    struct walk walk = {.log = log, .offset = *offset, .visit = visit, .arg = arg};
    bool ok = true;
    while (ok && !walk.stopped && walk.offset < end) {
        struct slice slice;
        if (commitlog_slice(log, walk.offset, end - walk.offset, &slice)) {
            ok = walk_segment(&walk, slice.bytes, err);
            slice_release(&slice);
            continue;
        }
        uint64_t first = commitlog_first(log);
        if (first <= walk.offset)
            break;
        walk.offset = first;
    }
    *offset = walk.offset;
    return ok;
}
