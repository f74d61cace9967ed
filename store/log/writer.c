#include "store/log/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/uio.h>
#include <time.h>

#include "common/clock.h"
#include "common/memory.h"
#include "store/log/disk.h"
#include "store/log/segment_file.h"

#define IO_THREADS 2
#define SEGMENTS_AHEAD 2
#define WRITE_MAX_BATCHES 64
#define SMALL_WRITE_BYTES (UINT64_C(8) << 10)
#define WRITES_AVERAGED 16
#define ZERO_AHEAD_BYTES SEGMENT_ZEROS_MAX_BYTES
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
    atomic_bool stop_warming;

    pthread_mutex_t lock;
    pthread_cond_t io_wanted;
    pthread_cond_t room_wanted;
    pthread_cond_t status_changed;
    struct batch_list queued;
    struct batch_list spare;
    size_t spare_count;
    uint64_t submitted;
    uint64_t sync_wanted;
    uint64_t zeroed_end; /* These two belong to the thread that is writing. */
    uint64_t usual_write_bytes;
    struct durations sync_times;
    bool writing;
    bool syncing;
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

static bool can_sync(const struct log_writer *writer)
{
    const struct writer_status *status = &writer->status;
    bool asked = writer->sync_wanted > status->synced;
    return !writer->syncing && !status->failed && status->synced < status->written &&
           (writer->options.sync_every_write || asked);
}

/* One system call, which stops at the segment's end. Moves *pieces past what it wrote. */
static bool write_some(const struct segment *segment, uint64_t *offset, struct iovec **pieces,
                       const struct iovec *end, struct error *err)
{
    struct iovec within[WRITE_MAX_BATCHES];
    int count = 0;
    uint64_t room = segment->base + segment->size - *offset;
    for (const struct iovec *piece = *pieces; piece < end && room > 0; piece++) {
        within[count] = (struct iovec){piece->iov_base, MIN_OF(piece->iov_len, room)};
        room -= within[count++].iov_len;
    }
    ssize_t result = pwritev(segment->fd, within, count, (off_t)(*offset - segment->base));
    if (result < 0 && errno == EINTR)
        return true;
    if (result <= 0)
        return error_from_errno(err, result ? errno : EIO, "cannot write %s", segment->path);
    *offset += (uint64_t)result;
    for (size_t left = (size_t)result; left > 0 && *pieces < end;) {
        struct iovec *piece = *pieces;
        size_t used = MIN_OF(piece->iov_len, left);
        *piece = (struct iovec){(uint8_t *)piece->iov_base + used, piece->iov_len - used};
        left -= used;
        if (piece->iov_len == 0)
            (*pieces)++;
    }
    return true;
}

static bool write_pieces(struct commitlog *log, uint64_t offset, struct iovec *pieces, size_t count,
                         struct error *err)
{
    bool ok = true;
    for (const struct iovec *end = pieces + count; ok && pieces < end;) {
        struct segment *segment = commitlog_pin(log, offset);
        INVARIANT(segment);
        ok = write_some(segment, &offset, &pieces, end, err);
        segment_unpin(segment);
    }
    return ok;
}

/* The first write to an allocated block changes the file's extents, so its sync must write metadata
 * too. While writes are small, zeros put just ahead of them pay that once for many syncs. They
 * double what the disk takes, so one small write among large ones gets none. */
static bool zero_ahead(struct log_writer *writer, uint64_t start, uint64_t end, struct error *err)
{
    writer->usual_write_bytes =
        (writer->usual_write_bytes * (WRITES_AVERAGED - 1) + (end - start)) / WRITES_AVERAGED;
    if (!writer->options.sync_every_write || writer->options.warm_segments ||
        writer->usual_write_bytes > SMALL_WRITE_BYTES ||
        end + 2 * SMALL_WRITE_BYTES < writer->zeroed_end)
        return true;
    struct segment *segment = commitlog_pin(writer->log, end - 1);
    INVARIANT(segment);
    uint64_t from = MAX_OF(end, writer->zeroed_end) - segment->base;
    uint64_t to = MIN_OF(from - from % ZERO_AHEAD_BYTES + ZERO_AHEAD_BYTES, segment->size);
    bool ok = segment_write_zeros(segment, from, to - from, err);
    writer->zeroed_end = segment->base + to;
    segment_unpin(segment);
    return ok;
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
    struct iovec pieces[WRITE_MAX_BATCHES];
    size_t count = 0;
    uint64_t start = writer->status.written;
    uint64_t end = start;
    for (struct batch *batch;
         count < WRITE_MAX_BATCHES && (batch = STAILQ_FIRST(&writer->queued));) {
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
    bool ok = write_pieces(writer->log, start, pieces, count, &err) &&
              zero_ahead(writer, start, end, &err);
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
    uint64_t from = writer->status.synced;
    uint64_t end = writer->status.written;
    writer->syncing = true;
    bool work_for_other = can_write(writer);
    pthread_mutex_unlock(&writer->lock);
    if (work_for_other)
        pthread_cond_signal(&writer->io_wanted);
    struct error err;
    int64_t began_ns = steady_ns();
    bool ok = commitlog_sync(writer->log, from, end, &err);
    int64_t took_ns = steady_ns() - began_ns;
    pthread_mutex_lock(&writer->lock);
    durations_add(&writer->sync_times, took_ns);
    writer->syncing = false;
    if (!ok)
        fail(writer, &err);
    if (!writer->status.failed)
        writer->status.synced = end;
}

static void *run_io(void *arg)
{
    struct log_writer *writer = arg;
    bool wrote = false;
    pthread_mutex_lock(&writer->lock);
    while (!writer->stopping) {
        /* A write comes first, so that the sync covers it too, but never two in a row. */
        wrote = can_write(writer) && !(wrote && can_sync(writer));
        if (wrote) {
            write_step(writer);
        } else if (can_sync(writer)) {
            sync_step(writer);
        } else {
            pthread_cond_wait(&writer->io_wanted, &writer->lock);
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

static bool reserve_segment(struct log_writer *writer, uint64_t base, bool warm, struct error *err)
{
    const char *folder = commitlog_folder(writer->log);
    struct disk_space space = disk_measure(folder);
    uint64_t margin = base < writer->options.reserve_end ? 0 : disk_margin_bytes(space);
    if (base == commitlog_files_end(writer->log) && space.total_bytes > 0 &&
        space.free_bytes < writer->segment_bytes + margin) {
        error_set(err, "%s has no room for another segment of %" PRIu64 " bytes", folder,
                  writer->segment_bytes);
        err->system_code = ENOSPC;
        return false;
    }
    return commitlog_reserve(writer->log, base, warm ? &writer->stop_warming : NULL, err);
}

/* Warming must end well before an append could wait for it. */
static bool needs_segment_soon(const struct log_writer *writer)
{
    return writer->submitted + writer->segment_bytes / 2 >= writer->status.reserved;
}

static void reserve_step(struct log_writer *writer)
{
    uint64_t base = writer->status.reserved;
    writer->stop_warming = needs_segment_soon(writer);
    bool warm = writer->options.warm_segments;
    pthread_mutex_unlock(&writer->lock);
    struct error err;
    bool ok = reserve_segment(writer, base, warm, &err);
    pthread_mutex_lock(&writer->lock);
    writer->status.stalled = !ok;
    if (ok)
        writer->status.reserved = base + writer->segment_bytes;
    else if (!writer->status.failed)
        writer->why = err;
    if (can_write(writer))
        pthread_cond_signal(&writer->io_wanted);
    announce(writer);
}

static void pause_before_retry(struct log_writer *writer, long pause_ns)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += pause_ns;
    until.tv_sec += until.tv_nsec / NS_PER_SECOND;
    until.tv_nsec %= NS_PER_SECOND;
    pthread_cond_timedwait(&writer->room_wanted, &writer->lock, &until);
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
            pause_before_retry(writer, pause_ns);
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
    writer->status = (struct writer_status){
        .written = end, .synced = end, .reserved = end - end % writer->segment_bytes};
    STAILQ_INIT(&writer->queued);
    STAILQ_INIT(&writer->spare);

    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->io_wanted, NULL);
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
    if (needs_segment_soon(writer))
        writer->stop_warming = true;
    bool wake_io = can_write(writer);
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
    if (can_sync(writer))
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
    writer->stop_warming = true;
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
