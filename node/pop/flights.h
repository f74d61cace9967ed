/* node/pop/flights.h: the messages that POP has handed out and that have no acknowledgement yet,
 * and each queue's cursor, before which all have been handed out. Both are ledgers.
 *
 * A message stays where it is and is read again for redelivery. The group's committed offset trails
 * at the oldest one in flight, so whatever reads that offset skips nothing. Changes are staged:
 * progress_flush appends them. */
#pragma once

#include "node/consume/progress.h"
#include "node/pop/lane.h"

struct flights;

struct flights *flights_new(const struct metadata *metadata, struct progress *progress);
void flights_free(struct flights *flights);
/* Whether the group may pop new messages. No other group can use up all the room that it needs. */
bool flights_have_room(const struct flights *flights, struct bytes group);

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

/* As lane_due. */
void flights_due(struct flights *flights, struct position position, int64_t now_ms, int64_t attempt,
                 struct due_flights *due);
/* Stages the committed offsets now rather than in a moment. */
void flights_note_progress(struct flights *flights);
