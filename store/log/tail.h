/* store/log/tail.h: the bytes at and past the log's end, for recovery and cuts. All of it waits for
 * the disk. */
#pragma once

#include "store/log/segments.h"

/* The end of the last byte from offset on that is not zero, or offset. Within a segment it looks no
 * further than a run of zeros longer than the largest usual message. */
bool log_find_last_byte(struct commitlog *log, uint64_t offset, uint64_t *end, struct error *err);
/* False also where it cannot be read. */
bool log_segment_is_empty(struct commitlog *log, uint64_t base);
/* Writes the whole segment to another file, and syncs that. */
bool log_copy_segment(const struct segment *segment, int fd, const char *path, struct error *err);
/* Writes the bytes again and syncs them: after a failed sync the page cache may hold bytes that the
 * disk lacks and that no later sync would write. */
bool log_rewrite(struct commitlog *log, uint64_t from, uint64_t end, struct error *err);
/* An unused name under <root>/quarantine, for the caller to free. */
char *quarantine_path(const char *root, uint64_t from);
/* Keeps [from, end) in a new folder under <root>/quarantine, one file for each segment, named by
 * the offset of its first byte. Segments from doomed_from on are about to be deleted, so they are
 * linked rather than copied where the disk allows. */
bool log_quarantine(struct commitlog *log, const char *root, uint64_t from, uint64_t end,
                    uint64_t doomed_from, struct error *err);
