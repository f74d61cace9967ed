/* node/pop/flights.h: the messages that POP has handed out and that have no acknowledgement yet,
 * and each queue's cursor, before which all have been handed out. Both are ledgers.
 *
 * A message stays where it is and is read again for redelivery. The group's committed offset trails
 * at the oldest one in flight, so whatever reads that offset skips nothing. Changes are staged:
 * progress_flush appends them. */
#pragma once

#include "node/consume/progress.h"

#define FLIGHTS_MAX 500000

struct flight {
    int64_t pop_ms; /* Identifies the receipt handle in force. */
    int64_t visible_ms;
    int64_t first_pop_ms;
    int64_t deliveries;
    int64_t attempt; /* A hash of an ordered pop's attemptId, or 0. */
};

struct flights;

struct flights *flights_new(const struct metadata *metadata, struct progress *progress);
void flights_free(struct flights *flights);
size_t flights_count(const struct flights *flights);

/* NULL if it is not in flight. Valid until the next change. */
const struct flight *flights_find(const struct flights *flights, struct position position,
                                  uint64_t queue_offset);
void flights_put(struct flights *flights, struct position position, uint64_t queue_offset,
                 struct flight flight);
void flights_remove(struct flights *flights, struct position position, uint64_t queue_offset);

/* NO_OFFSET for a group that is new to the queue. */
int64_t flights_cursor(const struct flights *flights, struct position position);
void flights_move_cursor(struct flights *flights, struct position position, uint64_t cursor);
/* Forgets what is in flight, and starts again at the cursor. */
void flights_restart(struct flights *flights, struct position position, uint64_t cursor);

#define DUE_MAX 32
struct due_flights {
    uint64_t offsets[DUE_MAX]; /* The lowest that are visible again, in order. */
    size_t count;
    bool any_hidden;
    int64_t next_visible_ms; /* Of the hidden ones; may be too early. INT64_MAX for none. */
};
/* Those of this attempt, if it is not 0, count as visible. exact makes any_hidden reliable. */
void flights_due(struct flights *flights, struct position position, int64_t now_ms, bool exact,
                 int64_t attempt, struct due_flights *due);
/* Stages the committed offsets now rather than in a moment. */
void flights_note_progress(struct flights *flights);
