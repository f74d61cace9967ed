#include "store/retention/retention.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/archive/archive.h"
#include "store/archive/lifecycle.h"
#include "store/checkpoint/checkpointer.h"
#include "store/checkpoint/files.h"
#include "store/commit/committer.h"
#include "store/commit/intake.h"
#include "store/index/key_index.h"
#include "store/log/reclaimer.h"
#include "store/log/scan.h"
#include "store/log/segment_file.h"
#include "store/queue/queues.h"
#include "store/repair/layout.h"
#include "store/retention/expiry_clock.h"
#include "store/retention/headroom.h"
#include "store/retention/released.h"
#include "store/retention/warning.h"
#include "store/space.h"

#define SURVEY_INTERVAL_MS 1000
#define FREEING_POLL_MS 5
#define RELEASE_AHEAD_BYTES (UINT64_C(4) << 30)
#define ARCHIVE_AHEAD_SEGMENTS 8
#define HOUR_MS INT64_C(3600000)

/* The loop and the worker take turns with it: a survey, then one deletion, then again. */
struct retention {
    struct store *store;
    struct timer *timer;
    struct reclaimer *reclaimer;
    struct disk_warning warning;
    bool is_resting; /* The timer is set, and the worker has no job of ours. */
    bool is_wanted;  /* Without waiting for cleanResourceInterval. */
    bool is_asked;   /* By an operator, until a segment is to be kept. */
    bool is_held_up; /* A deletion that is due waits for a checkpoint, or has failed. */
    bool needs_headroom;
    int64_t cleaned_ms;
    int64_t surveyed_ms;

    /* What the survey found. */
    bool was_freeing; /* Then the disk has more room than it shows. */
    struct disk_space log_disk;
    struct disk_space root_disk;
    int hour;
    uint64_t first;
    int64_t first_ms;
    int64_t second_segment_ms; /* No record of the oldest segment is newer. -1 if unknown. */
    bool looks_ahead;
    int64_t ahead_ms[ARCHIVE_AHEAD_SEGMENTS]; /* The same for the segments after it. */

    /* The deletion. */
    uint64_t new_first;
    uint64_t checkpoint_end;
    bool ok;
    struct error err;
};

/* A later segment's first record bounds this one's age. One that is damaged is passed over, and so
 * is one of a clock that was behind, which would expire this segment's recent messages. */
static int64_t time_after_segment(struct commitlog *log, uint64_t first, int64_t first_ms)
{
    uint64_t segment_bytes = commitlog_segment_bytes(log);
    int64_t now_ms = wall_ms(), least_ms = first_ms <= now_ms ? first_ms : 0;
    bool is_followed = false;
    for (uint64_t base = first + segment_bytes; base < commitlog_written_end(log);
         base += segment_bytes) {
        int64_t time_ms = log_time_at(log, base);
        if (time_ms >= MAX_OF(least_ms, 0))
            return time_ms;
        is_followed |= time_ms >= 0;
    }
    return is_followed ? now_ms : -1;
}

static void survey(void *arg)
{
    struct retention *retention = arg;
    const struct store *store = retention->store;
    struct commitlog *log = store->log;
    retention->log_disk = disk_measure(commitlog_folder(log));
    retention->root_disk = disk_measure(store_root(store));
    struct tm local;
    time_t now = time(NULL);
    retention->hour = localtime_r(&now, &local) ? local.tm_hour : 0;

    uint64_t segment_bytes = commitlog_segment_bytes(log);
    retention->first = commitlog_first(log);
    retention->first_ms = log_time_at(log, retention->first);
    retention->second_segment_ms = time_after_segment(log, retention->first, retention->first_ms);
    for (uint64_t i = 0; i < ARCHIVE_AHEAD_SEGMENTS; i++) {
        uint64_t end = retention->first + (i + 2) * segment_bytes;
        bool is_wanted = retention->looks_ahead && end < commitlog_written_end(log);
        retention->ahead_ms[i] = is_wanted ? log_time_at(log, end) : -1;
    }
    commitlog_shed_pages(log);
}

/* The headroom goes only while a deletion waits, as whatever filled the disk may take it too. */
static void tend_and_survey(void *arg)
{
    const struct retention *retention = arg;
    const struct store *store = retention->store;
    if (retention->needs_headroom)
        headroom_give_up(store_root(store));
    else
        headroom_take(store_root(store), commitlog_segment_bytes(store->log));
    survey(arg);
}

static void publish_survey(struct retention *retention)
{
    struct store *store = retention->store;
    bool root_is_full = disk_is_full(store->settings, retention->root_disk);
    struct disk_space shown = root_is_full ? retention->root_disk : retention->log_disk;
    store->stats.disk_total_bytes = shown.total_bytes;
    store->stats.disk_free_bytes = shown.free_bytes;
    store->stats.root_total_bytes = retention->root_disk.total_bytes;
    store->stats.root_free_bytes = retention->root_disk.free_bytes;
    if (!retention->was_freeing)
        store->stats.disk_measured_first = retention->first;
    if (retention->first_ms >= 0 && retention->first == store->ends.first && !store->rewind)
        store->stats.earliest_store_ms = retention->first_ms;
    expiry_clock_watch(store);
    intake_tick(store, root_is_full || disk_is_full(store->settings, retention->log_disk));
}

/* Asks the parts that still need the log before end to let go, and of some more with it, so that
 * they are not asked again for each segment. On a full disk there is no room to move more. */
static bool is_needed_before(const struct store *store, uint64_t end)
{
    bool is_needed = false;
    uint64_t more = store->intake->status.stalled
                        ? 0
                        : MIN_OF(RELEASE_AHEAD_BYTES, (store->ends.applied - end) / 2);
    for (size_t i = 0; i < store->part_count; i++) {
        const struct part_slot *slot = &store->parts[i];
        if (!slot->part->oldest_needed || slot->part->oldest_needed(slot->module) >= end)
            continue;
        is_needed = true;
        if (slot->part->release_log)
            slot->part->release_log(slot->module, end + more);
    }
    return is_needed;
}

static void delete_segments(void *arg)
{
    struct retention *retention = arg;
    const struct store *store = retention->store;
    struct error *err = &retention->err;
    /* A disk with no room for the twin needs the deletion all the more. */
    retention->ok = checkpoints_back_up(store_root(store), retention->checkpoint_end, err) ||
                    err->system_code == ENOSPC || err->system_code == ENOENT;
    retention->ok = retention->ok && layout_note(store_root(store), retention->new_first,
                                                 commitlog_segment_bytes(store->log), err);
    while (retention->ok && commitlog_first(store->log) < retention->new_first) {
        char *path = segment_path(commitlog_folder(store->log), commitlog_first(store->log));
        int held = reclaimer_hold(path);
        free(path);
        retention->ok = commitlog_delete_first(store->log, err);
        reclaimer_take(retention->reclaimer, held);
    }
}

static void survey_later(struct retention *retention)
{
    int64_t interval_ms = retention->store->settings->clean_interval_ms;
    retention->is_resting = true;
    timer_once(retention->timer,
               retention->is_wanted ? 0 : MIN_OF(interval_ms, SURVEY_INTERVAL_MS));
}

void retention_look_soon(struct store *store)
{
    struct retention *retention = store->retention;
    if (!retention)
        return;
    retention->is_wanted = true;
    if (retention->is_resting)
        timer_once(retention->timer, 0);
}

void store_expire_now(struct store *store)
{
    if (store->retention)
        store->retention->is_asked = true;
    retention_look_soon(store);
}

void store_set_group_viewer(struct store *store, group_viewer viewer, void *arg)
{
    store->view_group = viewer;
    store->view_group_arg = arg;
}

static void deletion_done(void *arg)
{
    struct retention *retention = arg;
    if (retention->ok) {
        retention->is_wanted = true;
        timer_once(retention->timer, 0);
        return;
    }
    log_error("cannot delete the oldest segment: %s", retention->err.text);
    store_checkpoint_soon(retention->store);
    retention->is_held_up = true;
    retention->cleaned_ms = steady_ms();
    survey_later(retention);
}

/* Readers and slaves learn of the new start before the file goes. */
static void move_first(struct store *store, uint64_t new_first, bool is_early)
{
    if (is_early) {
        store->stats.segments_deleted_early++;
        log_warn("a disk of the group is short of space: deleting the log from offset %" PRIu64
                 " to %" PRIu64 " before it expires, consumed or not",
                 store->ends.first, new_first);
    } else if (archive_has_everything(store, new_first)) {
        log_info("deleting the archived log from offset %" PRIu64 " to %" PRIu64, store->ends.first,
                 new_first);
    } else {
        log_info("deleting the expired log from offset %" PRIu64 " to %" PRIu64, store->ends.first,
                 new_first);
    }
    store->ends.first = new_first;
    queues_expire(store->queues, new_first);
    key_index_expire(store->index, new_first, store->retention->reclaimer);
}

struct group_view retention_view_group(const struct store *store)
{
    struct group_view group = {.role = RETENTION_DECIDES, .clock = CLOCK_TRUSTED};
    if (store->view_group)
        store->view_group(store->view_group_arg, &group);
    return group;
}

static enum retention_verdict decide(const struct retention *retention, int64_t expired_ms)
{
    const struct store *store = retention->store;
    if (retention->first != store->ends.first || retention->second_segment_ms < 0)
        return RETENTION_KEEP;
    struct retention_facts facts = {
        .group = retention_view_group(store),
        .disk = retention->log_disk,
        .log_bytes = store->ends.written - store->ends.first,
        .hour = retention->hour,
        .is_asked = retention->is_asked,
        .has_expired = retention->second_segment_ms <= expired_ms,
        .is_archived =
            archive_has_everything(store, store->ends.first + commitlog_segment_bytes(store->log)),
    };
    return retention_decide(store->settings, &facts);
}

/* Whether the state that derives from the log can do without it before end. */
static bool can_spare(struct retention *retention, uint64_t end)
{
    struct store *store = retention->store;
    if (end > store->ends.applied || is_needed_before(store, end))
        return false;
    if (end <= checkpointer_durable_end(store))
        return true;
    store_checkpoint_soon(store);
    retention->is_held_up = true;
    return false;
}

static bool decides_by_record(const struct store *store)
{
    return store->view_group && store_format(store) >= 2 &&
           retention_view_group(store).role == RETENTION_DECIDES;
}

/* Only with room to spare, as these objects and their segments lie side by side for a while. */
static void archive_ahead(const struct retention *retention, int64_t expired_ms)
{
    struct store *store = retention->store;
    struct disk_space disk = retention->log_disk;
    uint64_t segment_bytes = commitlog_segment_bytes(store->log);
    uint64_t archived = MAX_OF(archive_status(store).end, retention->first);
    for (uint64_t i = 0; i < ARCHIVE_AHEAD_SEGMENTS; i++) {
        uint64_t end = retention->first + (i + 2) * segment_bytes;
        disk.free_bytes -= end > archived ? MIN_OF(disk.free_bytes, segment_bytes) : 0;
        if (retention->ahead_ms[i] < 0 || retention->ahead_ms[i] > expired_ms ||
            disk_used_percent(disk) > store->settings->disk_clean_forcibly_percent)
            return;
        archive_work_ahead(store, end, retention->ahead_ms[i]);
    }
}

static void give_up_oldest_segment_if_due(struct retention *retention, int64_t expired_ms)
{
    struct store *store = retention->store;
    uint64_t new_first = store->ends.first + commitlog_segment_bytes(store->log);
    if (new_first <= store_released(store)) {
        /* The segment that is being written stays. */
        if (new_first < store->ends.written && can_spare(retention, new_first) &&
            archive_lets_delete(store, new_first))
            move_first(store, new_first, new_first <= store->released.early_end);
        return;
    }
    enum retention_verdict verdict = decide(retention, expired_ms);
    retention->is_asked &= verdict != RETENTION_KEEP;
    if (verdict == RETENTION_EXPIRED)
        archive_ahead(retention, expired_ms);
    if (verdict == RETENTION_KEEP || store->ends.applied < store->release_pending_until ||
        !can_spare(retention, new_first) ||
        !archive_lets_release(store, new_first, retention->second_segment_ms) ||
        !archive_lets_delete(store, new_first))
        return;
    bool is_early = verdict == RETENTION_FOR_SPACE;
    struct error err;
    if (!decides_by_record(store)) {
        store_release(store, new_first);
        move_first(store, new_first, is_early);
    } else if (!released_append(store, new_first, is_early, &err)) {
        log_error("cannot tell the group to delete its oldest segment: %s", err.text);
    }
}

static bool is_short_of_room(const struct store *store)
{
    return store->intake->status.stalled || store->intake->disk_is_full;
}

static void survey_done(void *arg)
{
    struct retention *retention = arg;
    struct store *store = retention->store;
    if (store->phase != STORE_SERVING)
        return;
    publish_survey(retention);
    committer_check_pressure(store);

    int64_t now_ms = steady_ms();
    int64_t reserved_ms = store->settings->reserved_hours * HOUR_MS;
    int64_t expired_ms =
        expiry_clock_before_ms(store, retention_view_group(store).clock, reserved_ms);
    disk_warning_update(
        &retention->warning, store,
        retention->second_segment_ms < 0 ? reserved_ms : retention->second_segment_ms - expired_ms);
    bool is_time = retention->is_wanted ||
                   now_ms - retention->cleaned_ms >= store->settings->clean_interval_ms;
    reclaimer_set_urgent(retention->reclaimer,
                         is_short_of_room(store) ||
                             deleting_falls_behind(store->settings, retention->log_disk));
    if (retention->was_freeing) {
        timer_once(retention->timer, FREEING_POLL_MS);
        return;
    }
    retention->is_wanted = false;
    retention->is_held_up = false;
    if ((is_time || is_short_of_room(store)) && !store->rewind && !store->failed) {
        give_up_oldest_segment_if_due(retention, expired_ms);
        if (commitlog_first(store->log) < store->ends.first) {
            retention->new_first = store->ends.first;
            retention->checkpoint_end = checkpointer_durable_end(store);
            workers_run(store->chores, delete_segments, deletion_done, retention);
            return;
        }
        retention->cleaned_ms = now_ms;
    }
    survey_later(retention);
}

static void start_survey(void *arg)
{
    struct retention *retention = arg;
    retention->is_resting = false;
    retention->was_freeing = reclaimer_is_busy(retention->reclaimer);
    if (retention->was_freeing && steady_ms() - retention->surveyed_ms < SURVEY_INTERVAL_MS) {
        timer_once(retention->timer, FREEING_POLL_MS);
        return;
    }
    retention->surveyed_ms = steady_ms();
    retention->looks_ahead = archive_waits_for_checkpoint(retention->store);
    retention->needs_headroom = is_short_of_room(retention->store) &&
                                (retention->is_held_up || archive_needs_room(retention->store));
    workers_run(retention->store->chores, tend_and_survey, survey_done, retention);
}

void retention_start(struct store *store)
{
    struct retention *retention = NEW(struct retention);
    store->retention = retention;
    retention->store = store;
    retention->timer = timer_new(store->loop, start_survey, retention);
    retention->reclaimer = reclaimer_new(store->loop, store->log);
    retention->cleaned_ms = steady_ms();
    expiry_clock_start(store);
    survey(retention);
    publish_survey(retention);
    store->stats.disk_seconds_left = -1;
    archive_start(store, retention->reclaimer, retention_look_soon);
    survey_later(retention);
}

void retention_free(struct store *store)
{
    if (!store->retention)
        return;
    reclaimer_free(store->retention->reclaimer);
    timer_free(store->retention->timer);
    free(store->retention);
}
