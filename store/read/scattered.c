/* Brings the entries and records of scattered queue offsets into memory, in one job. */
#include "common/memory.h"
#include "store/internal.h"
#include "store/queue/view.h"
#include "store/reader.h"

#define LOOKUP_RUN_MAX 256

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
    reader_run(store, look_up, finish_lookups, job);
}
