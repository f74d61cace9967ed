/* The reader's workers, which load what a read on the loop has missed. */
#include "store/reader.h"

#include "common/memory.h"
#include "store/archive/reader.h"
#include "store/internal.h"
#include "store/queue/view.h"
#include "store/repair/repairer.h"

#define READER_THREADS 3
#define WARM_MAX_RECORDS 128
#define WARM_MAX_BYTES ((size_t)4 << 20)

struct store_reader {
    struct workers *workers; /* Started by the first job. */
    bool closing;
    /* A warm-up that failed, for the retry to report. */
    bool has_failure;
    struct read_want failed;
    struct error failure;
};

struct store_reader *reader_new(struct store *store)
{
    (void)store;
    return NEW(struct store_reader);
}

void reader_free(struct store_reader *reader)
{
    if (!reader)
        return;
    reader->closing = true;
    workers_free(reader->workers);
    free(reader);
}

void reader_release_queues(struct store *store)
{
    struct store_reader *reader = store->reader;
    if (!reader || !workers_are_idle(reader->workers) || !archive_reader_is_idle(store) ||
        repairer_has_waiters(store->repairer))
        return;
    reader->has_failure = false;
    queues_forget_dropped(store->queues);
}

void reader_run(struct store *store, callback work, callback done, void *job)
{
    if (!store->reader->workers)
        store->reader->workers = workers_new(store->loop, "reader", READER_THREADS);
    workers_run(store->reader->workers, work, done, job);
}

bool reader_is_closing(const struct store *store)
{
    return !store->reader || store->reader->closing;
}

enum read_status reader_miss(struct store_reader *reader, struct read_want want,
                             struct read_miss *miss)
{
    if (reader->has_failure && reader->failed.kind == want.kind &&
        (want.kind != WANT_ENTRIES || reader->failed.queue == want.queue) &&
        reader->failed.from == want.from) {
        reader->has_failure = false;
        miss->why = reader->failure;
        return READ_DAMAGED;
    }
    miss->want = want;
    return READ_COLD;
}

struct warm_job {
    struct store *store;
    struct read_want want;
    callback ready;
    void *arg;
    bool ok;
    struct error err;

    struct queue_view view;
    uint8_t *entries;
    bool repaired;

    struct queue_entry following[WARM_MAX_RECORDS];
    size_t following_count;
};

static void warm(void *arg)
{
    struct warm_job *job = arg;
    struct commitlog *log = job->store->log;
    struct read_want want = job->want;
    if (want.count == 0) {
        job->ok = true;
    } else if (want.kind == WANT_ENTRIES) {
        job->ok = queue_view_read(&job->view, log, want.from, want.count, job->entries,
                                  &job->repaired, &job->err);
    } else {
        job->ok = commitlog_warm(log, want.from, want.count, &job->err);
        struct error ignored; /* Whoever reads that record will hear of it. */
        size_t total = want.count;
        for (size_t i = 0; i < job->following_count && total < WARM_MAX_BYTES; i++) {
            struct queue_entry entry = job->following[i];
            if (entry.offset <= want.from || entry_is_filler(entry))
                continue;
            (void)commitlog_warm(log, entry.offset, entry.size, &ignored);
            total += entry.size;
        }
    }
}

static void finish_warming(void *arg)
{
    struct warm_job *job = arg;
    struct store_reader *reader = job->store->reader;
    if (!job->ok && reader) {
        reader->has_failure = true;
        reader->failed = job->want;
        reader->failure = job->err;
    } else if (job->ok && job->entries) {
        queue_cache(job->store->queues, &job->view, job->want.from,
                    (struct bytes){job->entries, job->want.count * ENTRY_BYTES}, job->repaired);
    }
    job->ready(job->arg);
    free(job->entries);
    free(job);
}

static void list_following(struct warm_job *job)
{
    struct read_want want = job->want;
    if (want.queue && want.queue_offset >= queue_min_offset(want.queue))
        job->following_count = queue_peek(job->store->queues, want.queue, want.queue_offset,
                                          job->following, WARM_MAX_RECORDS);
}

void store_load(struct store *store, const struct read_miss *miss, callback ready, void *arg)
{
    struct read_want want = miss->want;
    if (want.kind == WANT_REPAIR) {
        repairer_wait(store->repairer, want.from, ready, arg);
        return;
    }
    if (want.kind == WANT_ARCHIVED_ENTRIES || want.kind == WANT_ARCHIVED_RECORD) {
        archive_load_missed(store, want, ready, arg);
        return;
    }
    struct warm_job *job = NEW(struct warm_job);
    job->store = store;
    job->want = want;
    job->ready = ready;
    job->arg = arg;
    if (want.kind == WANT_ENTRIES) {
        job->view = queue_view_of(store->queues, want.queue);
        job->want.count = queue_read_ahead(want.queue, want.from, want.count);
        job->entries = allocate(job->want.count * ENTRY_BYTES);
    } else {
        list_following(job);
    }
    reader_run(store, warm, finish_warming, job);
}
