/* store/queue/state.h: the queues in memory, for the files of store/queue/. The loop owns it all.
 */
#pragma once

#include <stdatomic.h>

#include "common/net/workers.h"
#include "store/queue/files.h"
#include "store/queue/history.h"
#include "store/queue/queues.h"
#include "store/queue/upcoming.h"

/* A queue with this many unwritten entries is worth a write of its own. */
#define RIPE_ENTRIES 4096
/* Unwritten entries of all queues: past the first more are written, past the second senders wait.
 */
#define UNWRITTEN_WRITE_MORE ((size_t)1 << 20)
#define UNWRITTEN_CONGESTED ((size_t)3 << 20)

/* One job writes the files of no more queues than this, apart from ripe ones. */
#define QUEUES_A_WRITE 2048

#define INLINE_QUEUES 8

struct stored_topic {
    struct queue
        *first_queues[INLINE_QUEUES]; /* By id. Kept here, they cost one cache miss less. */
    struct bytes name;
    char *folder;
    struct queue **by_small_id;
    size_t small_id_count;
    struct table by_other_id;
    SLIST_HEAD(, queue) queues;
    bool was_dropped;
    bool is_forgotten;
};

/* What a checkpoint keeps of a queue. */
struct queue_extent {
    uint64_t min;
    uint64_t next;
    uint64_t log_first; /* A record boundary at or before the record of entry min. */
    uint64_t log_end;   /* Records and drops before it have been seen. */
    uint64_t log_born;  /* Just past where earlier entries were last discarded, or 0. */
};

/* The entries from an offset to the queue's end. That offset is not the minimum until measured. */
struct queue_tally {
    uint64_t from;
    uint64_t bytes;
    int64_t oldest_ms; /* The store time of the entry at from, or 0 if unknown. */
};

struct queue {
    struct queue_extent extent;
    uint64_t floor;
    struct queue_tally tally;
    /* Entries [tail_first, next) are here. Those before written are in the files too. */
    uint8_t *tail;
    uint64_t tail_first;
    size_t tail_capacity;
    uint64_t written;

    uint64_t append_next; /* Counts while counter_round is the current one. */
    uint64_t counter_round;
    uint32_t generation; /* Changes when entries are discarded: work under way is then stale. */
    int32_t id;
    struct stored_topic *topic;
    uint64_t floor_raised_at;      /* In the log. */
    struct queue_history *history; /* NULL until something is archived. */

    bool files_are_stale; /* They must be replaced before the next write. */
    bool is_dirty;
    bool is_ripe;
    bool is_changed;
    bool was_probed; /* During a load: its files hold what they should. */
    bool needs_trim; /* They may hold more, which the next write removes. */
    bool had_files;  /* When a store was adopted. */
    TAILQ_HEAD(, queue_watcher) watchers;
    TAILQ_HEAD(queue_blocks, block) blocks;
    SLIST_ENTRY(queue) topic_link;
};

struct stored_queue_list {
    struct queue **items;
    size_t count;
    size_t capacity;
};

struct sync_waiter {
    void (*done)(void *arg, const struct error *err);
    void *arg;
    STAILQ_ENTRY(sync_waiter) link;
};
STAILQ_HEAD(sync_waiters, sync_waiter);

struct queues {
    struct loop *loop;
    char *folder;
    uint64_t entries_per_file;
    struct delay_levels levels;
    struct table topics;
    struct stored_queue_list all;
    struct stored_queue_list changed;
    uint64_t counter_round;
    size_t drops_ahead; /* Appended, and not applied yet. */
    bool adopting;
    struct upcoming upcoming;

    struct workers *writer;         /* Started by the first job. */
    struct stored_queue_list dirty; /* Oldest first. */
    struct stored_queue_list ripe;
    size_t unwritten;
    bool writing;
    int64_t retry_ms;
    struct sync_waiters sync_waiters;
    uint64_t expire_below;
    bool expiry_is_due;
    /* These belong to the writer while it has a job. */
    struct unsynced unsynced;
    bool sync_failed;
    bool has_pending_file;

    struct workers *measurer; /* Started by the first job. */
    atomic_bool measuring_stopped;
    uint64_t forget_round; /* Changes when queues are freed. */

    TAILQ_HEAD(, block) cached_blocks; /* Least recently used first. */
    size_t cached_bytes;
};

void topic_free(void *value);
void queue_free(struct queues *queues, struct queue *queue);
void queue_list_add(struct stored_queue_list *list, struct queue *queue);
struct queue_files queue_files_of(const struct queues *queues, const struct queue *queue);
/* Takes the files' word for this extent: nothing is in memory, and nothing waits to be written. */
void queue_set_extent(struct queues *queues, struct queue *queue, struct queue_extent extent);
/* Empties the queue, files included. Its next entry is at start. */
void queue_restart(struct queues *queues, struct queue *queue, uint64_t start);
void queue_mark_dirty(struct queues *queues, struct queue *queue);
void queue_forget_blocks(struct queues *queues, struct queue *queue);
void queue_forget_expired_blocks(struct queues *queues, struct queue *queue);

void queues_run_measuring(struct queues *queues, callback work, callback done, void *job);
/* From any thread. */
bool queues_may_measure(const struct queues *queues, struct error *err);

static inline struct bytes queue_unwritten(const struct queue *queue)
{
    size_t count = queue->extent.next - queue->written;
    return count == 0
               ? NO_BYTES
               : (struct bytes){queue->tail + (queue->written - queue->tail_first) * ENTRY_BYTES,
                                count * ENTRY_BYTES};
}

/* Adds the queue's unwritten entries to what pending_save takes. */
void pending_add(struct buffer *out, const struct queue *queue);
/* For the writer, once the queues' files are synced. Without entries it removes the file. */
bool pending_save(struct queues *queues, struct buffer *entries, struct error *err);
/* After the extents are loaded: gives queues their unwritten entries back. Waits for the disk. */
void pending_restore(struct queues *queues);
/* Sets was_probed where there are many queues. Waits for the disk. */
void queues_probe(struct queues *queues);

/* Starts the writer on whatever is due, unless it is busy. */
void queues_schedule(struct queues *queues);
/* Waits until the writer is idle. */
void queues_settle(struct queues *queues);
/* Overwrites entries in the files, in the background. */
void queues_rewrite_entries(struct queues *queues, struct queue *queue, uint64_t from,
                            struct bytes entries);
