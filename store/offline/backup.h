/* store/offline/backup.h: copies a store that may be in use, without its node's help. The copy has
 * the log, its checkpoints, the archive's folder and config/; a node that starts on it rebuilds the
 * rest, and has an identity of its own. All of it waits for the disk.
 *
 * Crash: the copy gets its name last, once it is whole and durable. */
#pragma once

#include "store/checkpoint/format.h"
#include "store/offline/inspect.h"

struct backup {
    const char *root;
    const char *commitlog; /* May be NULL. */
    const char *target;    /* Must not exist. */
    void (*progress)(void *arg, uint64_t done_bytes, uint64_t total_bytes);
    void *arg;
    int64_t until_ms; /* Unless it is 0, records that were stored later are left out. */

    /* The part of the log that it holds: at least all that was written before it began. */
    uint64_t first;
    uint64_t end;
    int64_t last_ms;                 /* The last record's store time. */
    uint64_t objects;                /* Of the archive. */
    uint64_t shared_objects;         /* In a bucket, and not copied. */
    uint64_t objects_gone;           /* They were there at until_ms, and have been deleted since. */
    struct buffer unarchived_topics; /* See earlier_list_unarchived. The caller frees it. */
};

bool backup_store(struct backup *backup, struct error *err);

/* For others that make such a folder. The path must not exist. A failure leaves nothing. */
typedef bool (*backup_filler)(void *arg, const struct store_folder *target, struct error *err);
bool backup_make_folder(const char *path, backup_filler fill, void *arg, struct error *err);
/* Once the log is durable up to log_end. */
bool backup_add_checkpoint(const struct store_folder *target, struct checkpoint *checkpoint,
                           uint64_t log_end, struct error *err);
