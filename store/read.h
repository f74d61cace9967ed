/* store/read.h: reading applied records, in the log or in the archive alike.
 *
 * Threads:   the loop's. No call waits for the disk: one that would answers READ_COLD, and the
 *            caller hands what it missed to store_load, which calls back when trying again will
 *            get further. So does one that meets damage, until the repair has succeeded or failed.
 * Ownership: a slice pins its segment until released. A deleted topic's queues are freed later, so
 *            keep a queue past a callback only while watching it or waiting for a call below.
 *            Those of system topics live as long as the store. */
#pragma once

#include <sys/queue.h>

#include "common/slice.h"
#include "store/store.h"

struct queue;

/* NULL where nothing was ever appended or watched, which reads as an empty queue at offset 0. */
struct queue *store_find_queue(struct store *store, struct bytes topic, int32_t queue_id);
/* Makes it, in memory only, where needed. */
struct queue *store_queue(struct store *store, struct bytes topic, int32_t queue_id);
/* A hint that this topic is about to be appended to. */
void store_prefetch_topic(const struct store *store, struct bytes topic);
/* Both take NULL. The max offset is the one that the next applied record gets. */
uint64_t queue_min_offset(const struct queue *queue);
uint64_t queue_max_offset(const struct queue *queue);
/* The offset that the next record appended to this queue gets. */
uint64_t store_next_queue_offset(struct store *store, struct bytes topic, int32_t queue_id);
/* Whether a read at this offset goes to the archive, and so may take long. Takes NULL. */
bool queue_is_archived(const struct store *store, const struct queue *queue, uint64_t offset);
/* For such an offset, with no read: a store time that the message is no older than. Returns whether
 * it is the message's own. */
bool queue_archived_time(const struct queue *queue, uint64_t offset, int64_t *store_ms);

/* Fires once, after the apply pass in which the queue grew or was emptied. Embed it zeroed. */
struct queue_watcher {
    void (*changed)(struct queue_watcher *watcher);
    bool watching;
    TAILQ_ENTRY(queue_watcher) link;
};
void queue_watch(struct queue *queue, struct queue_watcher *watcher);
void queue_unwatch(struct queue *queue, struct queue_watcher *watcher);

enum read_status {
    READ_OK,
    READ_COLD,
    READ_GONE,        /* Expired, not applied yet, or no record starts there. */
    READ_DAMAGED,     /* A later repair may still succeed. */
    READ_UNAVAILABLE, /* It is in the archive, which cannot give it just now. */
};
/* The message exists and must not be passed over. */
static inline bool read_has_failed(enum read_status status)
{
    return status == READ_DAMAGED || status == READ_UNAVAILABLE;
}

/* What a read needs from the disk. Only the store looks inside. */
struct read_want {
    enum {
        WANT_ENTRIES,
        WANT_BYTES,
        WANT_REPAIR,
        WANT_ARCHIVED_ENTRIES,
        WANT_ARCHIVED_RECORD,
    } kind;
    struct queue *queue; /* Of the entries, or of the record whose bytes these are, if known. */
    uint64_t from;       /* A queue offset for entries, and otherwise a log offset. */
    size_t count;
    uint64_t queue_offset; /* Of that record. */
};

/* Filled in by a read that does not answer READ_OK. */
struct read_miss {
    struct read_want want; /* For READ_COLD. */
    struct error why;      /* For the others. Of damage, it names the file and the offset. */
};

struct queue_entry {
    uint64_t offset;
    uint32_t size;
    int64_t tags_code;
};

/* The size in an entry that stands for no record: padding before a queue's start, or a gap that a
 * repair left. */
#define ENTRY_FILLER_SIZE INT32_MAX
static inline bool entry_is_filler(struct queue_entry entry)
{
    return entry.size == ENTRY_FILLER_SIZE;
}

/* Up to max entries from a queue offset on; none at the queue's end. */
enum read_status store_read_entries(struct store *store, struct queue *queue, uint64_t from,
                                    struct queue_entry *entries, size_t max, size_t *count,
                                    struct read_miss *miss);
/* A hint, after entry's record was read, that a later one of its queue will be. They lie apart in
 * the log, where the processor would not look. Never waits for the disk. */
void store_prefetch(const struct slice *read, struct queue_entry entry, struct queue_entry later);
/* Checks the CRC. size is 0 when unknown. The record borrows from the slice. */
enum read_status store_read_record(struct store *store, uint64_t offset, uint32_t size,
                                   struct record *record, struct slice *slice,
                                   struct read_miss *miss);
/* The two above, for one record. */
enum read_status store_read_at(struct store *store, struct queue *queue, uint64_t queue_offset,
                               struct record *record, struct slice *slice, struct read_miss *miss);
/* After a cold store_read_record of this queue's entry: has the records behind it loaded too. */
void read_miss_set_place(struct read_miss *miss, struct queue *queue, uint64_t queue_offset);
/* Loads what a cold read missed, in the same step of the loop. ready runs exactly once, from
 * store_close at the latest, and reads then answer READ_GONE. */
void store_load(struct store *store, const struct read_miss *miss, callback ready, void *arg);

/* The searches below run on a worker. found runs exactly once, with err NULL on success. */

/* The first offset stored at or after time_ms, or the max offset. With upper, the last one stored
 * at or before it, or the min offset. */
void store_find_time(struct store *store, struct queue *queue, int64_t time_ms, bool upper,
                     void (*found)(void *arg, uint64_t queue_offset, const struct error *err),
                     void *arg);

struct queue_lookup {
    uint64_t queue_offset;
    struct queue_entry entry; /* Its size stays 0 where it could not be read. */
};
/* Finds the entries of scattered offsets, and brings their records into memory. The lookups are the
 * store's until done, which runs exactly once. */
void store_look_up(struct store *store, struct queue *queue, struct queue_lookup *lookups,
                   size_t count, callback done, void *arg);

struct key_query {
    struct bytes topic;
    struct bytes key; /* A word of KEYS, or the UNIQ_KEY. */
    int64_t begin_ms;
    int64_t end_ms;
    size_t max_records;
    size_t max_bytes;
    uint64_t before_offset; /* In the log, or 0 for its end. */
};

struct key_matches {
    struct slice *records; /* The newest matches, in log order. found releases each. */
    size_t count;
    bool may_have_older; /* A limit ended the search. */
    int64_t indexed_ms;  /* The latest record that the index holds. */
    uint64_t indexed_offset;
};
/* Copies the query. Sees every record that was applied before the call. */
void store_find_key(struct store *store, const struct key_query *query,
                    void (*found)(void *arg, struct key_matches *matches, const struct error *err),
                    void *arg);
