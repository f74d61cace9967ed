/* store/index/catalog.h: the index's files in log order, and how far they reach. The file
 * indexCheckpoint lists them, so that a missing or changed one is noticed. Calls wait for the disk,
 * and come from one thread at a time. */
#pragma once

#include "store/index/appender.h"
#include "store/log/commitlog.h"
#include "store/log/fetch.h"
#include "store/log/reclaimer.h"
#include "store/read.h"

struct catalog {
    char *folder;
    char *checkpoint_path;
    struct commitlog *log;
    uint32_t slot_count; /* For new files. */
    uint32_t entry_count;

    struct index_file **files;
    size_t file_count;
    uint64_t indexed_end; /* Every key before it has its entry. */
    uint64_t saved_end;
    uint64_t checked_end;      /* The log below it was not just written, so its CRCs are checked. */
    uint64_t damaged_at;       /* The first damage that indexing stepped over, or NO_DAMAGE. */
    struct appender *appender; /* On the last file, while it has keys that are not durable. */
};

/* Forgets what is in memory, keeps the files as far as they can be trusted, and cuts at log_end. */
bool catalog_load(struct catalog *catalog, uint64_t log_end, bool crashed, struct error *err);
void catalog_forget(struct catalog *catalog);
/* Rolls to a new file whenever one is full. */
bool catalog_add(struct catalog *catalog, const struct index_key *keys, size_t count,
                 struct error *err);
/* Makes all durable, and gives the appender's memory back. */
bool catalog_save(struct catalog *catalog, struct error *err);
bool catalog_cut(struct catalog *catalog, uint64_t log_end, struct error *err);
/* Gives up this file and those after it, so that their records are indexed again. */
bool catalog_discard_from(struct catalog *catalog, size_t position, struct error *err);
bool catalog_expire(struct catalog *catalog, uint64_t log_first, struct reclaimer *reclaimer,
                    struct error *err);

/* In keys.c: indexes the log up to end, or about max_bytes of it. */
bool catalog_catch_up(struct catalog *catalog, uint64_t end, uint64_t max_bytes, struct error *err);
/* In keys.c. On INDEX_DAMAGED, *damaged is the file's position. */
bool catalog_find(struct catalog *catalog, const struct key_query *query,
                  struct key_matches *matches, size_t *damaged, struct error *err);
