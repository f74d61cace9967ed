/* Reads of queues and the log. One that would wait for the disk returns a miss for a worker. */
#include "store/reader.h"

#include <inttypes.h>

#include "common/memory.h"
#include "store/archive/reader.h"
#include "store/internal.h"
#include "store/log/fetch.h"
#include "store/queue/view.h"
#include "store/repair/repairer.h"

#define READER_THREADS 3
/* Further into a record, the processor has seen the pattern for itself. */
#define PREFETCH_MAX_BYTES 1024
/* Decoding jumps over the body, to the topic and the properties. */
#define PREFETCH_TAIL_BYTES 256
#define LOOKUP_RUN_MAX 256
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

static void run_on_worker(struct store *store, callback work, callback done, void *job)
{
    if (!store->reader->workers)
        store->reader->workers = workers_new(store->loop, "reader", READER_THREADS);
    workers_run(store->reader->workers, work, done, job);
}

uint64_t store_next_queue_offset(struct store *store, struct bytes topic, int32_t queue_id)
{
    return queues_next_offset(store->queues, queues_find(store->queues, topic, queue_id));
}

struct queue *store_find_queue(struct store *store, struct bytes topic, int32_t queue_id)
{
    return queues_find(store->queues, topic, queue_id);
}

struct queue *store_queue(struct store *store, struct bytes topic, int32_t queue_id)
{
    return queues_get(store->queues, topic, queue_id);
}

void store_prefetch_topic(const struct store *store, struct bytes topic)
{
    queues_prefetch(store->queues, topic);
}

static enum read_status cold(struct store_reader *reader, struct read_want want,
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

static enum read_status gone(struct read_miss *miss, const char *kind, uint64_t offset)
{
    error_set(&miss->why, "there is no message at %s offset %" PRIu64, kind, offset);
    return READ_GONE;
}

static bool is_closing(const struct store *store)
{
    return !store->reader || store->reader->closing;
}

enum read_status store_read_entries(struct store *store, struct queue *queue, uint64_t from,
                                    struct queue_entry *entries, size_t max, size_t *count,
                                    struct read_miss *miss)
{
    *count = 0;
    if (is_closing(store) || from < queue_min_offset(queue) || from > queue_max_offset(queue))
        return gone(miss, "queue", from);
    if (from == queue_max_offset(queue) || max == 0)
        return READ_OK;
    if (queue_is_archived(store, queue, from))
        return archive_read_entries(store, queue, from, entries, max, count, miss);
    struct read_want want = {WANT_ENTRIES, queue, from, max};
    *count = queue_peek(store->queues, queue, from, entries, max);
    return *count > 0 ? READ_OK : cold(store->reader, want, miss);
}

/* The processor drops hints that come too many at once, so each record gets its own just in time. A
 * hint at an address past the segment does no harm. */
void store_prefetch(const struct slice *read, struct queue_entry entry, struct queue_entry later)
{
    uintptr_t start = (uintptr_t)read->bytes.data + (later.offset - entry.offset);
    if (entry_is_filler(later))
        return;
    size_t tail = later.size - MIN_OF(later.size, PREFETCH_TAIL_BYTES);
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    for (size_t at = tail; at < (size_t)later.size + CACHE_LINE_BYTES; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)(start + at));
    for (size_t at = 0; at < MIN_OF(tail, PREFETCH_MAX_BYTES); at += CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)(start + at));
    /* NOLINTEND(performance-no-int-to-ptr) */
}

enum read_status store_want_bytes(struct store *store, uint64_t offset, size_t size,
                                  struct read_miss *miss)
{
    if (is_closing(store))
        return gone(miss, "commitlog", offset);
    if (!commitlog_is_cold(store->log, offset, size))
        return READ_OK;
    return cold(store->reader, (struct read_want){WANT_BYTES, NULL, offset, size}, miss);
}

enum read_status store_met_damage(struct store *store, uint64_t offset, struct read_miss *miss)
{
    miss->why.system_code = CAUSE_DAMAGED;
    miss->want = (struct read_want){.kind = WANT_REPAIR, .from = offset};
    return repairer_suspect(store->repairer, offset) == SUSPICION_PENDING ? READ_COLD
                                                                          : READ_DAMAGED;
}

/* For an offset from outside, where anything but a record's start is the caller's mistake, or
 * else damage. */
static enum read_status find_size(struct store *store, uint64_t offset, struct bytes rest,
                                  uint32_t *size, struct read_miss *miss)
{
    if (rest.size < RECORD_MIN_BYTES)
        return gone(miss, "commitlog", offset);
    enum read_status status = store_want_bytes(store, offset, RECORD_MIN_BYTES, miss);
    if (status != READ_OK)
        return status;
    *size = load_be32(rest.data);
    if (record_starts_at(rest, offset))
        return READ_OK;
    if (repairer_suspect(store->repairer, offset) == SUSPICION_UNFOUNDED)
        return gone(miss, "commitlog", offset);
    log_damage_error(store->log, offset, &miss->why);
    return store_met_damage(store, offset, miss);
}

static enum read_status read_pinned(struct store *store, uint64_t offset, uint32_t size,
                                    struct record *record, struct bytes *bytes,
                                    struct read_miss *miss)
{
    enum read_status status = size ? READ_OK : find_size(store, offset, *bytes, &size, miss);
    if (status != READ_OK)
        return status;
    bytes->size = MIN_OF(bytes->size, size);
    status = store_want_bytes(store, offset, bytes->size, miss);
    if (status != READ_OK)
        return status;
    if (log_verify(store->log, *bytes, offset, record, &miss->why) &&
        (record->size == size || error_set(&miss->why, "the record is not of the expected size")))
        return READ_OK;
    commitlog_error_at(store->log, offset, &miss->why);
    return store_met_damage(store, offset, miss);
}

enum read_status store_read_record(struct store *store, uint64_t offset, uint32_t size,
                                   struct record *record, struct slice *slice,
                                   struct read_miss *miss)
{
    *slice = (struct slice){0};
    if (offset < store->ends.first && size != ENTRY_FILLER_SIZE && !is_closing(store) &&
        archive_may_hold(store, offset))
        return archive_read_record(store, offset, size, record, slice, miss);
    if (size == ENTRY_FILLER_SIZE || offset >= store->ends.applied ||
        !commitlog_slice(store->log, offset, store->ends.applied - offset, slice))
        return gone(miss, "commitlog", offset);
    enum read_status status = read_pinned(store, offset, size, record, &slice->bytes, miss);
    if (status != READ_OK)
        slice_release(slice);
    return status;
}

enum read_status store_read_at(struct store *store, struct queue *queue, uint64_t queue_offset,
                               struct record *record, struct slice *slice, struct read_miss *miss)
{
    struct queue_entry entry;
    size_t count;
    *slice = (struct slice){0};
    enum read_status status =
        store_read_entries(store, queue, queue_offset, &entry, 1, &count, miss);
    if (status != READ_OK)
        return status;
    if (count == 0)
        return gone(miss, "queue", queue_offset);
    status = store_read_record(store, entry.offset, entry.size, record, slice, miss);
    if (status == READ_COLD)
        read_miss_set_place(miss, queue, queue_offset);
    return status;
}

void read_miss_set_place(struct read_miss *miss, struct queue *queue, uint64_t queue_offset)
{
    miss->want.queue = queue;
    miss->want.queue_offset = queue_offset;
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
    run_on_worker(store, warm, finish_warming, job);
}

struct time_search {
    struct store *store;
    struct queue *queue;
    uint64_t log_first; /* When it began. */
    struct commitlog *log;
    struct queue_view view;
    struct queue_entry *recent; /* From view.files_end to next. */
    uint64_t min;
    uint64_t oldest; /* With the archive. */
    uint64_t next;
    int64_t time_ms;
    bool upper;
    uint64_t result;
    bool ok;
    struct error err;
    void (*found)(void *arg, uint64_t queue_offset, const struct error *err);
    void *arg;
};

static bool entry_at(struct time_search *search, uint64_t at, struct queue_entry *entry)
{
    if (at >= search->view.files_end) {
        *entry = search->recent[at - search->view.files_end];
        return true;
    }
    uint8_t raw[ENTRY_BYTES];
    bool repaired;
    bool ok = queue_view_read(&search->view, search->log, at, 1, raw, &repaired, &search->err);
    *entry = entry_load(raw);
    return ok;
}

/* An expired record counts as older than any time. */
static bool store_time_at(struct time_search *search, uint64_t at, int64_t *store_ms)
{
    struct queue_entry entry;
    struct record record;
    struct slice slice;
    if (!entry_at(search, at, &entry))
        return false;
    enum read_status status =
        fetch_intact(search->log, entry.offset, &record, &slice, &search->err);
    *store_ms = status == READ_OK ? record.store_ms : INT64_MIN;
    if (status == READ_OK)
        slice_release(&slice);
    return status != READ_DAMAGED;
}

static void search_time(void *arg)
{
    struct time_search *search = arg;
    uint64_t low = search->min, high = search->next;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        int64_t store_ms;
        if (!store_time_at(search, middle, &store_ms))
            return;
        if (search->upper ? store_ms <= search->time_ms : store_ms < search->time_ms)
            low = middle + 1;
        else
            high = middle;
    }
    search->result = search->upper && low > search->oldest ? low - 1 : low;
    search->ok = true;
}

static void finish_time_search(void *arg)
{
    struct time_search *search = arg;
    struct store *store = search->store;
    /* Records that went to the archive meanwhile have counted as older than they are. */
    if (search->queue && !is_closing(store) && store->ends.first != search->log_first)
        store_find_time(store, search->queue, search->time_ms, search->upper, search->found,
                        search->arg);
    else
        search->found(search->arg, search->result, search->ok ? NULL : &search->err);
    free(search->recent);
    free(search);
}

void store_find_time(struct store *store, struct queue *queue, int64_t time_ms, bool upper,
                     void (*found)(void *arg, uint64_t queue_offset, const struct error *err),
                     void *arg)
{
    if (queue && archive_find_time(store, queue, time_ms, upper, found, arg))
        return;
    struct time_search *search = NEW(struct time_search);
    *search = (struct time_search){.store = store,
                                   .queue = queue,
                                   .log_first = store->ends.first,
                                   .log = store->log,
                                   .time_ms = time_ms,
                                   .upper = upper,
                                   .found = found,
                                   .arg = arg};
    if (queue) {
        search->view = queue_view_of(store->queues, queue);
        search->min = queue_local_min(queue);
        search->oldest = queue_min_offset(queue);
        search->next = queue_max_offset(queue);
        size_t count = search->next - search->view.files_end;
        search->recent = allocate((count + 1) * sizeof *search->recent);
        queue_peek(store->queues, queue, search->view.files_end, search->recent, count);
    }
    run_on_worker(store, search_time, finish_time_search, search);
}

struct lookup_job {
    struct commitlog *log;
    struct queue_view view;
    struct queue_lookup *lookups;
    size_t count;
    callback done;
    void *arg;
};

static bool is_only_in_files(const struct lookup_job *job, const struct queue_lookup *lookup)
{
    return (lookup->entry.size == 0 || entry_is_filler(lookup->entry)) &&
           lookup->queue_offset >= job->view.min && lookup->queue_offset < job->view.files_end;
}

/* Reads the entries of neighbouring offsets at once. Returns how many lookups that settles. */
static size_t look_up_run(const struct lookup_job *job, struct queue_lookup *run, size_t most)
{
    size_t count = 1;
    while (count < MIN_OF(most, LOOKUP_RUN_MAX) && is_only_in_files(job, &run[count]) &&
           run[count].queue_offset == run->queue_offset + count)
        count++;
    uint8_t raw[LOOKUP_RUN_MAX * ENTRY_BYTES];
    bool repaired;
    struct error ignored; /* Reading the record in the ordinary way will report it. */
    if (queue_view_read(&job->view, job->log, run->queue_offset, count, raw, &repaired, &ignored))
        for (size_t i = 0; i < count; i++)
            run[i].entry = entry_load(raw + i * ENTRY_BYTES);
    return count;
}

static void look_up(void *arg)
{
    struct lookup_job *job = arg;
    for (size_t i = 0, settled; i < job->count; i += settled) {
        struct queue_entry entry = job->lookups[i].entry;
        struct error ignored;
        settled = 1;
        if (is_only_in_files(job, &job->lookups[i]))
            settled = look_up_run(job, &job->lookups[i], job->count - i);
        else if (entry.size > 0 && !entry_is_filler(entry) &&
                 commitlog_is_cold(job->log, entry.offset, entry.size))
            (void)commitlog_warm(job->log, entry.offset, entry.size, &ignored);
    }
}

static void finish_lookups(void *arg)
{
    struct lookup_job *job = arg;
    job->done(job->arg);
    free(job);
}

void store_look_up(struct store *store, struct queue *queue, struct queue_lookup *lookups,
                   size_t count, callback done, void *arg)
{
    struct lookup_job *job = NEW(struct lookup_job);
    *job = (struct lookup_job){
        store->log, queue_view_of(store->queues, queue), lookups, count, done, arg};
    for (size_t i = 0; i < count; i++) {
        lookups[i].entry.size = 0;
        queue_peek(store->queues, queue, lookups[i].queue_offset, &lookups[i].entry, 1);
    }
    run_on_worker(store, look_up, finish_lookups, job);
}

void store_find_key(struct store *store, const struct key_query *query,
                    void (*found)(void *arg, struct key_matches *matches, const struct error *err),
                    void *arg)
{
    archive_find_key(store, query, found, arg);
}
