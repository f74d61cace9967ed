/* node/broker/delay/timer/parked.h: what the records of the timer queue mean, ours and Apache's,
 * and which of them a later one cancels. It does no I/O. */
#pragma once

#include "common/table.h"
#include "node/broker/delay/timer/progress.h"
#include "store/record.h"

/* Adds the properties that say when a parked record is due. */
void timer_add_due(struct buffer *properties, int64_t due_ms);

enum timer_kind {
    TIMER_MESSAGE,
    TIMER_ROLLED, /* A copy that Apache's broker made of a far timer. It replaces the earlier one.
                   */
    TIMER_RECALL,
};

struct parked_timer {
    enum timer_kind kind;
    struct timer_key key;
};
/* precision_ms is the step to which Apache's broker rounded times down. */
struct parked_timer parked_timer_of(const struct record *record, int64_t precision_ms);

/* A zeroed one is empty and ready. */
struct cancellations {
    struct table by_message;
    struct buffer name;
};

/* Remembers a recall or a rolled copy, and ignores other records. */
void cancellations_note(struct cancellations *all, const struct record *record,
                        struct parked_timer timer);
bool cancellations_cover(struct cancellations *all, const struct record *record);
/* The same for a record that has no place in the queue yet, which only a recall can cover. */
bool cancellations_recall(struct cancellations *all, const struct record *record);
/* Forgets those whose own record is done with. */
void cancellations_sweep(struct cancellations *all, const struct timer_progress *progress);
void cancellations_clear(struct cancellations *all);
