/* store/queue/run.h: a stretch of one queue's entries, for a worker to read in order without a look
 * at the log. It borrows nothing from the queue, which may be freed meanwhile. For store/queue/. */
#pragma once

#include "store/queue/state.h"

struct entry_run {
    struct queue_files files;
    uint64_t next; /* The queue offset of the entry to come. */
    uint64_t end;
    uint64_t files_end;
    struct buffer recent; /* A copy of the entries from files_end on. */
    struct buffer window; /* Read from the files, from window_first on. */
    uint64_t window_first;
    size_t window_entries;
};

/* On the loop. topic_folder must outlive the run. */
struct entry_run entry_run_of(const struct queues *queues, const struct queue *queue,
                              const char *topic_folder, uint64_t from, uint64_t end);
/* On any thread, for entries that have been written. */
struct entry_run entry_run_of_files(struct queue_files files, uint64_t from, uint64_t end);
void entry_run_free(struct entry_run *run);
/* The entry at next, which is below end. A filler's size is given as 0. An entry that has expired
 * meanwhile, or is plainly damaged, fails with system_code CAUSE_DAMAGED. */
bool entry_run_peek(struct entry_run *run, struct queue_entry *entry, struct error *err);
/* Adds the sizes of the entries up to this offset, and moves there. */
bool entry_run_sum(struct entry_run *run, uint64_t end, uint64_t *bytes, struct error *err);
