#include "store/log/fetch.h"

#include "store/log/damage.h"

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

bool fetched_is_intact(const struct commitlog *log, struct bytes stored)
{
    struct record record;
    struct error ignored;
    return log_verify(log, stored, load_be64(stored.data + RECORD_OFFSET_AT), &record, &ignored);
}

enum read_status fetch_intact(struct commitlog *log, uint64_t offset, struct record *record,
                              struct slice *slice, struct error *err)
{
    enum read_status status = fetch_record(log, offset, record, slice, err);
    if (status == READ_OK && !fetched_is_intact(log, slice->bytes)) {
        slice_release(slice);
        log_damage_error(log, offset, err);
        status = READ_DAMAGED;
    }
    if (status == READ_DAMAGED)
        commitlog_suspect(log, offset);
    return status;
}

struct cursor {
    struct commitlog *log;
    struct fetch_walk *walk;
    uint64_t resident_end;
    bool stopped;
};

static bool reach(struct cursor *cursor, struct bytes rest, size_t size, struct error *err)
{
    uint64_t offset = cursor->walk->offset;
    if (offset + MIN_OF(size, rest.size) <= cursor->resident_end)
        return true;
    size = MIN_OF(rest.size, MAX_OF(size, WINDOW_BYTES));
    cursor->resident_end = offset + size;
    return make_resident(cursor->log, offset, size, err);
}

static bool take_record(const struct cursor *cursor, struct bytes rest, struct record *record)
{
    struct error ignored;
    uint64_t offset = cursor->walk->offset;
    return offset < cursor->walk->checked_end
               ? log_verify(cursor->log, rest, offset, record, &ignored)
               : record_decode(rest, record, &ignored);
}

static bool walk_segment(struct cursor *cursor, struct bytes rest, struct error *err)
{
    struct fetch_walk *walk = cursor->walk;
    while (rest.size > 0) {
        if (!reach(cursor, rest, RECORD_MIN_BYTES, err))
            return false;
        struct record record;
        bool starts = record_starts_at(rest, walk->offset);
        if (starts && !reach(cursor, rest, load_be32(rest.data), err))
            return false;
        size_t step = 1; /* Through damage, until a record names its own offset. */
        if (starts && take_record(cursor, rest, &record)) {
            step = record.size;
            record_prefetch_next(rest.data, step);
            cursor->stopped = !walk->visit(walk->arg, &record);
            if (cursor->stopped)
                return true;
        } else if (record_is_blank(rest) && walk->offset + load_be32(rest.data) ==
                                                commitlog_segment_end(cursor->log, walk->offset)) {
            walk->offset += load_be32(rest.data);
            return true;
        } else if (walk->damaged_at == NO_DAMAGE) {
            walk->damaged_at = walk->offset;
            commitlog_suspect(cursor->log, walk->offset);
        }
        walk->offset += step;
        rest = bytes_after(rest, step);
    }
    return true;
}

bool fetch_each(struct commitlog *log, struct fetch_walk *walk, struct error *err)
{
    struct cursor cursor = {log, walk};
    bool ok = true;
    walk->damaged_at = NO_DAMAGE;
    while (ok && !cursor.stopped && walk->offset < walk->end) {
        struct slice slice;
        if (commitlog_slice(log, walk->offset, walk->end - walk->offset, &slice)) {
            ok = walk_segment(&cursor, slice.bytes, err);
            slice_release(&slice);
            continue;
        }
        uint64_t first = commitlog_first(log);
        if (first <= walk->offset)
            break;
        walk->offset = first;
    }
    return ok;
}
