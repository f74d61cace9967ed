#include "store/repair/scrub.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/commit/committer.h"
#include "store/index/key_index.h"
#include "store/log/segments.h"
#include "store/repair/layout.h"
#include "store/repair/repairer.h"

#define STEP_MAX_BYTES (1U << 20)
#define STEPS_A_SECOND 10
#define LOOK_EVERY_MS 1000
/* More is left to the next pass, so that a ruined disk cannot fill the memory. */
#define DAMAGES_MAX 4096

/* The loop and the worker take turns with it. */
struct scrub {
    struct store *store;
    struct timer *timer;
    uint64_t generation;
    bool is_passing;
    int64_t pass_began_ms; /* 0 before the first. */
    int64_t read_due_ms;
    int64_t look_due_ms;
    uint64_t base; /* Of the segment that is being read. */
    uint64_t offset;
    bool is_auditing; /* The key index, after a pass. */
    size_t index_position;

    uint64_t first;
    uint64_t from;
    uint64_t stop;
    uint64_t limit;
    bool found;
    struct log_damage damage;
    uint64_t padding_bytes;
    uint64_t missing_base;
    bool ok;
    struct error err;
};

static void go_on(struct scrub *scrub)
{
    if (scrub->store->phase == STORE_SERVING)
        timer_once(scrub->timer, 0);
}

static void restore_file(void *arg)
{
    struct scrub *scrub = arg;
    scrub->ok = layout_restore_file(scrub->store->log, scrub->missing_base, &scrub->err);
}

static void file_is_restored(void *arg)
{
    struct scrub *scrub = arg;
    struct repair_stats *stats = repairer_stats(scrub->store->repairer);
    if (scrub->ok) {
        stats->damages_found++;
        stats->repairs++;
        stats->bytes_repaired += commitlog_segment_bytes(scrub->store->log);
        scrub->look_due_ms = 0;
    } else {
        log_error("cannot put a deleted segment back: %s", scrub->err.text);
    }
    go_on(scrub);
}

static void look_at_files(void *arg)
{
    struct scrub *scrub = arg;
    scrub->found = layout_find_deleted(scrub->store->log, scrub->first, &scrub->missing_base);
}

/* What is still written to a deleted file would miss its copy. */
static void files_are_seen(void *arg)
{
    struct scrub *scrub = arg;
    struct store *store = scrub->store;
    uint64_t base = scrub->missing_base;
    if (!scrub->found || store->phase != STORE_SERVING || store->rewind ||
        scrub->generation != repairer_generation(store->repairer) || base < store->ends.first) {
        go_on(scrub);
        return;
    }
    if (commitlog_segment_end(store->log, base) > store->ends.synced) {
        error_set(&scrub->err, "the file was deleted while the log was being written to it");
        commitlog_error_at(store->log, base, &scrub->err);
        committer_fail(store, &scrub->err);
    }
    workers_run(store->chores, restore_file, file_is_restored, scrub);
}

/* So that the scrub does not push what consumers need out of the page cache. */
static void drop_pages(struct commitlog *log, uint64_t from, uint64_t end)
{
    struct segment *segment = commitlog_pin(log, from);
    if (!segment)
        return;
    size_t position = from - segment->base;
    position -= position % (size_t)getpagesize();
    size_t size = end - segment->base - position;
    (void)madvise(segment->map + position, size, MADV_DONTNEED);
    (void)posix_fadvise(segment->fd, (off_t)position, (off_t)size, POSIX_FADV_DONTNEED);
    segment_unpin(segment);
}

static void read_some(void *arg)
{
    struct scrub *scrub = arg;
    struct commitlog *log = scrub->store->log;
    bool was_cold = commitlog_is_cold(log, scrub->from, scrub->stop - scrub->from);
    scrub->found = log_pass_damage(log, &scrub->offset, scrub->stop, scrub->limit, &scrub->damage);
    scrub->padding_bytes = 0;
    scrub->ok = scrub->found || scrub->offset < commitlog_segment_end(log, scrub->from) ||
                disk_repair_padding(log, scrub->from, &scrub->padding_bytes, &scrub->err);
    if (was_cold)
        drop_pages(log, scrub->from, scrub->offset);
}

static void rest_after(struct scrub *scrub, uint64_t size)
{
    int64_t rate = MAX_OF(scrub->store->settings->scrub_bytes_a_second, 1);
    scrub->read_due_ms += (int64_t)size * 1000 / rate;
}

static void index_file_is_audited(void *arg, uint64_t size)
{
    struct scrub *scrub = arg;
    scrub->is_auditing = size > 0;
    rest_after(scrub, size);
    go_on(scrub);
}

static void some_is_read(void *arg)
{
    struct scrub *scrub = arg;
    struct store *store = scrub->store;
    struct repair_stats *stats = repairer_stats(store->repairer);
    uint64_t size = scrub->offset - scrub->from;
    stats->bytes_scrubbed += size;
    rest_after(scrub, size);
    if (scrub->found && scrub->generation == repairer_generation(store->repairer) &&
        stats->damages_unrepaired < DAMAGES_MAX)
        repairer_add(store->repairer, &scrub->damage);
    if (!scrub->ok) {
        log_error("cannot clear a segment's padding: %s", scrub->err.text);
    } else if (scrub->padding_bytes > 0) {
        log_warn("repaired the padding before log offset %" PRIu64, scrub->offset);
        stats->damages_found++;
        stats->repairs++;
        stats->bytes_repaired += scrub->padding_bytes;
    }
    go_on(scrub);
}

/* Whether there is something to read at scrub->offset. */
static bool find_place(struct scrub *scrub, int64_t now_ms)
{
    struct store *store = scrub->store;
    const struct store_ends *ends = &store->ends;
    uint64_t segment_bytes = commitlog_segment_bytes(store->log);
    if (!scrub->is_passing) {
        if (ends->synced == ends->first ||
            (scrub->pass_began_ms &&
             now_ms - scrub->pass_began_ms < store->settings->scrub_interval_ms))
            return false;
        scrub->is_passing = true;
        scrub->pass_began_ms = now_ms;
        scrub->limit = ends->synced;
        scrub->offset = scrub->base = (ends->synced - 1) / segment_bytes * segment_bytes;
    }
    bool is_finished = scrub->offset >= MIN_OF(scrub->base + segment_bytes, scrub->limit);
    if (scrub->base < ends->first || (is_finished && scrub->base == ends->first)) {
        scrub->is_passing = false;
        /* Each index file gets a check at its first use, so the first pass leaves them out. */
        scrub->is_auditing =
            repairer_stats(store->repairer)->scrub_passes++ > 0 && store->settings->index_enabled;
        scrub->index_position = 0;
    } else if (is_finished) {
        scrub->offset = scrub->base -= segment_bytes;
    }
    return scrub->is_passing;
}

static void start_reading(struct scrub *scrub, int64_t now_ms)
{
    struct store *store = scrub->store;
    uint64_t step = (uint64_t)store->settings->scrub_bytes_a_second / STEPS_A_SECOND + 1;
    scrub->read_due_ms = now_ms;
    scrub->from = scrub->offset;
    scrub->stop = MIN_OF(scrub->from + MIN_OF(step, STEP_MAX_BYTES), scrub->limit);
    workers_run(store->chores, read_some, some_is_read, scrub);
}

static void step(void *arg)
{
    struct scrub *scrub = arg;
    struct store *store = scrub->store;
    int64_t now_ms = steady_ms();
    /* A cut has moved the records' boundaries, and has made the repairer forget what it knew. */
    if (scrub->generation != repairer_generation(store->repairer)) {
        scrub->generation = repairer_generation(store->repairer);
        scrub->is_passing = false;
        scrub->pass_began_ms = 0;
    }
    int64_t wait_ms = MIN_OF(LOOK_EVERY_MS, store->settings->scrub_interval_ms);
    if (store->rewind) {
        timer_once(scrub->timer, wait_ms);
    } else if (now_ms >= scrub->look_due_ms) {
        scrub->look_due_ms = now_ms + wait_ms;
        scrub->first = store->ends.first;
        workers_run(store->chores, look_at_files, files_are_seen, scrub);
    } else if (now_ms < scrub->read_due_ms) {
        timer_once(scrub->timer, MIN_OF(scrub->read_due_ms, scrub->look_due_ms) - now_ms);
    } else if (store->settings->scrub_bytes_a_second > 0 && scrub->is_auditing) {
        scrub->read_due_ms = now_ms;
        key_index_audit(store->index, scrub->index_position++, index_file_is_audited, scrub);
    } else if (store->settings->scrub_bytes_a_second > 0 && find_place(scrub, now_ms)) {
        start_reading(scrub, now_ms);
    } else {
        timer_once(scrub->timer, scrub->look_due_ms - now_ms);
    }
}

void scrub_start(struct store *store)
{
    struct scrub *scrub = NEW(struct scrub);
    scrub->store = store;
    scrub->timer = timer_new(store->loop, step, scrub);
    store->scrub = scrub;
    timer_once(scrub->timer, MIN_OF(LOOK_EVERY_MS, store->settings->scrub_interval_ms));
}

void scrub_free(struct store *store)
{
    if (!store->scrub)
        return;
    timer_free(store->scrub->timer);
    free(store->scrub);
}
