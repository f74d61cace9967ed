/* node/broker/delay/delivery_batch.h: appends parked messages again, in one atomic batch with the
 * record of that progress. A log then holds both or neither, on every replica and after any crash,
 * which is what makes delivery happen exactly once. */
#pragma once

#include "node/broker/state/deletions.h"
#include "store/read.h"

#define DELIVERY_BATCH_MAX_MESSAGES 128

/* Zeroed, with its journal and deletions set, it is empty and ready. */
struct delivery_batch {
    const struct journal *journal;
    const struct deletions *deletions;
    size_t count;
    size_t bytes;
    struct record records[DELIVERY_BATCH_MAX_MESSAGES + 1];
    struct slice slices[DELIVERY_BATCH_MAX_MESSAGES];
};

/* Whether a record being parked will fit in a segment together with its progress record. */
bool delivery_batch_check_size(const struct store *store, const struct record *record,
                               struct refusal *refusal);
/* Whether to start a batch now. If not, the replica's or the store's watchers hear when to. */
bool delivery_batch_may_start(const struct delivery_batch *deliveries);
/* Always true of an empty delivery batch. */
bool delivery_batch_has_room(const struct delivery_batch *deliveries, const struct record *parked);
/* Both take the slice. A record that cannot be delivered is logged and left out, and one of a
 * deleted topic is just left out. */
void delivery_batch_add_delivery(struct delivery_batch *deliveries, const struct record *parked,
                                 struct slice slice);
void delivery_batch_add_copy(struct delivery_batch *deliveries, const struct record *parked,
                             struct slice slice);
/* Appends the batch, with this body for the topic as its last record, and empties the delivery
 * batch. */
bool delivery_batch_send(struct delivery_batch *deliveries, struct bytes topic,
                         struct bytes progress);

/* Reading parked records on the loop, for code that runs in steps. */
struct parked_reader {
    struct store *store;
    callback resume; /* Runs when a read that had to wait may be tried again. */
    void *arg;
    bool is_waiting;
};

enum parked_status {
    PARKED_READ,
    PARKED_LOST, /* Expired, or damaged for good, which is logged. Step over it. */
    PARKED_LATER,
};
/* entry may be NULL. PARKED_LATER without is_waiting means a disk error: retry in a while. */
enum parked_status parked_read(struct parked_reader *reader, struct queue *queue,
                               uint64_t queue_offset, const struct queue_entry *entry,
                               struct record *record, struct slice *slice);
/* Moves *log_offset to that of the record at queue_offset, for retention to keep. It stays as it is
 * while the entry is being read from the disk. */
void parked_locate(struct parked_reader *reader, struct queue *queue, uint64_t queue_offset,
                   uint64_t *log_offset);
