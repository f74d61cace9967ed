/* store/archive/state.h: the archive in memory, for the files of store/. The loop owns it all. */
#pragma once

#include "store/archive/archive.h"
#include "store/archive/catalog.h"
#include "store/archive/manifest.h"
#include "store/internal.h"
#include "store/queue/state.h"

#define NO_ORIGIN UINT64_MAX

/* What a master learnt when it last read an object's index, so that it need not read it again
 * until something in it is due. */
struct object_review {
    bool is_done;
    int64_t not_before_ms; /* On the steady clock. */
    int64_t due_keep_ms;   /* The run that expires first. */
    int64_t due_newest_ms;
    /* One run that is still needed. While it is, floors and deletions cannot free the object. */
    uint8_t *witness;
    size_t witness_size;
    int64_t unneeded_since_ms; /* On the steady clock, or 0. */
    bool holds_deleted;
    uint64_t awaited; /* Stands for the queues' state when it last let earlier objects go first. */
    int64_t awaited_since_ms;
};

/* What only this node knows of the object at the same index. It starts as zeros. */
struct catalog_entry {
    struct object_review review;
    int64_t recheck_ms; /* Of an unreadable one, on the steady clock. */
};

/* A manifest whose stretch is still in this node's log, so that it can write its copies. */
struct recent_manifest {
    struct buffer encoded;
    struct object_id stretch;
    bool is_shared;
    bool is_copied;
    STAILQ_ENTRY(recent_manifest) link;
};

struct archive {
    struct store *store;
    struct archive_backend *folder;
    struct archive_backend *shared;
    int64_t interval_ms;

    /* From the log. */
    uint64_t origin; /* Where the first manifest began, or NO_ORIGIN. */
    int64_t origin_ms;
    uint64_t end;
    int64_t end_ms;
    uint64_t shared_from; /* The manifests from here to the end are all shared. */
    uint64_t cut_off_end; /* The log that followed was deleted unarchived. 0 if none ever was. */
    struct catalog_view *catalog;
    struct catalog_entry *entries;
    size_t capacity; /* Of both. */
    STAILQ_HEAD(, recent_manifest) recent;

    uint64_t stored_bytes;
    size_t unreadable_count;
    uint32_t generation;  /* Changes when the state is loaded: work under way is then stale. */
    uint64_t added_until; /* The ends of the last such records that were applied. */
    uint64_t removed_until;
    uint64_t others_until;   /* The same for any record but the archive's. */
    uint64_t appended_until; /* Of the last that this node appended. */

    /* A durable checkpoint has the manifests up to durable_end, and one at awaited_until would have
     * them up to awaited_end. */
    uint64_t durable_end;
    uint64_t awaited_end;
    uint64_t awaited_until;
    bool retention_waits;
    void (*wake_retention)(struct store *store); /* NULL during recovery. */
    struct reclaimer *reclaimer;

    struct workers *worker; /* Started by the first job. */
    struct timer *timer;
    int64_t tick_ms; /* When it fires, on the steady clock. */
    _Atomic bool is_cancelled;
    bool is_busy;
    size_t next_chore;

    uint64_t wanted_end; /* Retention would release the log up to here. */
    int64_t wanted_newest_ms;
    struct stretch_job *written; /* Its manifest is still to be appended. */
    int64_t written_ms;          /* On the steady clock, as is the next. */
    int64_t retry_ms;
    int64_t retry_wait_ms;
    uint64_t verified_attempt; /* Of the last manifest that this node appended. */

    bool has_reviews; /* Some may be done. */
    size_t review_cursor;
    int64_t reviewed_for_hours;
    int64_t review_rests_ms;
    bool sweep_is_due;
    int64_t sweep_wait_ms;
    int64_t sweep_rests_ms;
    size_t strangers; /* Objects in the folder that no catalog of this store named. */

    struct archive_reader *reader;
    int64_t read_failed_ms;       /* On the steady clock. */
    struct archive_status status; /* Only its failures are kept here. */
    void (*heard)(void *arg, const struct object_id *id);
    void *heard_arg;
};

/* catalog.c */
struct catalog_entry *catalog_entry_of(const struct archive *archive, const struct object_id *id);
const struct archive_entry *catalog_listed(const struct archive *archive,
                                           const struct catalog_entry *entry);
void catalog_insert(struct archive *archive, struct archive_entry entry);
void catalog_remove(struct archive *archive, const struct object_id *id);
/* Empties it, and makes room for this many objects. */
void catalog_reset(struct archive *archive, size_t capacity);
/* Right after a reset, in the order of names. */
void catalog_add_saved(struct archive *archive, const struct archive_entry *entry);
void catalog_free(struct archive *archive);
void catalog_mark_readable(struct archive *archive, const struct object_id *id);
/* The newest store time, short of the future, of the stretches before this log offset, or -1. What
 * follows them is no older, whatever a clock that was behind has dated it. */
int64_t catalog_newest_before(const struct archive *archive, uint64_t log_offset);
/* The caller releases it. */
struct catalog_view *catalog_view_take(struct archive *archive);

/* part.c */
extern const struct store_part archive_part;
struct queue *queue_named(const struct archive *archive, struct bytes name);
struct queue_history history_of_run(const struct queue_run *run);
void history_begin(struct archive *archive, const struct queue_run *run);
/* Where the log after the last manifest is gone. The objects stay for their topics' times. */
void histories_cut_off(struct archive *archive);
void archive_forget_state(struct archive *archive);
bool histories_exist(const struct archive *archive);
void recent_manifest_add(struct archive *archive, const struct manifest *manifest,
                         struct bytes encoded);
void recent_manifests_prune(struct archive *archive);
bool manifest_append(struct archive *archive, const struct manifest *manifest, struct error *err);

/* saved.c */
struct content *archive_snapshot(void *module);
bool archive_load(struct archive *archive, struct bytes saved, struct error *err);

/* archive.c */
bool archive_leads(const struct archive *archive);
/* Whether this node leads, and its applied state is all that a new record would follow. */
bool archive_may_append(const struct archive *archive);
void archive_look_soon(struct archive *archive);
void archive_look_within(struct archive *archive, int64_t delay_ms);
void archive_wake_retention(struct archive *archive);
/* One chore runs at a time. Its done calls archive_chore_done. */
void archive_run_chore(struct archive *archive, callback work, callback done, void *job);
void archive_chore_done(struct archive *archive);
/* On the same worker, between chores. */
void archive_run_aside(struct archive *archive, callback work, callback done, void *job);
/* Takes NULL for success. After a failure, writing rests for a while. */
void archive_note_write(struct archive *archive, const struct error *err);

/* Each starts a chore, and returns true, if one is due. */
bool archiver_start(struct archive *archive);
bool copier_start(struct archive *archive);
bool recheck_start(struct archive *archive);
bool expiry_start(struct archive *archive);
bool sweep_start(struct archive *archive);

/* sweep.c */
void sweep_old_fetches(struct archive *archive);

/* archiver.c */
void archiver_drop_written(struct archive *archive);
int64_t archive_keep_ms(const struct archive *archive, struct bytes topic);
bool archive_has_expired(const struct archive *archive, int64_t newest_ms, int64_t keep_ms);
