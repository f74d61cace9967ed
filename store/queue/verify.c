/* Queue files carry no checksum, so every entry read from one is compared with its record. */
#include <inttypes.h>

#include "common/log.h"
#include "common/memory.h"
#include "store/log/damage.h"
#include "store/log/fetch.h"
#include "store/queue/view.h"

enum queue_verdict {
    ENTRY_RIGHT,
    ENTRY_WRONG,
    ENTRY_OR_RECORD_DAMAGED, /* Safe to serve: reading the record fails. */
};

static bool belongs(const struct queue_view *view, const struct record *record)
{
    return record->queue_id == view->files.queue_id && record_is_queued(record) &&
           bytes_equal(record->topic, view->topic);
}

static bool describes(const struct queue_view *view, struct queue_entry entry, uint64_t at,
                      const struct record *record)
{
    /* A due time depends on settings that may have changed since. */
    return record->size == entry.size && record->queue_offset == at && belongs(view, record) &&
           (bytes_equal(view->topic, BYTES(SCHEDULE_TOPIC)) ||
            entry_of(record, view->levels).tags_code == entry.tags_code);
}

static enum queue_verdict check_entry(const struct queue_view *view, struct commitlog *log,
                                      struct queue_entry entry, uint64_t at)
{
    if (entry.size == 0 || entry_is_filler(entry) || entry.offset < view->log_first ||
        entry.offset >= view->log_end)
        return ENTRY_WRONG;
    struct record record;
    struct slice slice;
    struct error err;
    enum read_status status = fetch_record(log, entry.offset, &record, &slice, &err);
    if (status == READ_GONE || (status == READ_DAMAGED && err.system_code != 0))
        return ENTRY_RIGHT; /* Just expired, or unreadable: the read itself will say so. */
    if (status != READ_OK)
        return ENTRY_OR_RECORD_DAMAGED;
    enum queue_verdict verdict = describes(view, entry, at, &record)   ? ENTRY_RIGHT
                                 : fetched_is_intact(log, slice.bytes) ? ENTRY_WRONG
                                                                       : ENTRY_OR_RECORD_DAMAGED;
    slice_release(&slice);
    return verdict;
}

/* A log offset at or before the record of entry at. */
static uint64_t search_start(const struct queue_view *view, struct commitlog *log, uint64_t at)
{
    for (uint64_t back = 1; back <= at - view->min; back *= 2) {
        struct queue_entry entry;
        struct error err;
        if (queue_files_read_one(&view->files, at - back, &entry, &err) &&
            check_entry(view, log, entry, at - back) == ENTRY_RIGHT)
            return entry.offset;
    }
    return view->log_first;
}

struct repairing {
    const struct queue_view *view;
    uint64_t from;
    uint64_t end; /* Past the last entry in doubt. */
    uint8_t *entries;
    enum queue_verdict *verdicts;
    size_t in_doubt;
};

static bool repair_from_record(void *arg, const struct record *record)
{
    struct repairing *repairing = arg;
    if (!belongs(repairing->view, record) || record->queue_offset < repairing->from)
        return true;
    if (record->queue_offset >= repairing->end)
        return false;
    size_t i = record->queue_offset - repairing->from;
    repairing->in_doubt -= repairing->verdicts[i] != ENTRY_RIGHT;
    repairing->verdicts[i] = ENTRY_RIGHT;
    entry_store(repairing->entries + i * ENTRY_BYTES, entry_of(record, repairing->view->levels));
    return repairing->in_doubt > 0;
}

static bool repair(struct repairing *repairing, struct commitlog *log, struct error *err)
{
    const struct queue_view *view = repairing->view;
    size_t doubted = repairing->in_doubt;
    struct fetch_walk walk = {repair_from_record, repairing,
                              search_start(view, log, repairing->from), view->log_end, UINT64_MAX};
    if (!fetch_each(log, &walk, err))
        return false;
    for (size_t i = 0; i < repairing->end - repairing->from; i++) {
        if (repairing->verdicts[i] != ENTRY_WRONG)
            continue;
        /* Its record may lie in the damage, and a filler would skip it. */
        if (walk.damaged_at != NO_DAMAGE)
            return log_damage_error(log, walk.damaged_at, err);
        entry_store(repairing->entries + i * ENTRY_BYTES,
                    (struct queue_entry){view->log_first, ENTRY_FILLER_SIZE, 0});
    }
    log_warn("%s/%" PRId32 ": %zu entries from offset %" PRIu64
             " on did not match the commitlog; %zu of them were rebuilt from it",
             view->files.topic_folder, view->files.queue_id, doubted, repairing->from,
             doubted - repairing->in_doubt);
    return true;
}

bool queue_view_read(const struct queue_view *view, struct commitlog *log, uint64_t from,
                     size_t count, uint8_t *out, bool *repaired, struct error *err)
{
    *repaired = false;
    if (!queue_files_read(&view->files, from, count, out, err))
        return false;
    struct repairing repairing = {.view = view, .from = from, .entries = out};
    repairing.verdicts = allocate_zeroed(count, sizeof *repairing.verdicts);
    for (size_t i = 0; i < count; i++) {
        repairing.verdicts[i] = check_entry(view, log, entry_load(out + i * ENTRY_BYTES), from + i);
        if (repairing.verdicts[i] != ENTRY_RIGHT) {
            repairing.in_doubt++;
            repairing.end = from + i + 1;
        }
    }
    bool ok = true;
    if (repairing.in_doubt > 0) {
        ok = repair(&repairing, log, err);
        *repaired = ok && repairing.in_doubt == 0;
    }
    free(repairing.verdicts);
    return ok;
}
