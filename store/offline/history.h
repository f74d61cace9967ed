/* store/offline/history.h: all that a store holds, in its archive and its log, without its node. It
 * changes nothing, and all of it waits for the disk. */
#pragma once

#include "store/archive/archive.h"
#include "store/checkpoint/files.h"
#include "store/offline/inspect.h"

struct store_history {
    struct stopped_store store;
    struct loaded_checkpoint oldest; /* Of those that the log continues. */
    struct loaded_checkpoint newest;
    struct archive_backend *folder;
    struct archive_backend *shared; /* The caller's, for objects in a bucket. May be NULL. */
    int64_t newest_ms;              /* The last record's store time, or 0. */
};

/* The caller zeroes it first, and ends with store_history_close, after a failure too. */
bool store_history_open(struct store_history *history, const char *root, const char *commitlog,
                        struct error *err);
void store_history_close(struct store_history *history);
/* Visits one topic's archived records, each queue's in order, and then every record of the log. It
 * stops at the log offset end, and fails at damage or a missing object. */
bool store_history_walk(const struct store_history *history, struct bytes topic, uint64_t end,
                        record_visitor visit, void *arg, struct error *err);
/* The two halves of that. */
bool store_history_walk_archive(const struct store_history *history, struct bytes topic,
                                uint64_t end, record_visitor visit, void *arg, struct error *err);
bool store_history_walk_log(const struct store_history *history, uint64_t end, record_visitor visit,
                            void *arg, struct error *err);
/* The end for a walk up to that time, which is INT64_MAX for all. */
bool store_history_find_end(const struct store_history *history, struct bytes topic,
                            int64_t until_ms, uint64_t *end, struct error *err);
/* One part's state in a checkpoint, which it borrows. NO_BYTES if it has none. */
struct bytes checkpoint_part(const struct loaded_checkpoint *loaded, const char *name);
