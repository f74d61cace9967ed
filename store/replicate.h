/* store/replicate.h: the log as raw bytes, for copying it between nodes. The rules of store/store.h
 * hold. At most one of truncate and reseed is under way, and nothing is appended meanwhile. */
#pragma once

#include "common/slice.h"
#include "store/read.h"

/* Written bytes within one segment. They may end inside a record, and include the end-of-segment
 * marker with its padding. */
struct log_range {
    int fd;
    uint64_t file_offset;
    struct slice slice; /* The same bytes, mapped. Keeps fd open. */
};
enum read_status store_read_range(struct store *store, uint64_t offset, size_t max_bytes,
                                  struct log_range *range, struct read_miss *miss);
/* Checks some of the records from offset on, and gives the end of the good ones. It is slow where
 * offset is inside a record. */
enum read_status store_check_range(struct store *store, uint64_t offset, uint64_t *end,
                                   struct read_miss *miss);
uint64_t store_segment_bytes(const struct store *store);

/* Under SYNC_FLUSH, the store saves its threads the wake-ups that no other node waits for. */
enum store_peers {
    PEERS_ARE_SLAVES, /* They copy bytes once written, so the written end moves with each write. */
    PEER_IS_MASTER,   /* It hears only of syncs, so the written end may move with the synced. */
    PEERS_ARE_NONE,   /* The same, and a write may also wait for the sync under way. */
};
void store_set_peers(struct store *store, enum store_peers peers);

/* Takes the bytes that continue the log, cut anywhere. Whole records enter it once their CRC and
 * offset check, a batch once it is complete; the rest waits for the next call. A failure forgets
 * that rest, as store_drop_partial does. */
bool store_append_raw(struct store *store, struct bytes bytes, struct error *err);
/* The appended end, plus the bytes that wait. */
uint64_t store_received_end(const struct store *store);
void store_drop_partial(struct store *store);

typedef void (*store_done)(void *arg, const struct error *err);

/* Syncs all that has been appended, in either flush mode. */
void store_sync(struct store *store, store_done done, void *arg);
/* Durably removes the log from end on, after copying it to the quarantine folder if asked. A cut
 * below the applied end takes queues, index and parts back too. Where no state that old is left it
 * fails with system_code CAUSE_CUT_TOO_DEEP and changes nothing: reseed instead. After any cut the
 * parts are loaded again, and observe what is left past the applied end. */
void store_truncate(struct store *store, uint64_t end, bool quarantine, store_done done, void *arg);

/* What a node needs besides the retained log: the parts' state and each queue's next offset. */
struct content *store_snapshot(struct store *store);
/* Bytes in a file that has no name, or else on the heap. The slice is released on the loop, before
 * store_close returns. */
struct spooled {
    int fd;             /* -1 on the heap. */
    struct slice slice; /* Keeps fd open. */
};
/* Takes one, and writes it out away from the loop. done runs later, at the latest in store_close.
 */
void store_encode_snapshot(struct store *store, struct content *snapshot, struct spooled *out,
                           store_done done, void *arg);
/* The offset that the parts' state stands at. After a reseed it is past the log's end until the
 * records that the snapshot stands for have been copied. */
uint64_t store_state_end(const struct store *store);
/* Replaces this store, atomically, with an empty log that starts at first, and the snapshot's
 * state. Records older than the snapshot then reach queues and index, but not the parts' apply.
 * Takes the buffer, and leaves it empty. */
void store_reseed(struct store *store, uint64_t first, struct buffer *snapshot, bool quarantine,
                  store_done done, void *arg);
