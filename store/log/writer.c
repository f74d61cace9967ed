#include "store/log/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <time.h>

#include "common/clock.h"
#include "common/memory.h"
#include "store/log/append_io.h"
#include "store/log/disk.h"

#define USUAL_IO_THREADS 2
#define IO_THREADS (SYNC_SLOTS + 1)
#define SEGMENTS_AHEAD 2
#define SPARE_MAX_BATCHES 8
#define RETRY_MIN_NS 2000000
#define RETRY_MAX_NS 250000000
#define NS_PER_SECOND 1000000000

struct batch {
    struct buffer bytes;
    STAILQ_ENTRY(batch) link;
};
STAILQ_HEAD(batch_list, batch);

struct log_writer {
    struct commitlog *log;
    uint64_t segment_bytes;
    struct writer_options options;
    pthread_t io_threads[IO_THREADS];
    pthread_t allocator;

    pthread_mutex_t lock;
    pthread_cond_t io_wanted;
    pthread_cond_t overlap_began;
    pthread_cond_t room_wanted;
    pthread_cond_t status_changed;
    struct batch_list queued;
    struct batch_list spare;
    size_t spare_count;
    uint64_t submitted;
    uint64_t sync_wanted;
    struct zeroing zeroing; /* Belongs to the thread that is writing. */
    struct syncs syncs;
    struct durations sync_times;
    bool writing;
    int threads_at_work;
    bool awaits_sync_time; /* One idle thread does, and the others need not. */
    bool stopping;
    struct writer_status status;
    struct error why;
};

static void announce(struct log_writer *writer)
{
    pthread_cond_broadcast(&writer->status_changed);
    wakeup_signal(writer->options.progress);
}

static void fail(struct log_writer *writer, const struct error *why)
{
    if (!writer->status.failed)
        writer->why = *why;
    writer->status.failed = true;
}

static bool can_write(const struct log_writer *writer)
{
    const struct batch *next = STAILQ_FIRST(&writer->queued);
    return next && !writer->writing && !writer->status.failed &&
           writer->status.written + next->bytes.size <= writer->status.reserved;
}

static int64_t next_sync_ns(const struct log_writer *writer)
{
    uint64_t begun_end = writer->syncs.begun_end;
    bool is_wanted = !writer->status.failed && begun_end < writer->status.written &&
                     (writer->options.sync_every_write || writer->sync_wanted > begun_end);
    return is_wanted ? syncs_next_ns(&writer->syncs) : SYNC_NEVER;
}

static bool can_sync(const struct log_writer *writer)
{
    int64_t at_ns = next_sync_ns(writer);
    return at_ns == 0 || (at_ns != SYNC_NEVER && at_ns <= steady_ns());
}

/* While a lone sync runs, its thread can write what has come once it is back. Waking another for
 * each batch costs more CPU than it saves time, unless someone waits for the write itself. */
static bool wants_other_thread(const struct log_writer *writer)
{
    const struct syncs *syncs = &writer->syncs;
    bool can_wait = syncs->begun > syncs->counted && !syncs->overlaps &&
                    writer->options.sync_every_write && *writer->options.writes_may_wait;
    return can_write(writer) && !can_wait;
}

static void wait_until(struct log_writer *writer, pthread_cond_t *condition, int64_t at_ns)
{
    struct timespec until = {at_ns / NS_PER_SECOND, at_ns % NS_PER_SECOND};
    pthread_cond_timedwait(condition, &writer->lock, &until);
}

static void free_batches(struct batch_list *list)
{
    for (struct batch *batch = STAILQ_FIRST(list), *next; batch; batch = next) {
        next = STAILQ_NEXT(batch, link);
        buffer_free(&batch->bytes);
        free(batch);
    }
    STAILQ_INIT(list);
}

static void recycle(struct log_writer *writer, struct batch_list *used)
{
    for (struct batch *batch;
         writer->spare_count < SPARE_MAX_BATCHES && (batch = STAILQ_FIRST(used));) {
        STAILQ_REMOVE_HEAD(used, link);
        batch->bytes.size = 0;
        STAILQ_INSERT_HEAD(&writer->spare, batch, link);
        writer->spare_count++;
    }
    free_batches(used);
}

/* These steps hold the lock, and let go of it while they wait for the disk. */
static void write_step(struct log_writer *writer)
{
    struct batch_list taken = STAILQ_HEAD_INITIALIZER(taken);
    struct iovec pieces[WRITE_MAX_PIECES];
    size_t count = 0;
    uint64_t start = writer->status.written;
    uint64_t end = start;
    for (struct batch *batch;
         count < WRITE_MAX_PIECES && (batch = STAILQ_FIRST(&writer->queued));) {
        if (end + batch->bytes.size > writer->status.reserved)
            break;
        STAILQ_REMOVE_HEAD(&writer->queued, link);
        STAILQ_INSERT_TAIL(&taken, batch, link);
        pieces[count++] = (struct iovec){batch->bytes.data, batch->bytes.size};
        end += batch->bytes.size;
    }
    writer->writing = true;
    pthread_mutex_unlock(&writer->lock);
    struct error err;
    bool ok = log_write_pieces(writer->log, start, pieces, count, &err) &&
              (!writer->options.sync_every_write ||
               log_zero_ahead(writer->log, &writer->zeroing, start, end, &err));
    pthread_mutex_lock(&writer->lock);
    writer->writing = false;
    recycle(writer, &taken);
    if (!ok)
        fail(writer, &err);
    if (writer->status.failed)
        return;
    writer->status.written = end;
    commitlog_advance_written(writer->log, end);
}

static void sync_step(struct log_writer *writer)
{
    struct syncs *syncs = &writer->syncs;
    int slot = syncs_begin(syncs, writer->status.written, steady_ns());
    struct sync_slot sync = syncs->slots[slot];
    bool work_for_other = wants_other_thread(writer);
    pthread_mutex_unlock(&writer->lock);
    if (work_for_other)
        pthread_cond_signal(&writer->io_wanted);
    struct error err;
    bool ok = log_sync_in_slot(writer->log, slot, sync.from, sync.end, &err);
    int64_t ended_ns = steady_ns();
    pthread_mutex_lock(&writer->lock);
    durations_add(&writer->sync_times, ended_ns - sync.began_ns);
    if (!ok)
        fail(writer, &err);
    if (writer->status.failed)
        return;
    uint64_t synced_before = writer->status.synced;
    syncs_end(syncs, slot, ended_ns, &writer->status.synced);
    log_close_slots(writer->log, synced_before, writer->status.synced);
    if (syncs->overlaps && writer->threads_at_work < IO_THREADS)
        pthread_cond_broadcast(&writer->overlap_began);
}

/* Threads that took turns without need would each find their caches cold. */
static void await_work(struct log_writer *writer)
{
    int64_t sync_ns = next_sync_ns(writer);
    if (!writer->syncs.overlaps && writer->threads_at_work > USUAL_IO_THREADS) {
        writer->threads_at_work--;
        pthread_cond_wait(&writer->overlap_began, &writer->lock);
        writer->threads_at_work++;
    } else if (sync_ns != SYNC_NEVER && !writer->awaits_sync_time) {
        writer->awaits_sync_time = true;
        wait_until(writer, &writer->io_wanted, sync_ns);
        writer->awaits_sync_time = false;
    } else {
        pthread_cond_wait(&writer->io_wanted, &writer->lock);
    }
}

static void *run_io(void *arg)
{
    struct log_writer *writer = arg;
    bool wrote = false;
    pthread_mutex_lock(&writer->lock);
    writer->threads_at_work++;
    while (!writer->stopping) {
        /* A write comes first, so that the sync covers it too, but never two in a row. */
        wrote = can_write(writer) && !(wrote && can_sync(writer));
        if (wrote) {
            write_step(writer);
        } else if (can_sync(writer)) {
            sync_step(writer);
        } else {
            await_work(writer);
            continue;
        }
        if (wrote && !writer->status.failed && writer->options.sync_every_write &&
            *writer->options.only_syncs_matter)
            continue;
        /* Unlocked, as the loop may take this core at once and ask for the status. */
        pthread_mutex_unlock(&writer->lock);
        announce(writer);
        pthread_mutex_lock(&writer->lock);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

static bool wants_room(const struct log_writer *writer)
{
    uint64_t current = writer->submitted - writer->submitted % writer->segment_bytes;
    return writer->status.reserved < current + (1 + SEGMENTS_AHEAD) * writer->segment_bytes;
}

/* Up to where this free space has room for segments. */
static uint64_t room_end_of(const struct log_writer *writer, struct disk_space space)
{
    if (space.total_bytes == 0)
        return UINT64_MAX;
    uint64_t size = writer->segment_bytes, files_end = commitlog_files_end(writer->log);
    uint64_t beyond_margin = space.free_bytes - MIN_OF(space.free_bytes, disk_margin_bytes(space));
    uint64_t reserve_end = (writer->options.reserve_end + size - 1) / size * size;
    return MAX_OF(files_end + beyond_margin / size * size,
                  MIN_OF(files_end + space.free_bytes / size * size, reserve_end));
}

static bool reserve_segment(struct log_writer *writer, uint64_t base, uint64_t room_end,
                            struct error *err)
{
    const char *folder = commitlog_folder(writer->log);
    if (base >= room_end) {
        error_set(err, "%s has no room for another segment of %" PRIu64 " bytes", folder,
                  writer->segment_bytes);
        err->system_code = ENOSPC;
        return false;
    }
    return commitlog_reserve(writer->log, base, err) && log_open_slots(writer->log, base, err);
}

static void reserve_step(struct log_writer *writer)
{
    uint64_t base = writer->status.reserved;
    pthread_mutex_unlock(&writer->lock);
    struct error err;
    struct disk_space space = disk_measure(commitlog_folder(writer->log));
    uint64_t room_end = room_end_of(writer, space);
    bool ok = reserve_segment(writer, base, room_end, &err);
    pthread_mutex_lock(&writer->lock);
    writer->status.stalled = !ok;
    writer->status.free_bytes = space.free_bytes;
    writer->status.room_end = ok ? room_end : base;
    if (ok)
        writer->status.reserved = base + writer->segment_bytes;
    else if (!writer->status.failed)
        writer->why = err;
    if (can_write(writer))
        pthread_cond_signal(&writer->io_wanted);
    announce(writer);
}

static void *run_allocator(void *arg)
{
    struct log_writer *writer = arg;
    long pause_ns = 0;
    pthread_mutex_lock(&writer->lock);
    while (!writer->stopping) {
        if (!wants_room(writer) || writer->status.failed) {
            pthread_cond_wait(&writer->room_wanted, &writer->lock);
            continue;
        }
        reserve_step(writer);
        pause_ns = writer->status.stalled ? MIN_OF(2 * pause_ns + RETRY_MIN_NS, RETRY_MAX_NS) : 0;
        if (writer->status.stalled && !writer->stopping)
            wait_until(writer, &writer->room_wanted, steady_ns() + pause_ns);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

static void start_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *arg)
{
    INVARIANT(pthread_create(thread, NULL, run, arg) == 0);
    pthread_setname_np(*thread, name);
}

struct log_writer *log_writer_new(struct commitlog *log, struct writer_options options)
{
    struct log_writer *writer = NEW(struct log_writer);
    uint64_t end = commitlog_written_end(log);
    writer->log = log;
    writer->segment_bytes = commitlog_segment_bytes(log);
    writer->options = options;
    writer->submitted = end;
    writer->syncs = (struct syncs){.begun_end = end, .may_overlap = options.sync_every_write};
    writer->status = (struct writer_status){
        .written = end, .synced = end, .reserved = end - end % writer->segment_bytes};
    writer->status.room_end = room_end_of(writer, disk_measure(commitlog_folder(log)));
    STAILQ_INIT(&writer->queued);
    STAILQ_INIT(&writer->spare);

    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->io_wanted, &steady);
    pthread_cond_init(&writer->overlap_began, NULL);
    pthread_cond_init(&writer->room_wanted, &steady);
    pthread_cond_init(&writer->status_changed, NULL);
    pthread_condattr_destroy(&steady);

    for (int i = 0; i < IO_THREADS; i++)
        start_thread(&writer->io_threads[i], "log-io", run_io, writer);
    start_thread(&writer->allocator, "log-allocate", run_allocator, writer);
    return writer;
}

void log_writer_submit(struct log_writer *writer, struct buffer *bytes)
{
    if (bytes->size == 0)
        return;
    pthread_mutex_lock(&writer->lock);
    struct batch *batch = STAILQ_FIRST(&writer->spare);
    if (batch) {
        STAILQ_REMOVE_HEAD(&writer->spare, link);
        writer->spare_count--;
    } else {
        batch = NEW(struct batch);
    }
    struct buffer empty = batch->bytes;
    batch->bytes = *bytes;
    *bytes = empty;
    STAILQ_INSERT_TAIL(&writer->queued, batch, link);
    writer->submitted += batch->bytes.size;
    bool wake_io = wants_other_thread(writer);
    bool wake_allocator = wants_room(writer) && !writer->status.stalled;
    pthread_mutex_unlock(&writer->lock);
    if (wake_io)
        pthread_cond_signal(&writer->io_wanted);
    if (wake_allocator)
        pthread_cond_signal(&writer->room_wanted);
}

static void request_sync(struct log_writer *writer, uint64_t end)
{
    writer->sync_wanted = MAX_OF(writer->sync_wanted, end);
    if (!writer->options.sync_every_write && can_sync(writer))
        pthread_cond_signal(&writer->io_wanted);
}

void log_writer_request_sync(struct log_writer *writer, uint64_t end)
{
    pthread_mutex_lock(&writer->lock);
    request_sync(writer, end);
    pthread_mutex_unlock(&writer->lock);
}

static bool is_out_of_room(const struct log_writer *writer, uint64_t end)
{
    return writer->status.stalled && end > writer->status.written && !writer->writing &&
           !can_write(writer) && writer->status.synced == writer->status.written;
}

bool log_writer_await_sync(struct log_writer *writer, uint64_t end, struct error *err)
{
    pthread_mutex_lock(&writer->lock);
    INVARIANT(end <= writer->submitted);
    request_sync(writer, end);
    while (writer->status.synced < end && !writer->status.failed && !is_out_of_room(writer, end))
        pthread_cond_wait(&writer->status_changed, &writer->lock);
    bool ok = writer->status.synced >= end;
    if (!ok)
        *err = writer->why;
    pthread_mutex_unlock(&writer->lock);
    return ok;
}

bool log_writer_stop(struct log_writer *writer, struct error *err)
{
    pthread_mutex_lock(&writer->lock);
    uint64_t end = writer->submitted;
    bool running = !writer->stopping;
    pthread_mutex_unlock(&writer->lock);
    bool ok = log_writer_await_sync(writer, end, err);
    if (!running)
        return ok;

    pthread_mutex_lock(&writer->lock);
    if (!ok)
        fail(writer, err);
    writer->stopping = true;
    pthread_cond_broadcast(&writer->overlap_began);
    pthread_cond_broadcast(&writer->io_wanted);
    pthread_cond_signal(&writer->room_wanted);
    pthread_mutex_unlock(&writer->lock);
    for (int i = 0; i < IO_THREADS; i++)
        pthread_join(writer->io_threads[i], NULL);
    pthread_join(writer->allocator, NULL);
    return ok;
}

void log_writer_free(struct log_writer *writer)
{
    if (!writer)
        return;
    INVARIANT(writer->stopping);
    free_batches(&writer->queued);
    free_batches(&writer->spare);
    pthread_cond_destroy(&writer->status_changed);
    pthread_cond_destroy(&writer->room_wanted);
    pthread_cond_destroy(&writer->overlap_began);
    pthread_cond_destroy(&writer->io_wanted);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}

struct writer_status log_writer_status(struct log_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct writer_status status = writer->status;
    pthread_mutex_unlock(&writer->lock);
    return status;
}

struct durations log_writer_sync_times(struct log_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct durations times = writer->sync_times;
    pthread_mutex_unlock(&writer->lock);
    return times;
}

void log_writer_explain(struct log_writer *writer, struct error *why)
{
    pthread_mutex_lock(&writer->lock);
    *why = writer->why;
    pthread_mutex_unlock(&writer->lock);
}

void log_writer_trim(struct log_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    free_batches(&writer->spare);
    writer->spare_count = 0;
    pthread_mutex_unlock(&writer->lock);
}
