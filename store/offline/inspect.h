/* store/offline/inspect.h: reading a store's log without recovering it. It changes nothing, and all
 * of it waits for the disk. */
#pragma once

#include "store/folder.h"
#include "store/log/scan.h"

/* Ends the name of a copy until it is whole. */
#define DRAFT_SUFFIX ".partial"

struct stopped_store {
    struct store_folder folder;
    struct commitlog *log;
    uint64_t synced;          /* By the newest whole checkpoint. */
    int64_t apache_synced_ms; /* 0 unless Apache's broker ran last. */
};

/* commitlog may be NULL. The caller ends with stopped_store_close, after a failure too. */
bool stopped_store_open(struct stopped_store *store, const char *root, const char *commitlog,
                        struct error *err);
/* The two halves of that. With for_repair the store is locked, and its log writable. */
bool stopped_store_find(struct stopped_store *store, const char *root, const char *commitlog,
                        bool for_repair, struct error *err);
bool stopped_store_open_log(struct stopped_store *store, struct error *err);
void stopped_store_close(struct stopped_store *store);

/* Bytes that were synced and are no good records now. They lie within one segment. */
struct damage {
    uint64_t offset;
    uint64_t end;
    struct error why; /* Names the file. */
};
/* Moves *offset over good records. True where damage follows them, and false at the log's end. */
bool stopped_store_next_damage(const struct stopped_store *store, uint64_t *offset,
                               struct damage *damage);

struct inspection {
    uint64_t from; /* A record's offset, or at most the log's first. */
    /* Returns false to stop. */
    bool (*record)(void *arg, const struct record *record);
    void (*problem)(void *arg, const struct error *what);
    void *arg;

    uint64_t end;
    uint64_t torn_bytes; /* Past the end. Recovery drops them. */
};
/* Shows each good record and each damaged stretch, in order. */
bool inspect_log(const struct stopped_store *store, struct inspection *inspection,
                 struct error *err);
/* Shows each checkpoint that is damaged. */
bool inspect_checkpoints(const struct stopped_store *store, struct inspection *inspection,
                         struct error *err);
