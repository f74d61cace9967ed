/* store/trim.h: keeping a topic for another time than the log, and its size. A queue's floor is an
 * offset below which its messages are deleted, though the log may still hold their bytes. A record
 * raises it, so every replica does so at the same point. The rules of store/store.h hold. */
#pragma once

#include "store/read.h"

#define KEEP_FOR_EVER INT64_MAX

struct queue_floor {
    int32_t queue_id;
    uint64_t offset;
};

/* As records and checkpoints store it: an i32 and a u64. */
static inline struct queue_floor queue_floor_decode(struct bytes entry)
{
    return (struct queue_floor){(int32_t)load_be32(entry.data), load_be64(entry.data + 4)};
}

/* For a master, from format 2 on. Floors never fall, and a topic's drop ends them. */
enum append_result store_append_floors(struct store *store, struct bytes topic,
                                       const struct queue_floor *floors, size_t count,
                                       struct error *err);
/* For a record that was found by its log offset or a key, and not through its queue. */
bool store_is_trimmed(struct store *store, const struct record *record);
/* Adds a struct queue_floor, at its minimum, for each queue that may have a message that was stored
 * before this time. */
void store_list_queues(struct store *store, struct bytes topic, int64_t before_ms,
                       struct buffer *floors);
/* Whether the log still holds deleted messages, which Apache's broker would serve. */
bool store_holds_trimmed(const struct store *store);

/* How long the applied state keeps a topic. 0 where it has no time of its own. */
typedef int64_t (*keep_viewer)(void *arg, struct bytes topic);
void store_set_keep_viewer(struct store *store, keep_viewer viewer, void *arg);
int64_t store_topic_keep_ms(const struct store *store, struct bytes topic);

/* The store time before which messages are surely older than keep_ms. False on a node that does not
 * decide for its group, and while its clock is in doubt. */
bool store_expiry_time(struct store *store, int64_t keep_ms, int64_t *before_ms);

/* Of the messages that can be read. */
struct topic_size {
    uint64_t local_bytes;
    uint64_t archived_bytes; /* Of those that have left the log, before compression. */
    int64_t oldest_ms;       /* 0 without messages. */
    bool is_known;           /* False from a start until it has been measured. */
    bool is_fresh;           /* No message has gone since then. Arrivals are always counted. */
};
struct topic_size store_topic_size(struct store *store, struct bytes topic);

/* The two below run on a worker. Each calls back exactly once, with err NULL on success. */

/* Makes the topic's size fresh, unless more messages go meanwhile. */
void store_measure_topic(struct store *store, struct bytes topic,
                         void (*done)(void *arg, const struct error *err), void *arg);
/* The floors that would leave the newest messages that fit max_bytes. They are borrowed.
 * system_code is EAGAIN while messages are leaving the log. */
typedef void (*floors_callback)(void *arg, const struct queue_floor *floors, size_t count,
                                const struct error *err);
void store_find_excess(struct store *store, struct bytes topic, uint64_t max_bytes,
                       floors_callback found, void *arg);
