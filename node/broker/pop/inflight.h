/* node/broker/pop/inflight.h: the messages that POP has handed out and that have no acknowledgement
 * yet, and each queue's cursor, before which all have been handed out. Both are replicated maps.
 *
 * A message stays where it is and is read again for redelivery. The group's committed offset trails
 * at the oldest one in flight, so whatever reads that offset skips nothing. Changes are staged:
 * progress_flush appends them. */
#pragma once

#include "node/broker/consume/progress.h"
#include "node/broker/pop/inflight_queue.h"

struct inflight;

struct inflight *inflight_new(const struct journal *journal, struct offsets *offsets,
                              struct progress *progress);
void inflight_free(struct inflight *inflight);
/* Whether the group may pop new messages. No other group can use up all the room that it needs. */
bool inflight_have_room(const struct inflight *inflight, struct bytes group);

/* NULL if it is not in flight. Valid until the next change. */
const struct inflight_message *inflight_find(const struct inflight *inflight,
                                             struct position position, uint64_t queue_offset);
void inflight_put(struct inflight *inflight, struct position position, uint64_t queue_offset,
                  struct inflight_message popped);
void inflight_remove(struct inflight *inflight, struct position position, uint64_t queue_offset);
/* As replicated_map_take_backs. */
uint64_t inflight_take_backs(const struct inflight *inflight);

/* NULL while none is in flight. Valid until the next change. */
const struct inflight_queue *inflight_in_queue(const struct inflight *inflight,
                                               struct position position);
/* NO_OFFSET for a group that is new to the queue. */
int64_t inflight_cursor(const struct inflight *inflight, struct position position);
void inflight_move_cursor(struct inflight *inflight, struct position position, uint64_t cursor);
/* Forgets what is in flight, and starts again at the cursor. */
void inflight_restart(struct inflight *inflight, struct position position, uint64_t cursor);

/* As inflight_queue_due. */
void inflight_due(struct inflight *inflight, struct position position, int64_t now_ms,
                  int64_t attempt, struct due_inflight *due);
/* Stages the committed offsets now rather than in a moment. */
void inflight_note_progress(struct inflight *inflight);
