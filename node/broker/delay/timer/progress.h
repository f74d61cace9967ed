/* node/broker/delay/timer/progress.h: which timers are done with, in a few numbers however many
 * there are. It does no I/O. A zeroed progress has none done.
 *
 * The master always delivers the earliest timer it knows, so one mark says: of the timers before
 * this queue offset, all up to this key are done. A timer that arrives overdue, or a clock that is
 * set back, adds a mark with a lower key, until a later mark covers both. */
#pragma once

#include "common/error.h"
#include "node/broker/delay/timer/schedule.h"

struct timer_mark {
    struct timer_key through;
    uint64_t horizon;
};

struct timer_progress {
    uint64_t floor; /* All before this queue offset are delivered, recalled or parked again. */
    struct timer_mark *marks;
    size_t mark_count;
    int64_t imported; /* The fingerprint of the last file taken over from Apache, or 0. */
};

bool timer_is_done(const struct timer_progress *progress, struct timer_key key);
/* Adds what the other says. The order of merges does not matter. */
void timer_progress_merge(struct timer_progress *progress, const struct timer_progress *other);
void timer_progress_clear(struct timer_progress *progress);

/* A progress record's body, and the saved state. */
void timer_progress_write(const struct timer_progress *progress, struct buffer *out);
bool timer_progress_merge_written(struct timer_progress *progress, struct bytes written,
                                  struct error *err);
