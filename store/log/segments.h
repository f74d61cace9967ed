/* store/log/segments.h: the commitlog's files: finding, allocating, cutting and deleting them.
 *
 * Threads: these wait for the disk. One thread at a time changes the log's start, and one its end.
 * Crash:   a change is durable on return, and repeating one that a crash cut short is harmless. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "store/log/commitlog.h"
#include "store/log/syncs.h"

struct segment {
    uint64_t base;
    uint64_t size;
    char *path;
    int fd;
    /* The writer's, while it has the segment ahead or unsynced. Its first slot uses fd. */
    int slot_fds[SYNC_SLOTS - 1];
    int slot_count;
    uint8_t *map;
    atomic_uint pins;
    atomic_bool touched;           /* Has been read through the map since commitlog_shed_pages. */
    atomic_bool has_covered_pages; /* The map shows zeros where the disk could not be read. */
    LIST_ENTRY(segment) guard_link;
};

/* Existing files give their own size, so segment_bytes is for an empty folder. Until
 * commitlog_set_end, every byte of every file counts as written. */
struct commitlog *commitlog_open(const char *folder, uint64_t segment_bytes, bool read_only,
                                 struct error *err);
void commitlog_free(struct commitlog *log);
const char *commitlog_folder(const struct commitlog *log);
/* The end of the last file. Equals the first offset where there is none. */
uint64_t commitlog_files_end(struct commitlog *log);
/* For a log without files. */
void commitlog_set_first(struct commitlog *log, uint64_t first);
/* After recovery or a cut. */
void commitlog_set_end(struct commitlog *log, uint64_t end);
void commitlog_advance_written(struct commitlog *log, uint64_t end);

/* NULL where no file holds the offset. */
struct segment *commitlog_pin(struct commitlog *log, uint64_t offset);
void segment_unpin(void *segment);
/* The segment behind a slice of the log. */
static inline const struct segment *slice_segment(const struct slice *slice)
{
    return slice->owner;
}

/* Makes the file that follows the last, or gives an existing one all its blocks. */
bool commitlog_reserve(struct commitlog *log, uint64_t base, struct error *err);
bool commitlog_sync(struct commitlog *log, uint64_t from, uint64_t end, struct error *err);
/* Deletes the files that start at or after end, newest first. */
bool commitlog_delete_from(struct commitlog *log, uint64_t end, struct error *err);
/* Deletes the files past the one that holds end, and zeroes the rest of that one. */
bool commitlog_cut(struct commitlog *log, uint64_t end, struct error *err);
bool commitlog_delete_first(struct commitlog *log, struct error *err);
/* Gives mapped pages back, so that they do not count as resident. They stay in the page cache. */
void commitlog_shed_pages(struct commitlog *log);
