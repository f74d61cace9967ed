/* node/broker/consume/fetch.h: gathers a queue's next matching messages, without copying them. */
#pragma once

#include "node/broker/consume/filter.h"
#include "node/broker/state/deletions.h"
#include "store/read.h"

#define FETCH_MAX_MESSAGES 1024
#define FETCH_MAX_BYTES (8 << 20)

struct fetch {
    struct queue *queue;
    const struct filter *filter;
    const struct deletions *deletions; /* For a retry topic, or else NULL. */
    size_t max_messages;
    size_t max_bytes; /* The first message may be larger. */
    uint64_t next;    /* The queue offset to start at, and afterwards the first one not passed. */

    /* Room for max_messages each. The caller releases the slices; queue_offsets is optional. */
    struct slice *slices;
    uint64_t *queue_offsets;
    size_t count;
    size_t bytes;
};

/* Looks at a bounded number of entries. Once it holds a message it is READ_OK, and leaves any
 * trouble ahead for the next call, so that a damaged record is neither served nor skipped. */
enum read_status fetch_messages(struct store *store, struct fetch *fetch, struct read_miss *miss);

/* Leaves *store_ms as it is unless the message can be read. queue may be NULL. */
enum read_status store_time_at(struct store *store, struct queue *queue, uint64_t queue_offset,
                               int64_t *store_ms, struct read_miss *miss);
