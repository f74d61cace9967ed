/* store/store.h: the commitlog and all that derives from it. Offsets count log bytes, and an "end"
 * is exclusive. store/read.h reads it; store/replicate.h copies it.
 *
 * Threads:   call everything on the loop's thread, where every callback runs too, never from inside
 *            the call that asked for it. Only open, recover and close wait for the disk.
 * Ownership: append borrows its records until it returns.
 * Crash:     bytes below the synced end survive power loss, and those below the written end survive
 *            kill -9. After a failed write or sync neither end moves again. */
#pragma once

#include <sys/queue.h>

#include "common/content.h"
#include "common/metrics/durations.h"
#include "common/net/loop.h"
#include "common/settings.h"
#include "store/record.h"
#include "store/settings.h"

/* The topic of the records that store_append_topic_drop appends. */
#define TOPIC_DROP_TOPIC "rmq_sys_gantry_drop"

#define STORE_NEWEST_FORMAT 2

struct store;

/* A part's new state, which is built beside the one in force. Embed it as the first member. Each
 * call is on the loop, and does a bounded amount of work. */
struct part_load {
    bool (*build_some)(struct part_load *load); /* True once it is whole. */
    void (*install)(struct part_load *load);    /* Swaps the two states. */
    bool (*free_some)(struct part_load *load);  /* True once the load itself is freed. */
};

/* State that derives from the log, such as the topics. The one apply path feeds it, alike on a
 * master, on a slave and in recovery, and checkpoints carry it. Unused callbacks are NULL. */
struct store_part {
    const char *name; /* Its key in checkpoints. */
    /* Spares apply and observe every record but ours, those of the topics rmq_sys_gantry_*. */
    bool only_own_records;
    /* Each record once, in order, after its queue entry exists. It must not append. */
    void (*apply)(void *module, const struct record *record);
    /* Each system-topic record as it enters the log, or as recovery finds it past the checkpoint,
     * before it is confirmed. */
    void (*observe)(void *module, const struct record *record);
    /* The state as of the applied end. */
    void (*save)(void *module, struct buffer *out);
    /* In place of save, where the state may be large: the same, with its size, for a worker to
     * write while the state goes on changing. */
    struct content *(*snapshot)(void *module);
    /* Replaces the state. NO_BYTES means that of an empty log. */
    bool (*load)(void *module, struct bytes saved, struct error *err);
    /* Besides load, where the state may be large and no other part derives from it. On a worker,
     * so it must not touch the state: checks saved, which outlives the building. NULL on failure.
     */
    struct part_load *(*begin_load)(void *module, struct bytes saved, struct error *err);
    /* At each checkpoint, the content for config/<config_file>. NULL leaves the file as it is. */
    const char *config_file;
    struct content *(*export_config)(void *module);
    /* Retention keeps the log from this offset on. UINT64_MAX when nothing is needed. */
    uint64_t (*oldest_needed)(void *module);
    /* Retention waits for this part, which might move what it needs from before this end. */
    void (*release_log)(void *module, uint64_t end);
};

/* Locks the folder. settings must outlive the store; store_host goes into new records. */
struct store *store_open(struct loop *loop, const struct store_settings *settings,
                         struct host store_host, struct error *err);
/* Between open and recover. */
void store_add_part(struct store *store, const struct store_part *part, void *module);
/* For a part's apply or observe that cannot read one of our own records. To go on would let this
 * node's state differ from its group's, so the store fails, or its recovery does, and no checkpoint
 * passes the record. The part must have changed nothing, as an operator may have it skipped. */
void store_reject_record(struct store *store, const struct record *record, const struct error *why);
/* Finds the log's end, loads the checkpoint and repairs derived files. With apply_tail it applies
 * the log to its end; without, records past the checkpoint wait for store_confirm. */
bool store_recover(struct store *store, bool apply_tail, struct error *err);

struct store_recovery {
    bool unclean; /* The last run did not close the store. Known from store_open on. */
    /* Apache's broker ran this store last. Known from store_open on, and to this run only. */
    bool apache_ran;
    /* Bytes followed the last whole record. They are in the quarantine folder. */
    bool tail_dropped;
    /* Synced bytes are gone: "gantry store repair" has cut the log. Other damage below the synced
     * marker fails store_recover, with system_code CAUSE_DAMAGED. */
    bool lost_bytes;
    /* No checkpoint reaches the log's start, so config/ knows more than the parts' saved state.
     * Known by the time they are loaded. */
    bool lost_state;
};
struct store_recovery store_recovery(const struct store *store);
/* For a part whose state has changed without a record. */
void store_checkpoint_soon(struct store *store);
/* Ends the waiters, syncs, checkpoints, removes the abort marker and frees the store. Every slice
 * must have been released, and the parts must still be alive. */
bool store_close(struct store *store, struct error *err);
const char *store_root(const struct store *store);
/* For the caller to free. */
char *store_config_path(const struct store *store, const char *name);

bool store_syncs_before_ack(const struct store *store);

struct store_ends {
    uint64_t first;    /* The oldest byte retained. */
    uint64_t appended; /* Has its offset, and may still be in memory. */
    uint64_t written;
    uint64_t synced;
    uint64_t durable; /* synced under SYNC_FLUSH, written under ASYNC_FLUSH. */
    uint64_t applied;
};
/* All are record boundaries, and change only between callbacks or by this thread's calls. */
struct store_ends store_ends(const struct store *store);

enum store_event {
    STORE_PROGRESS, /* The written, synced or applied end moved. */
    STORE_PRESSURE, /* store_is_congested changed. */
    STORE_FAILED,   /* A write or sync failed, for good. */
};
void store_watch(struct store *store, void (*changed)(void *arg, enum store_event event),
                 void *arg);
/* Too many bytes wait for the disk or for confirmation: stop reading from senders. */
bool store_is_congested(const struct store *store);
/* Whether this node's own disk takes sends. Says why not: it has failed, or with system_code ENOSPC
 * that it is full. Ask before each send, as store_append goes on into the reserve. */
bool store_is_writable(const struct store *store, struct error *why);
/* The same for the broker's own records, which a full disk still takes. */
bool store_takes_own_records(const struct store *store, struct error *why);

enum append_result {
    APPEND_OK,
    APPEND_ILLEGAL, /* A topic, the properties or the batch is too large. */
    APPEND_NOT_WRITABLE,
    APPEND_OVERLOADED, /* Far past congested. */
};
/* Appends all the records, side by side in one segment, or none, also across a crash. Fills in the
 * store's part of each. The write starts at the end of the loop's pass. The first of several has
 * its prepared_offset set to the batch's end, so it cannot be a transaction's commit. */
enum append_result store_append(struct store *store, struct record *records, size_t count,
                                struct error *err);
/* Appends a record that empties the topic's queues when applied. Later appends count from 0. */
enum append_result store_append_topic_drop(struct store *store, struct bytes topic,
                                           struct error *err);

/* The format of our own records that the log may hold by its appended end. A kind of record that
 * format N brought may be appended only while this is at least N. */
int store_format(const struct store *store);
/* For a master, once every node of its group reads STORE_NEWEST_FORMAT. */
enum append_result store_raise_format(struct store *store, struct error *err);
/* Store times keep up with the newest in the log, whatever the clock says. This lets them go back
 * to a time that is known to be right, if they are far ahead of it. */
void store_set_time_back(struct store *store, int64_t now_ms);
int64_t store_newest_ms(const struct store *store);
/* The same, but it leaves out the clock's jumps and the stops of the last proven_ms of running. */
int64_t store_time_reached_ms(const struct store *store, int64_t proven_ms);

enum commit_outcome {
    COMMIT_CONFIRMED,
    /* Durable here and applied, but short of copies. Fixed roles only. */
    COMMIT_NO_SLAVE,
    COMMIT_SLAVE_TIMEOUT,
    /* Not applied, and may or may not be kept. */
    COMMIT_FLUSH_TIMEOUT,
    COMMIT_ABANDONED, /* The node failed, stopped or lost its role. */
};

/* Group commit: one list of waiters, ordered by offset. Embed it, and set done. */
struct commit_waiter {
    void (*done)(struct commit_waiter *waiter, enum commit_outcome outcome);
    uint64_t end;
    int64_t since_ms;
    enum commit_outcome outcome;
    STAILQ_ENTRY(commit_waiter) link;
};
/* Waits for all that has been appended so far. done runs exactly once, in order of waiting, and may
 * append. The store itself ends a waiter whose flush takes over syncFlushTimeout, or fails. */
void store_wait(struct store *store, struct commit_waiter *waiter);
/* For replication to call, with end at most the written end. At the end of the pass it applies the
 * log up to end, then ends the waiters that covers with this outcome. A long stretch is applied
 * over several passes. */
void store_confirm(struct store *store, uint64_t end, enum commit_outcome outcome);
/* For a pass of the loop that is long already. A batch is applied whole, and would lengthen it. */
void store_apply_in_later_pass(struct store *store);
/* Ends, as COMMIT_ABANDONED, every waiter that no store_confirm has covered. */
void store_abandon_waiters(struct store *store);

/* Since start-up. A damage is one stretch of the log that holds no good record. */
struct repair_stats {
    uint64_t damages_found;
    uint64_t damages_unrepaired; /* As of now. */
    uint64_t repairs;
    uint64_t bytes_repaired;
    uint64_t bytes_scrubbed;
    uint64_t scrub_passes;
};

struct store_stats {
    struct repair_stats repair;
    uint64_t messages_applied; /* Since start-up, system topics left out. */
    uint64_t bytes_applied;
    uint64_t disk_total_bytes;
    uint64_t disk_free_bytes;
    uint64_t root_total_bytes; /* The disk of the queues, which may not be the log's. */
    uint64_t root_free_bytes;
    uint64_t disk_measured_first; /* The log's start when the disk last showed all freed space. */
    int64_t disk_seconds_left;    /* For sends, at the present rate. -1 while it does not fill. */
    bool disk_fills_soon;
    uint64_t segments_deleted_early; /* For space, before they expired. */
    int64_t earliest_store_ms;       /* -1 for an empty log. */
};
struct store_stats store_stats(const struct store *store);
/* Of the commitlog. */
struct durations store_sync_times(const struct store *store);
