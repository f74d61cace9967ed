/* store/archive/archive.h: history that has left the log. store/read.h reads it like the log.
 *
 * The master writes a stretch of the log to objects and appends a manifest record. Applying that
 * record adds the objects to the catalog and extends the queues' histories, so both are the same on
 * every replica, and checkpoints and snapshots carry them. With a folder, each replica then writes
 * its own copies from its own log before it deletes the segment. With a shared backend the record
 * is enough. Another record expires history and takes objects out of the catalog.
 *
 * Threads: the rules of store/store.h hold.
 * Crash:   a segment goes only once its objects are durable and verified, and a durable checkpoint
 *          holds their manifest. Objects that no manifest names are removed later. */
#pragma once

#include "store/archive/object.h"
#include "store/queue/history.h"
#include "store/trim.h"

#define ARCHIVE_TOPIC "rmq_sys_gantry_archive"
/* Under the store's root. Each object is one file, under its name. */
#define ARCHIVE_FOLDER "archive"

/* After a topic's retention has changed: the master looks at every object again. */
void archive_policy_changed(struct store *store);

/* Between open and recover. The store takes the backend. The master then uploads every record, of
 * system topics too, as soon as its segment is full, and at the latest after interval_ms. No object
 * goes while the log still has its stretch, so the objects hold the log from store_released to
 * archive_status().end, without the segments' end markers. A filling disk releases what has been
 * uploaded. Objects that are in the folder already stay there until they expire. */
void archive_share(struct store *store, struct archive_backend *backend, int64_t interval_ms);

/* Of the readable messages that have left the log. Where a floor or the log's start lies inside a
 * queue's history, the bytes go by its messages' average size. */
struct archive_usage {
    uint64_t messages;
    uint64_t record_bytes; /* Before compression. */
    int64_t oldest_ms;     /* No archived message is older. -1 without any. */
};
struct archive_usage archive_topic_usage(struct store *store, struct bytes topic);
struct archive_usage archive_queue_usage(const struct queue *queue);
/* On a worker: the floors that would leave keep_bytes of those, and never fewer than fit, but up to
 * one object's worth more. With a shared backend, measure the topic first. */
void archive_find_excess(struct store *store, struct bytes topic, uint64_t keep_bytes,
                         floors_callback found, void *arg);

/* A log offset before which the archive holds no readable message of the topics whose names start
 * so, or UINT64_MAX if it holds none. It looks at every topic. */
uint64_t archive_first_offset(const struct store *store, struct bytes prefix);

struct archive_status {
    /* The catalog knows nothing of the log before this. Older objects may be all that is left of
     * their messages after a loss of checkpoints. UINT64_MAX before the first manifest. */
    uint64_t origin;
    uint64_t shared_from; /* A shared backend has every record from here to the end. */
    uint64_t end;         /* The manifests cover the log up to here. */
    int64_t end_ms;       /* The newest store time of the last stretch, or -1. */
    uint64_t objects;
    uint64_t stored_bytes;
    uint64_t objects_unreadable; /* Found damaged or missing, and not replaced yet. */
    uint64_t write_failures;     /* Since start-up. */
    uint64_t read_failures;
    bool is_shared;
    /* Why the last write or read failed, if none has succeeded since. A read's lapses after a
     * minute. Otherwise the text is empty.
     */
    struct error write_failure;
    struct error read_failure;
};
struct archive_status archive_status(const struct store *store);

struct archive_entry {
    struct object_summary summary;
    bool is_shared;
    bool is_unreadable;
};
/* The catalog, in the order of names. Indexes hold until the next record is applied. A folder may
 * lack an object whose log_first is not below store_ends().first, as it is yet to be written. */
size_t archive_count(const struct store *store);
struct archive_entry archive_entry_at(const struct store *store, size_t index);
/* The index of the first object whose stretch ends after this log offset, or the count. */
size_t archive_seek(const struct store *store, uint64_t log_offset);
bool archive_find(const struct store *store, const struct object_id *id,
                  struct archive_entry *entry);
/* For workers. It lives as long as the store. NULL if shared is asked for and there is none. */
struct archive_backend *archive_backend_of(const struct store *store, bool shared);

/* heard runs when an object is first found damaged or missing. */
void archive_on_unreadable(struct store *store,
                           void (*heard)(void *arg, const struct object_id *id), void *arg);
/* For a scrub. Reads report what they find by themselves. */
void archive_note_unreadable(struct store *store, const struct object_id *id,
                             const struct error *why);
/* Takes a copy of one of the catalog's objects from elsewhere: a file in the folder, under the
 * object's name with ".fetched" added. A worker verifies it, syncs it and puts it in place, or else
 * removes it. done runs exactly once. Start-up removes such files. */
void archive_adopt(struct store *store, const struct object_id *id,
                   void (*done)(void *arg, const struct error *err), void *arg);

/* These need no store. */

/* Visits the catalog in a checkpoint's parts. */
bool archive_saved_visit(struct bytes parts,
                         bool (*visit)(void *arg, const struct archive_entry *entry,
                                       struct error *err),
                         void *arg, struct error *err);
/* Its origin, as in archive_status. */
bool archive_saved_origin(struct bytes parts, uint64_t *origin, struct error *err);
/* Visits those of its queues' histories that have messages. */
typedef void (*history_visitor)(void *arg, struct bytes topic, int32_t queue_id,
                                const struct queue_history *history);
bool archive_saved_histories(struct bytes parts, history_visitor visit, void *arg,
                             struct error *err);
/* False unless it is a manifest that adds a stretch. */
bool archive_record_stretch_end(const struct record *record, uint64_t *log_end);
