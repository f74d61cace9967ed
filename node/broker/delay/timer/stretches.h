/* node/broker/delay/timer/stretches.h: the due times of the timer queue, saved in one file for each
 * whole stretch of it, so that a start need not read every timer's record.
 *
 * Threads: the loop's. A worker reads and writes the files.
 * Crash:   the files are never synced. Each has a CRC and names its last record, and one that is
 *          missing, damaged or of another log is passed over, and written again. */
#pragma once

#include "common/net/loop.h"
#include "node/broker/delay/timer/parked.h"

struct stretches;

/* Saved times hold for one precision_ms. wake is called when a stretch can be asked for again. */
struct stretches *stretches_new(struct loop *loop, const char *store_root, int64_t precision_ms,
                                callback wake, void *arg);
void stretches_free(struct stretches *stretches);

/* For each record of the queue, in order. A stretch that is seen whole is saved. */
void stretches_note(struct stretches *stretches, const struct record *record,
                    struct parked_timer timer);
/* Removes the files that lie wholly below this queue offset. */
void stretches_drop_below(struct stretches *stretches, uint64_t floor);
/* Forgets what was noted and read so far, for a queue that may have changed. */
void stretches_reset(struct stretches *stretches);

struct stretch;

enum stretch_status {
    STRETCH_FOUND,
    STRETCH_LATER,
    STRETCH_MISSING,
};
/* base is a multiple of STRETCH_TIMERS. Reads ahead up to queue_end. What is found lasts until the
 * next call, and counts only if stretch_ends_with agrees. */
enum stretch_status stretches_find(struct stretches *stretches, uint64_t base, uint64_t queue_end,
                                   const struct stretch **found);
/* Two logs that hold the same record are the same up to it. */
bool stretch_ends_with(const struct stretch *stretch, const struct record *record);
/* Its timers come in order of their keys. Recalls and rolled copies may cancel others. */
struct timer_key stretch_key(const struct stretch *stretch, size_t index, bool *may_cancel);
