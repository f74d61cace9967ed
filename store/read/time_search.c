/* Finds a queue's offset by store time, on a worker. */
#include "common/clock.h"
#include "common/memory.h"
#include "store/archive/reader.h"
#include "store/internal.h"
#include "store/log/fetch.h"
#include "store/queue/view.h"
#include "store/reader.h"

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

/* A later record with an earlier time was dated by a clock that was behind. To take it for old
 * would pass over the recent ones before it, and retention would delete them. */
static int64_t least_true_time(struct time_search *search)
{
    int64_t now_ms = wall_ms(), first_ms = INT64_MIN;
    bool is_known = search->min < search->next && search->time_ms <= now_ms &&
                    store_time_at(search, search->min, &first_ms) && first_ms <= now_ms;
    return is_known ? first_ms : INT64_MIN;
}

static void search_time(void *arg)
{
    struct time_search *search = arg;
    uint64_t low = search->min, high = search->next;
    int64_t least_ms = least_true_time(search);
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        int64_t store_ms;
        if (!store_time_at(search, middle, &store_ms))
            return;
        bool is_before = search->upper ? store_ms <= search->time_ms : store_ms < search->time_ms;
        if (is_before && (store_ms >= least_ms || store_ms == INT64_MIN))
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
    if (search->queue && !reader_is_closing(store) && store->ends.first != search->log_first)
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
    reader_run(store, search_time, finish_time_search, search);
}
