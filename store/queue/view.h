/* store/queue/view.h: reading a queue's entries. Recent ones are in memory. Older ones come from
 * the files, on a worker, which checks each against the log; they then stay in a bounded cache. */
#pragma once

#include "store/log/commitlog.h"
#include "store/queue/files.h"
#include "store/queue/queues.h"

/* On the loop: the entries from a queue offset on that are in memory. */
size_t queue_peek(struct queues *queues, struct queue *queue, uint64_t from,
                  struct queue_entry *entries, size_t max);

/* A queue as it was at one moment, for any thread. */
struct queue_view {
    struct queue *queue;
    uint32_t generation;
    struct bytes topic;
    struct queue_files files;
    const struct delay_levels *levels;
    uint64_t min;
    uint64_t files_end; /* Entries from here on are in memory, and maybe nowhere else. */
    uint64_t log_first;
    uint64_t log_end;
};
struct queue_view queue_view_of(struct queues *queues, struct queue *queue);

/* Waits for the disk. Reads entries below files_end; wrong ones are taken from the log instead,
 * and *repaired then says whether all were found. */
bool queue_view_read(const struct queue_view *view, struct commitlog *log, uint64_t from,
                     size_t count, uint8_t *out, bool *repaired, struct error *err);

/* On the loop: how many entries to read at from, for a reader that asked for wanted. */
size_t queue_read_ahead(const struct queue *queue, uint64_t from, size_t wanted);
/* On the loop: caches what queue_view_read gave, and writes it back if repaired. */
void queue_cache(struct queues *queues, const struct queue_view *view, uint64_t from,
                 struct bytes entries, bool repaired);
