/* store/queue/files.h: one queue's files. Every call waits for the disk and leaves nothing open.
 * Any thread may read; one thread at a time changes files. */
#pragma once

#include "common/table.h"
#include "store/queue/entry.h"

struct queue_files {
    const char *topic_folder;
    int32_t queue_id;
    uint64_t entries_per_file;
};

/* What has changed since the last sync. Zeroed means nothing. */
struct unsynced {
    struct table paths;
    bool too_many; /* One sync of the file system is then cheaper. */
};
bool unsynced_sync(struct unsynced *unsynced, const char *folder, struct error *err);

/* For the caller to free. A name that is unsafe in a path is replaced by its digest. */
char *topic_folder_path(const char *queues_folder, struct bytes topic);
bool topic_is_own_folder_name(struct bytes topic);

/* What is missing reads as zeros. */
bool queue_files_read(const struct queue_files *files, uint64_t from, size_t count, uint8_t *out,
                      struct error *err);
bool queue_files_read_one(const struct queue_files *files, uint64_t at, struct queue_entry *entry,
                          struct error *err);
/* The first offset in [low, high) whose entry is not before log_offset, or high. */
bool queue_files_search(const struct queue_files *files, uint64_t low, uint64_t high,
                        uint64_t log_offset, uint64_t *found, struct error *err);
/* Where the run of whole files that holds the entry before next begins; next if there is none. */
uint64_t queue_files_whole_from(const struct queue_files *files, uint64_t min, uint64_t next);
/* The offset after the last entry written, and the largest file's size. Either may be 0. Ignores
 * entries_per_file. */
bool queue_files_survey(const struct queue_files *files, uint64_t *next, uint64_t *file_bytes,
                        struct error *err);

bool queue_files_write(const struct queue_files *files, uint64_t from, struct bytes entries,
                       struct unsynced *unsynced, struct error *err);
/* Replaces all files with the padding of a queue that starts at this offset. */
bool queue_files_restart(const struct queue_files *files, uint64_t start, struct unsynced *unsynced,
                         struct error *err);
/* Removes whatever lies at or after next, which is above 0. */
bool queue_files_trim(const struct queue_files *files, uint64_t next, struct unsynced *unsynced,
                      struct error *err);
/* Removes the files before the one that holds the last expired entry. That one stays as proof that
 * the others were not lost, and tells Apache's broker an idle queue's next offset. */
bool queue_files_expire(const struct queue_files *files, uint64_t min, struct error *err);
