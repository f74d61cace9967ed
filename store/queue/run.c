#include "store/queue/run.h"

#include <inttypes.h>

#define WINDOW_ENTRIES 4096
#define RECORD_MAX_BYTES (1U << 30)

struct entry_run entry_run_of_files(struct queue_files files, uint64_t from, uint64_t end)
{
    return (struct entry_run){files, from, end, end, .window_entries = WINDOW_ENTRIES};
}

struct entry_run entry_run_of(const struct queues *queues, const struct queue *queue,
                              const char *topic_folder, uint64_t from, uint64_t end)
{
    struct entry_run run = entry_run_of_files(
        (struct queue_files){topic_folder, queue->id, queues->entries_per_file}, from, end);
    run.files_end = MIN_OF(MAX_OF(queue->tail_first, from), end);
    if (run.files_end < end)
        buffer_add(&run.recent,
                   (struct bytes){queue->tail + (run.files_end - queue->tail_first) * ENTRY_BYTES,
                                  (end - run.files_end) * ENTRY_BYTES});
    return run;
}

void entry_run_free(struct entry_run *run)
{
    buffer_free(&run->recent);
    buffer_free(&run->window);
}

static bool fill_window(struct entry_run *run, struct error *err)
{
    if (run->next - run->window_first < run->window.size / ENTRY_BYTES)
        return true;
    size_t count = MIN_OF(run->window_entries, run->files_end - run->next);
    run->window.size = 0;
    run->window_first = run->next;
    if (!queue_files_read(&run->files, run->next, count,
                          buffer_reserve(&run->window, count * ENTRY_BYTES), err))
        return false;
    run->window.size = count * ENTRY_BYTES;
    return true;
}

bool entry_run_peek(struct entry_run *run, struct queue_entry *entry, struct error *err)
{
    if (run->next >= run->files_end)
        *entry = entry_load(run->recent.data + (run->next - run->files_end) * ENTRY_BYTES);
    else if (fill_window(run, err))
        *entry = entry_load(run->window.data + (run->next - run->window_first) * ENTRY_BYTES);
    else
        return false;
    if (entry_is_filler(*entry)) {
        entry->size = 0;
        return true;
    }
    if (entry->size >= RECORD_MIN_BYTES && entry->size <= RECORD_MAX_BYTES)
        return true;
    error_set(err, "%s/%" PRId32 " has no entry %" PRIu64, run->files.topic_folder,
              run->files.queue_id, run->next);
    err->system_code = CAUSE_DAMAGED;
    return false;
}

bool entry_run_sum(struct entry_run *run, uint64_t end, uint64_t *bytes, struct error *err)
{
    for (struct queue_entry entry; run->next < end; run->next++) {
        if (!entry_run_peek(run, &entry, err))
            return false;
        *bytes += entry.size;
    }
    return true;
}
