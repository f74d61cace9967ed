/* store/log/append_io.h: the system calls that extend the log, for its writer. All wait for the
 * disk. */
#pragma once

#include <sys/uio.h>

#include "store/log/segments.h"

#define WRITE_MAX_PIECES 64

/* Uses the pieces up. */
bool log_write_pieces(struct commitlog *log, uint64_t offset, struct iovec *pieces, size_t count,
                      struct error *err);

/* Zeroed means that nothing has been written. */
struct zeroing {
    uint64_t end;
    uint64_t usual_write_bytes;
};
/* After a write that a sync follows: prepares the blocks ahead of it, where that pays. */
bool log_zero_ahead(struct commitlog *log, struct zeroing *zeroing, uint64_t start, uint64_t end,
                    struct error *err);

/* Before the first write to the segment at base: a descriptor that is opened later would not hear
 * of a failure that another has reported. */
bool log_open_slots(struct commitlog *log, uint64_t base, struct error *err);
bool log_sync_in_slot(struct commitlog *log, int slot, uint64_t from, uint64_t end,
                      struct error *err);
/* Of the segments that end in (from, end], which no sync will touch again. */
void log_close_slots(struct commitlog *log, uint64_t from, uint64_t end);
