/* node/broker/delay/timer/timers.h: delivers what waits in the timer queue, to the millisecond.
 *
 * Only the progress is in the log and in checkpoints. Every node builds the schedule from the
 * queue, so a new master has it at once. When retention reaches a pending timer, the master parks
 * it again at the log's end. */
#pragma once

#include "node/broker/delay/timer/parked.h"
#include "node/broker/delay/timer/progress.h"
#include "node/broker/state/deletions.h"

struct timers;

struct timers *timers_new(const struct journal *journal, const struct deletions *deletions,
                          int64_t apache_precision_ms);
bool timers_start(struct timers *timers, struct error *err);
/* Goes on from what timercheck_read found, once this node is master. */
void timers_take_over(struct timers *timers, const struct timer_progress *foreign);
/* The progress, as Apache's slaves poll it. False unless this node leads and knows every timer. */
bool timers_describe_for_apache(const struct timers *timers, struct buffer *out);
/* While the node can still append: leaves the queue fit for Apache's broker, if that is quick. */
void timers_stop(struct timers *timers);
void timers_free(struct timers *timers);

/* Appends a recall record, which takes effect at once. */
bool timers_recall(struct timers *timers, struct record *recall, struct refusal *refusal);
/* Recalls and recalled messages count until their time. */
uint64_t timers_pending(const struct timers *timers);
const char *timers_hand_back_warning(const struct timers *timers);
