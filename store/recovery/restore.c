#include "store/recovery/restore.h"

#include <inttypes.h>

#include "common/log.h"
#include "store/commit/apply.h"
#include "store/log/scan.h"
#include "store/log/segments.h"
#include "store/queue/queues.h"

#define STEP_BYTES (4U << 20)

struct checkpoint checkpoint_of_empty_log(void)
{
    return (struct checkpoint){.place.last_offset = NO_RECORD};
}

/* A replay does not return to the loop, so it keeps its own memory small. */
static bool end_step(struct store *store, struct error *err)
{
    commitlog_shed_pages(store->log);
    return !queues_are_congested(store->queues) || queues_write_now(store->queues, err);
}

static bool rebuild_queues(struct store *store, uint64_t offset, uint64_t end, struct error *err)
{
    if (offset < end)
        log_info("rebuilding consume queues from log offset %" PRIu64 " to %" PRIu64, offset, end);
    while (offset < end) {
        uint64_t stop = MIN_OF(end, offset + STEP_BYTES);
        uint64_t good_end = log_check(store->log, offset, stop, err);
        if (good_end < stop) {
            commitlog_error_at(store->log, good_end, err);
            err->system_code = CAUSE_DAMAGED;
            return error_context(err, "cannot rebuild the consume queues from a damaged log");
        }
        if (!log_walk(store->log, &offset, stop, apply_to_queues, store, err) ||
            !end_step(store, err))
            return false;
    }
    return true;
}

static bool load_queues(struct store *store, struct bytes saved, bool adopt_files,
                        uint64_t *rebuild_from, struct error *err)
{
    const struct store_ends *ends = &store->ends;
    if (adopt_files)
        return queues_load(store->queues, NO_BYTES, ends->first, ends->appended, rebuild_from, err);
    struct buffer none = {0};
    if (!saved.data) {
        struct queues *empty = queues_new(store->loop, "", store->settings);
        queues_save(empty, &none);
        queues_free(empty);
        saved = buffer_bytes(&none);
    }
    bool ok = queues_load(store->queues, saved, ends->first, ends->applied, rebuild_from, err);
    buffer_free(&none);
    return ok;
}

bool restore_checkpoint(struct store *store, const struct checkpoint *checkpoint, bool adopt_files,
                        struct error *err)
{
    const struct checkpoint_place *place = &checkpoint->place;
    uint64_t first = store->ends.first;
    uint64_t applied = MAX_OF(place->applied, first);
    uint64_t rebuild_from;
    store->ends.applied = applied;
    store->parts_end = place->parts_end;
    store->last_applied = place->last_offset;
    store->last_applied_ms = place->last_ms;
    store->last_fingerprint = place->last_fingerprint;
    store->last_appended_ms = MAX_OF(store->last_appended_ms, place->last_ms);
    return load_queues(store, checkpoint->queues, adopt_files, &rebuild_from, err) &&
           rebuild_queues(store, MAX_OF(rebuild_from, first), applied, err) &&
           parts_load(store, checkpoint->parts, err);
}

static bool enter_again(void *store, const struct record *record, struct error *err)
{
    enter_record(store, record);
    return all_records_were_read(store, err);
}

bool restore_tail(struct store *store, uint64_t apply_end, struct error *err)
{
    uint64_t end = store->ends.appended;
    queues_reset_counters(store->queues);
    for (uint64_t offset = store->ends.applied; offset < end;) {
        uint64_t stop = MIN_OF(end, offset + STEP_BYTES);
        if (!log_walk(store->log, &offset, stop, enter_again, store, err) ||
            !apply_until(store, MIN_OF(offset, apply_end), err) || !end_step(store, err))
            return false;
    }
    return true;
}
